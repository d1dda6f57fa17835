"""The six operations that every normalizer and pre-tokenizer is made of.

For example, `Metaspace` is a `Replace`, a `Prefix` and a `Split`.

An operation is defined by its `apply` method, which takes a non-empty piece and returns non-empty
pieces. The compiled path builds its tables from the same operations, and must give the same
results.

Each new character has a source, which is the old character whose offsets it gets.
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
"""A new text, and the index in the old text of each new character's source."""


@dataclass(frozen=True)
class Rewrite(ABC):
    """An operation that rewrites one cluster of characters at a time, without any other context.

    Two neighbouring characters are in the same cluster if the left one is in `binds_next` or the
    right one is in `binds_previous`, as a letter and its accent are. Most clusters are a single
    character, and such a cluster is left as it is unless it is in `changed`.
    """

    @cached_property
    @abstractmethod
    def changed(self) -> CharSet:
        """The characters that are rewritten when they are a cluster on their own."""

    @cached_property
    def binds_previous(self) -> CharSet:
        """The characters that are in the same cluster as the character before them."""
        return NOTHING

    @cached_property
    def binds_next(self) -> CharSet:
        """The characters that are in the same cluster as the character after them."""
        return NOTHING

    @abstractmethod
    def _rewrite_cluster(self, cluster: str) -> Rewritten:
        """Return the new text of one cluster, with sources that count from the cluster's start."""

    def rewrite(self, text: str) -> Rewritten:
        """Return the text with every cluster rewritten, and the source of each new character."""
        if not (spans := self._clusters.spans(text)):
            return text, range(len(text))
        clusters = {text[start:end] for start, end in spans}
        results = {cluster: self._rewrite_cluster(cluster) for cluster in clusters}
        return _splice(text, ((start, end, results[text[start:end]]) for start, end in spans))

    def apply(self, piece: Piece) -> list[Piece]:
        """Return the rewritten piece, or no piece if all of its text was deleted."""
        return _unless_empty(piece.rewritten(*self.rewrite(piece.text)))

    @cached_property
    def _clusters(self) -> Pattern:
        """A pattern that matches every cluster that may change."""
        follower = Chars(self.binds_previous)
        first = either(
            Chars(self.changed | self.binds_next | self.binds_previous),
            concat(ANY, Look(follower, ahead=True)),
        )
        bound = either(follower, concat(Look(Chars(self.binds_next), ahead=False), ANY))
        return Pattern(concat(first, Atomic(Repeat(bound, 0, None))))


def sources_by_weight(weights: Iterable[int], used: int = 0) -> list[int]:
    """Return the source of each new character, given how many old characters each one consumes.

    The weights 2, 0, 1 give the sources 0, 1, 2. A character's source is the first old character
    that it consumes or, if it consumes none, the last one consumed before it. `used` is the number
    consumed at the start. As in `tokenizers`, old characters are assigned in order even if the new
    ones were reordered.
    """
    sources = []
    for weight in weights:
        sources.append(used if weight else used - 1)
        used += weight
    return sources


@dataclass(frozen=True)
class Replace:
    """Replaces each match with `content`, whose source is the last character of the match."""

    pattern: Pattern
    content: str

    def apply(self, piece: Piece) -> list[Piece]:
        """Return the piece with its matches replaced, or no piece if nothing is left."""
        # The source for an empty match is the character before it, or BEFORE_START at the start.
        edits = (
            (start, end, (self.content, [end - start - 1] * len(self.content)))
            for start, end in self.pattern.spans(piece.text)
        )
        return _unless_empty(piece.rewritten(*_splice(piece.text, edits)))


@dataclass(frozen=True)
class Prefix:
    """Puts `text` before a piece, with the piece's first character as its source.

    `unless_present` skips a piece that already starts with `text`, and `first_only` skips every
    piece that is not at the start of the original text.
    """

    text: str
    unless_present: bool = False
    first_only: bool = False

    def apply(self, piece: Piece) -> list[Piece]:
        """Return the piece with the prefix, unless this piece is to be skipped."""
        if self.unless_present and piece.text.startswith(self.text):
            return [piece]
        if self.first_only and piece.origin(0, 1)[0] != 0:
            return [piece]
        # `tokenizers` gives the first character the source of the prefix, so an empty prefix leaves
        # that character without a source.
        head = [0] * (len(self.text) + 1) if self.text else [BEFORE_START]
        return [piece.rewritten(self.text + piece.text, [*head, *range(1, len(piece.text))])]


@dataclass(frozen=True)
class Split:
    """Splits at delimiters, which are the matches or, with `invert`, the gaps between them."""

    pattern: Pattern
    behavior: Behavior
    invert: bool = False

    def apply(self, piece: Piece) -> list[Piece]:
        """Return the parts of the piece."""
        return [piece.slice(*span) for span in self.kept(piece.text)]

    def kept(self, text: str) -> list[Span]:
        """Return the start and end of each part, leaving out removed delimiters and empty parts."""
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
        """Yield every match and every non-empty gap, each with whether it is a delimiter."""
        position = 0
        for start, end in self.pattern.spans(text):
            if position < start:
                yield position, start, self.invert
            yield start, end, not self.invert
            position = end
        if position < len(text):
            yield position, len(text), self.invert


def joins(behavior: Behavior, previous_is_delimiter: bool, is_delimiter: bool) -> bool:
    """Return whether a match or a gap goes into the same piece as the one before it."""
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
    """Writes each character as its UTF-8 bytes in the byte-level alphabet: "é" becomes "Ã©"."""

    def apply(self, piece: Piece) -> list[Piece]:
        """Return the piece in the byte-level alphabet. Each byte's source is its character."""
        text = piece.text
        sources: Sequence[int] = range(len(text))
        if not text.isascii():
            sources = [index for index, char in enumerate(text) for _ in char.encode()]
        return [piece.rewritten(spell(text.encode()), sources)]


@dataclass(frozen=True)
class SplitScripts:
    """Splits where the Unicode script changes.

    A character that has no script, such as a space, stays with the text before it. At the start of
    a piece, such a character is dropped.
    """

    def apply(self, piece: Piece) -> list[Piece]:
        """Return the parts of the piece."""
        return [piece.slice(*span) for span in self.kept(piece.text)]

    def kept(self, text: str) -> list[Span]:
        """Return the start and end of each run of one script."""
        table, neutral = _script_table()
        starts, current = [], neutral
        for index, script in enumerate(text.translate(table)):
            if script not in (neutral, current):
                starts.append(index)
                current = script
        return list(pairwise([*starts, len(text)]))


Op = Rewrite | Replace | Prefix | Split | ToBytes | SplitScripts


def run(ops: Iterable[Op], piece: Piece) -> list[Piece]:
    """Apply operations in order, each to every piece that the previous one returned."""
    pieces = _unless_empty(piece)
    for op in ops:
        pieces = [result for piece in pieces for result in op.apply(piece)]
    return pieces


def run_on_text(ops: Iterable[Op], text: str) -> list[str]:
    """Apply operations to a text, and return the resulting texts without their offsets."""
    return [piece.text for piece in run(ops, Piece.of(text))]


@cache
def _script_table() -> tuple[str, str]:
    """Return a `str.translate` table from characters to scripts, and the value for no script."""
    table, _ = partition(scripts())
    return table, table[ord(" ")]


def _unless_empty(piece: Piece) -> list[Piece]:
    return [piece] if piece.text else []


def _splice(text: str, edits: Iterable[tuple[int, int, Rewritten]]) -> Rewritten:
    """Return the text with some spans replaced. Each edit's sources count from its own start."""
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
