"""The few operations that every normalizer and pre-tokenizer comes down to.

`apply` defines an operation: it takes a piece that is not empty and gives pieces that are not
empty. The compiled path reads the same values and must agree.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from typing import Literal

from tokenwire.engine._forking import cached_property
from tokenwire.engine._text.byte_level import spell
from tokenwire.engine._text.charset import NOTHING, CharSet, partition
from tokenwire.engine._text.pattern import Pattern, Span
from tokenwire.engine._text.piece import BEFORE_START, Piece
from tokenwire.engine._text.tree import ANY, Atomic, Chars, Look, Repeat, concat, either
from tokenwire.engine._text.unicode import scripts

Behavior = Literal["Removed", "Isolated", "MergedWithPrevious", "MergedWithNext", "Contiguous"]

Rewritten = tuple[str, Sequence[int]]
"""New text, and for each of its characters the index of the old one that it comes from."""


@dataclass(frozen=True)
class Rewrite(ABC):
    """Changes text one cluster at a time, looking at nothing outside the cluster.

    A cluster ends between two characters unless the left is in `binds_next` or the right is in
    `binds_previous`. So most clusters are one character, and those outside `changed` stay.
    """

    @cached_property
    @abstractmethod
    def changed(self) -> CharSet: ...

    @cached_property
    def binds_previous(self) -> CharSet:
        return NOTHING

    @cached_property
    def binds_next(self) -> CharSet:
        return NOTHING

    @abstractmethod
    def _rewrite_cluster(self, cluster: str) -> Rewritten: ...

    def rewrite(self, text: str) -> Rewritten:
        if not (spans := self._clusters.spans(text)):
            return text, range(len(text))
        clusters = {text[start:end] for start, end in spans}
        results = {cluster: self._rewrite_cluster(cluster) for cluster in clusters}
        return _splice(text, ((start, end, results[text[start:end]]) for start, end in spans))

    def apply(self, piece: Piece) -> list[Piece]:
        return _unless_empty(piece.rewritten(*self.rewrite(piece.text)))

    @cached_property
    def _clusters(self) -> Pattern:
        """Matches every cluster that may change."""
        follower = Chars(self.binds_previous)
        first = either(
            Chars(self.changed | self.binds_next | self.binds_previous),
            concat(ANY, Look(follower, ahead=True)),
        )
        bound = either(follower, concat(Look(Chars(self.binds_next), ahead=False), ANY))
        return Pattern(concat(first, Atomic(Repeat(bound, 0, None))))


def sources_by_weight(weights: Iterable[int], used: int = 0) -> list[int]:
    """Hand out old characters in order, as the reference does even where new ones have moved.

    Each new character uses up its weight of them and comes from the first of those. One that
    weighs nothing comes from the last that was used.
    """
    sources = []
    for weight in weights:
        sources.append(used if weight else used - 1)
        used += weight
    return sources


@dataclass(frozen=True)
class Replace:
    """Puts `content` in place of each match. It comes from the match's last character."""

    pattern: Pattern
    content: str

    def apply(self, piece: Piece) -> list[Piece]:
        # An empty match takes the character before it, which at the start is BEFORE_START.
        edits = (
            (start, end, (self.content, [end - start - 1] * len(self.content)))
            for start, end in self.pattern.spans(piece.text)
        )
        return _unless_empty(piece.rewritten(*_splice(piece.text, edits)))


@dataclass(frozen=True)
class Prefix:
    """Puts `text` before a piece. It comes from the piece's first character."""

    text: str
    unless_present: bool = False
    first_only: bool = False

    def apply(self, piece: Piece) -> list[Piece]:
        if self.unless_present and piece.text.startswith(self.text):
            return [piece]
        if self.first_only and piece.origin(0, 1)[0] != 0:
            return [piece]
        # The reference ties the first character to the prefix, so to nothing when that is empty.
        head = [0] * (len(self.text) + 1) if self.text else [BEFORE_START]
        return [piece.rewritten(self.text + piece.text, [*head, *range(1, len(piece.text))])]


@dataclass(frozen=True)
class Split:
    """Cuts at delimiters, which are the matches or, with `invert`, the gaps between them."""

    pattern: Pattern
    behavior: Behavior
    invert: bool = False

    def apply(self, piece: Piece) -> list[Piece]:
        return [piece.slice(*span) for span in self.kept(piece.text)]

    def kept(self, text: str) -> list[Span]:
        kept: list[list[int]] = []
        previous_is_delimiter = False
        for start, end, is_delimiter in self._spans(text):
            if kept and joins(self.behavior, previous_is_delimiter, is_delimiter):
                kept[-1][1] = end
            elif not (is_delimiter and self.behavior == "Removed"):
                kept.append([start, end])
            previous_is_delimiter = is_delimiter
        return [(start, end) for start, end in kept if start < end]

    def _spans(self, text: str) -> Iterator[tuple[int, int, bool]]:
        """Every match, empty ones too, and every gap that is not empty."""
        position = 0
        for start, end in self.pattern.spans(text):
            if position < start:
                yield position, start, self.invert
            yield start, end, not self.invert
            position = end
        if position < len(text):
            yield position, len(text), self.invert


def joins(behavior: Behavior, previous_is_delimiter: bool, is_delimiter: bool) -> bool:
    """Whether a span goes into the same piece as the span before it."""
    match behavior:
        case "Removed" | "Isolated":
            return False
        case "MergedWithPrevious":
            return is_delimiter and not previous_is_delimiter
        case "MergedWithNext":
            return previous_is_delimiter and not is_delimiter
        case "Contiguous":
            return is_delimiter == previous_is_delimiter


@dataclass(frozen=True)
class ToBytes:
    """Spells each character as its UTF-8 bytes, in ByteLevel's alphabet."""

    def apply(self, piece: Piece) -> list[Piece]:
        text = piece.text
        sources: Sequence[int] = range(len(text))
        if not text.isascii():
            sources = [index for index, char in enumerate(text) for _ in char.encode()]
        return [piece.rewritten(spell(text.encode()), sources)]


@dataclass(frozen=True)
class SplitScripts:
    """Cuts where the script changes.

    A character of no script, such as a space, stays with what is before it. With nothing before
    it, it is dropped.
    """

    def apply(self, piece: Piece) -> list[Piece]:
        return [piece.slice(*span) for span in self.kept(piece.text)]

    def kept(self, text: str) -> list[Span]:
        table, neutral = _script_table()
        starts, current = [], neutral
        for index, script in enumerate(text.translate(table)):
            if script not in (neutral, current):
                starts.append(index)
                current = script
        return list(pairwise([*starts, len(text)]))


Op = Rewrite | Replace | Prefix | Split | ToBytes | SplitScripts


def run(ops: Iterable[Op], piece: Piece) -> list[Piece]:
    pieces = _unless_empty(piece)
    for op in ops:
        pieces = [result for piece in pieces for result in op.apply(piece)]
    return pieces


def run_on_text(ops: Iterable[Op], text: str) -> list[str]:
    return [piece.text for piece in run(ops, Piece.of(text))]


@cache
def _script_table() -> tuple[str, str]:
    table, _ = partition(scripts())
    return table, table[ord(" ")]


def _unless_empty(piece: Piece) -> list[Piece]:
    return [piece] if piece.text else []


def _splice(text: str, edits: Iterable[tuple[int, int, Rewritten]]) -> Rewritten:
    """The text with some of its spans rewritten. An edit's sources count from its start."""
    parts: list[str] = []
    sources: list[int] = []
    position = 0
    for start, end, (new_text, new_sources) in edits:
        parts += text[position:start], new_text
        sources += range(position, start)
        sources += [start + source for source in new_sources]
        position = end
    if not parts:
        return text, range(len(text))
    return "".join(parts) + text[position:], [*sources, *range(position, len(text))]
