"""Decoding in the kernel, for a decoder under which each id has fixed bytes.

Such a decoder does these things in this order, and may leave out any of them.

1. It rewrites each token alone, as `WordPiece`, `Replace` and `Metaspace` do. The first token of a
   text may have a rule of its own.
2. It reads the tokens as bytes, with `ByteLevel` or `ByteFallback`.
3. It joins the tokens, and after `ByteFallback` it may still turn one mark into a space.
4. It strips the start of the text.
"""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from typing import Any, SupportsIndex

from tokenwire.engine import _native
from tokenwire.engine._decoding.detokenizer import Detokenizer, transducers_of
from tokenwire.engine._decoding.ids import id_list
from tokenwire.engine._shapes import Strings, replaced, strings
from tokenwire.engine._spec.spec import Spec
from tokenwire.engine._spec.vocabulary import FILLER_START, filler
from tokenwire.engine._text.pattern import Pattern
from tokenwire.engine._transducers.base import Transducer
from tokenwire.engine._transducers.boundaries import Fuse, Spaces
from tokenwire.engine._transducers.rewriting import Replace, Trim, Unmark
from tokenwire.engine._transducers.substitution import Substitute
from tokenwire.engine._transducers.utf8 import ByteAlphabet, ByteTokens
from tokenwire.engine.models import Canine

_Rewrite = Replace | Unmark
_Tokens = list[str | None]
# Some files spell `Strip` as a pattern that matches only a space at the start of the text.
_LEADING_SPACE = (r"\A ", r"(?<!\n)^ ")
_MOST_STRIPPED, _LONGEST_REPLACED = 255, 32


def best_detokenizer(spec: Spec) -> Detokenizer:
    # Canine computes its ids, and so has no list of tokens to make a table of.
    can_compile = not _native.why_unavailable() and not isinstance(spec.model, Canine)
    plan = _plan(transducers_of(spec)) if can_compile else None
    return CompiledDetokenizer(spec, plan) if plan else Detokenizer(spec)


@dataclass(frozen=True)
class _Plan:
    """A decoder as the four steps."""

    spaces: Spaces | None
    rewrites: list[_Rewrite]
    reader: ByteAlphabet | ByteTokens | None
    late_rewrite: _Rewrite | None
    strip: Trim

    @property
    def has_first_rule(self) -> bool:
        rewrites = *self.rewrites, self.late_rewrite
        return bool(self.spaces) or any(isinstance(each, Unmark) for each in rewrites)

    @property
    def space_mark(self) -> str:
        return _change(self.late_rewrite)[0] if self.late_rewrite else ""


def _plan(transducers: list[Transducer[Any]]) -> _Plan | None:
    """Return the transducers as a plan, or None if they do anything else."""
    rest, rewrites = list(transducers), list[_Rewrite]()

    def take(*kinds: type) -> Any:
        return rest.pop(0) if rest and isinstance(rest[0], kinds) else None

    spaces = take(Spaces)
    while rewrite := take(Replace, Unmark):
        rewrites.append(rewrite)
    reader = take(ByteAlphabet, ByteTokens)
    has_byte_tokens = isinstance(reader, ByteTokens)
    late = take(Replace, Unmark) if has_byte_tokens else None
    is_joined = take(Fuse) or isinstance(reader, ByteAlphabet)
    late = late or (take(Replace) if has_byte_tokens else None)
    strip = (take(Trim, Substitute) if is_joined else None) or Trim(" ", 0, 0)
    if isinstance(strip, Substitute):
        if strip.new or strip.pattern not in map(Pattern.regex, _LEADING_SPACE):
            return None
        strip = Trim(" ", 1, 0)
    plan = _Plan(spaces, rewrites, reader, late, strip)
    # Rewrites that lengthen tokens multiply, and could make a huge table of a small file.
    sizes = [[len(text.encode()) for text in _change(each)] for each in rewrites]
    if rest or any(not max(new, 1) <= old <= _LONGEST_REPLACED for old, new in sizes):
        return None
    if strip.trailing or strip.leading > _MOST_STRIPPED or not strip.char.isascii():
        return None
    # The kernel looks for the mark only among the characters that it puts together from bytes.
    is_mark = len(mark := plan.space_mark) == 1 and not mark.isascii() and mark != "\ufffd"
    if late and (spaces or rewrites or not is_mark or _change(late)[1] != " "):
        return None
    return plan


class CompiledDetokenizer(Detokenizer):
    """Its states are integers, and hold nothing back but an unfinished character."""

    def __init__(self, spec: Spec, plan: _Plan) -> None:
        super().__init__(spec)
        kernel, tokens = _native.kernel, spec.vocabulary.all_tokens()
        readings = {ByteAlphabet: kernel.AS_ALPHABET, ByteTokens: kernel.AS_BYTE_TOKENS}
        texts = strings(tokens)
        kinds = self._kinds(tokens, plan, has_fillers=FILLER_START.encode() in texts.joined)
        later = strings([_spaced(token, plan.spaces) for token in tokens]) if plan.spaces else texts
        self.table = self._table = kernel.ByteTable(
            (_rewritten(later, plan, is_first=False), kinds),
            (_rewritten(texts, plan, is_first=True), kinds) if plan.has_first_rule else None,
            readings[type(plan.reader)] if plan.reader else kernel.AS_TEXT,
            plan.space_mark.encode(),
            ord(plan.strip.char),
            plan.strip.leading,
        )
        self.start = self._table.start()

    def _kinds(self, tokens: _Tokens, plan: _Plan, *, has_fillers: bool) -> bytes:
        """Return a byte for each id, which says how the table is to take its token."""
        kernel, kinds = _native.kernel, bytearray(len(tokens))
        if None in tokens:
            kinds = bytearray(kernel.IS_ABSENT * (token is None) for token in tokens)
        for id, token in enumerate(tokens if has_fillers else ()):
            if token and token == filler(id):
                kinds[id] = kernel.IS_ABSENT
        for id in self._special_ids:
            kinds[id] |= kernel.IS_SPECIAL
        if isinstance(plan.reader, ByteAlphabet):
            for id in self._added_ids:
                kinds[id] |= kernel.IS_VERBATIM
        elif isinstance(plan.late_rewrite, Unmark):
            # The bytes are read first, so dropping the mark from `▁<0x41>` makes no byte token.
            for id, token in enumerate(tokens):
                if token and plan.space_mark in token:
                    kinds[id] |= kernel.IS_VERBATIM
        return bytes(kinds)

    def decode(self, ids: Iterable[SupportsIndex], skip_special: bool) -> str:
        text = self._table.decode(ids, skip_special)
        return self.decode(id_list(ids, "ids"), skip_special) if text is None else text

    def token_bytes(self, id: int) -> bytes | None:
        return self._table.token_bytes(id)

    def feed(self, state: Any, ids: list[int], skip_special: bool) -> tuple[Hashable, str]:
        return self._table.feed(state, ids, skip_special, False)

    def settle(self, state: Any) -> tuple[Hashable, str]:
        return self._table.feed(state, [], False, True)

    def close(self, state: Any) -> str:
        return self.settle(state)[1]

    def mute(self, state: Hashable) -> Hashable:
        return state


def _rewritten(texts: Strings, plan: _Plan, *, is_first: bool) -> Strings:
    """Return what the plan makes of each token, as the first of a text or as a later one."""
    for rewrite in filter(None, [*plan.rewrites, plan.late_rewrite]):
        texts = replaced(texts, *_change(rewrite, is_first=is_first))
    return texts


def _change(rewrite: _Rewrite, *, is_first: bool = False) -> tuple[str, str]:
    """Return the text that a rewrite replaces, and what it puts there."""
    if isinstance(rewrite, Unmark):
        return rewrite.mark, "" if is_first else " "
    return rewrite.old, rewrite.new


def _spaced(token: str | None, spaces: Spaces) -> str | None:
    """Return a token as it is after the first: `pot` for `##pot`, and ` tea` for `tea`."""
    if token is None or (spaces.prefix is not None and token.startswith(spaces.prefix)):
        return token and token.removeprefix(spaces.prefix or "")
    return " " + token
