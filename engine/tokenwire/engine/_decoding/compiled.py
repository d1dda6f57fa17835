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
from tokenwire.engine._packing import Strings, replaced, strings
from tokenwire.engine._spec.spec import Spec
from tokenwire.engine._spec.vocabulary import FILLER_START, filler
from tokenwire.engine._text.pattern import Pattern
from tokenwire.engine._transducers.base import Transducer
from tokenwire.engine._transducers.boundaries import Fuse, Spaces
from tokenwire.engine._transducers.rewriting import MarksToSpaces, Replace, Trim
from tokenwire.engine._transducers.substitution import Substitute
from tokenwire.engine._transducers.utf8 import ByteAlphabet, ByteTokens
from tokenwire.engine.models import Canine

_Rewrite = Replace | MarksToSpaces
_TokensById = list[str | None]
# Some files write `Strip` as a pattern that matches only a space at the start of the text.
_LEADING_SPACE = (r"\A ", r"(?<!\n)^ ")
_MOST_STRIPPED, _LONGEST_REPLACED = 255, 32


def best_detokenizer(spec: Spec) -> Detokenizer:
    """Return the kernel's detokenizer if it can run this decoder, or else the Python one."""
    # Canine computes its ids, and so has no list of tokens to make a table of.
    can_compile = not _native.why_unavailable() and not isinstance(spec.model, Canine)
    phases = _phases_of(transducers_of(spec)) if can_compile else None
    return CompiledDetokenizer(spec, phases) if phases else Detokenizer(spec)


@dataclass(frozen=True)
class _DecoderPhases:
    """A decoder, sorted into the four phases that this module's docstring lists."""

    # Phase 1 puts spaces between tokens, and then rewrites each token.
    spaces: Spaces | None
    rewrites: list[_Rewrite]
    # Phase 2 reads the tokens as bytes.
    reader: ByteAlphabet | ByteTokens | None
    # Phase 3 turns a mark such as `▁` into a space, after byte tokens have been read.
    late_rewrite: _Rewrite | None
    # Phase 4 strips the start of the text.
    strip: Trim

    @property
    def has_first_rule(self) -> bool:
        """Whether a token can decode differently when it is the first of a text."""
        rewrites = *self.rewrites, self.late_rewrite
        return bool(self.spaces) or any(isinstance(each, MarksToSpaces) for each in rewrites)

    @property
    def space_mark(self) -> str:
        """The character that `late_rewrite` turns into a space, or "" if there is none."""
        return _change(self.late_rewrite)[0] if self.late_rewrite else ""


def _phases_of(transducers: list[Transducer[Any]]) -> _DecoderPhases | None:
    """Sort the transducers into the four phases, or return None if they do anything else."""
    rest, rewrites = list(transducers), list[_Rewrite]()

    def take(*kinds: type) -> Any:
        return rest.pop(0) if rest and isinstance(rest[0], kinds) else None

    spaces = take(Spaces)
    while rewrite := take(Replace, MarksToSpaces):
        rewrites.append(rewrite)
    reader = take(ByteAlphabet, ByteTokens)
    has_byte_tokens = isinstance(reader, ByteTokens)
    late = take(Replace, MarksToSpaces) if has_byte_tokens else None
    is_joined = take(Fuse) or isinstance(reader, ByteAlphabet)
    late = late or (take(Replace) if has_byte_tokens else None)
    strip = (take(Trim, Substitute) if is_joined else None) or Trim(" ", 0, 0)
    if isinstance(strip, Substitute):
        if strip.new or strip.pattern not in map(Pattern.regex, _LEADING_SPACE):
            return None
        strip = Trim(" ", 1, 0)
    phases = _DecoderPhases(spaces, rewrites, reader, late, strip)
    # The effects of rewrites that lengthen tokens multiply, so a small file could make a huge
    # table.
    sizes = [[len(text.encode()) for text in _change(each)] for each in rewrites]
    if rest or any(not max(new, 1) <= old <= _LONGEST_REPLACED for old, new in sizes):
        return None
    if strip.trailing or strip.leading > _MOST_STRIPPED or not strip.char.isascii():
        return None
    # The kernel looks for the mark only among the characters that it puts together from bytes.
    is_mark = len(mark := phases.space_mark) == 1 and not mark.isascii() and mark != "\ufffd"
    if late and (spaces or rewrites or not is_mark or _change(late)[1] != " "):
        return None
    return phases


class CompiledDetokenizer(Detokenizer):
    """A detokenizer that looks up each id's bytes in the kernel's table.

    Its states are integers, and the only text that they hold back is an unfinished character.
    """

    def __init__(self, spec: Spec, phases: _DecoderPhases) -> None:
        super().__init__(spec)
        kernel, tokens = _native.kernel, spec.vocabulary.all_tokens()
        readings = {ByteAlphabet: kernel.AS_ALPHABET, ByteTokens: kernel.AS_BYTE_TOKENS}
        texts = strings(tokens)
        kinds = self._kinds(tokens, phases, has_fillers=FILLER_START.encode() in texts.joined)
        later = (
            strings([_spaced(token, phases.spaces) for token in tokens]) if phases.spaces else texts
        )
        self.table = self._table = kernel.ByteTable(
            (_rewritten(later, phases, is_first=False), kinds),
            (_rewritten(texts, phases, is_first=True), kinds) if phases.has_first_rule else None,
            readings[type(phases.reader)] if phases.reader else kernel.AS_TEXT,
            phases.space_mark.encode(),
            ord(phases.strip.char),
            phases.strip.leading,
        )
        self.start = self._table.start()

    def _kinds(self, tokens: _TokensById, phases: _DecoderPhases, *, has_fillers: bool) -> bytes:
        """Return a byte of flags for each id: IS_ABSENT, IS_SPECIAL and IS_VERBATIM."""
        kernel, kinds = _native.kernel, bytearray(len(tokens))
        if None in tokens:
            kinds = bytearray(kernel.IS_ABSENT * (token is None) for token in tokens)
        for id, token in enumerate(tokens if has_fillers else ()):
            if token and token == filler(id):
                kinds[id] = kernel.IS_ABSENT
        for id in self._special_ids:
            kinds[id] |= kernel.IS_SPECIAL
        if isinstance(phases.reader, ByteAlphabet):
            for id in self._added_ids:
                kinds[id] |= kernel.IS_VERBATIM
        elif isinstance(phases.late_rewrite, MarksToSpaces):
            # Byte tokens are read before the mark is dropped, so `▁<0x41>` must not become one.
            for id, token in enumerate(tokens):
                if token and phases.space_mark in token:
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


def _rewritten(texts: Strings, phases: _DecoderPhases, *, is_first: bool) -> Strings:
    """Return each token after the rewrites, either as the first of a text or as a later one."""
    for rewrite in filter(None, [*phases.rewrites, phases.late_rewrite]):
        texts = replaced(texts, *_change(rewrite, is_first=is_first))
    return texts


def _change(rewrite: _Rewrite, *, is_first: bool = False) -> tuple[str, str]:
    """Return the text that a rewrite replaces, and what it puts there."""
    if isinstance(rewrite, MarksToSpaces):
        return rewrite.mark, "" if is_first else " "
    return rewrite.old, rewrite.new


def _spaced(token: str | None, spaces: Spaces) -> str | None:
    """Return a token as it is after the first: `pot` for `##pot`, and ` tea` for `tea`."""
    if token is None or (spaces.prefix is not None and token.startswith(spaces.prefix)):
        return token and token.removeprefix(spaces.prefix or "")
    return " " + token
