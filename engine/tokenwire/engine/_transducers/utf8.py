"""Transducers that read tokens as UTF-8 bytes. Each holds back only an incomplete character."""

import codecs
import re
from dataclasses import dataclass
from typing import Any

from tokenwire.engine._text.byte_level import BYTE_CHARS
from tokenwire.engine._transducers.base import END, Fragment, Fragmentation, Transducer

_BYTE_OF = {char: byte for byte, char in enumerate(BYTE_CHARS)}
# `tokenizers` parses the two digits as an integer, so it also accepts a plus sign.
_BYTE_TOKEN = re.compile(r"<0x([+0-9a-fA-F][0-9a-fA-F])>")


def _read(data: bytes, errors: str, *, final: bool) -> tuple[str, bytes]:
    """Return the text of `data`, and the bytes at its end that may still become a character."""
    # Python waits for the third byte of a surrogate, though no byte can make it valid.
    final = final or b"\xed\xa0" <= data[-2:] <= b"\xed\xbf"
    text, used = codecs.utf_8_decode(data, errors, final)
    return text, data[used:]


@dataclass(frozen=True)
class ByteAlphabet(Transducer[bytes]):
    """Joins all tokens, and reads each character as the byte that it represents.

    "Ġcaf", "Ã©" become " café". An added token, or a token with a character outside the byte-level
    alphabet, is copied unchanged. The state is the bytes of an incomplete character.
    """

    errors: str = "replace"
    start = b""
    needs_whole_tokens = True
    output_fragmentation = Fragmentation.FUSED

    def feed(self, state: bytes, fragment: Fragment) -> tuple[bytes, list[Fragment]]:
        token, _, added = fragment
        if added or not _BYTE_OF.keys() >= set(token):
            data = token.encode(errors="surrogateescape")
        else:
            data = bytes(map(_BYTE_OF.__getitem__, token))
        text, state = _read(state + data, self.errors, final=False)
        return state, [(text, False, False)]

    def settle(self, state: bytes) -> tuple[bytes, list[Fragment]]:
        text, state = _read(state, self.errors, final=True)
        return state, [(text, False, False)]

    def close(self, state: bytes) -> list[Fragment]:
        return [END]

    def keeping_bytes(self) -> Transducer[Any]:
        return ByteAlphabet("surrogateescape")


_Run = tuple[bytes, bool]


@dataclass(frozen=True)
class ByteTokens(Transducer[_Run]):
    """Reads consecutive `<0xNN>` tokens as UTF-8: "<0xC3>", "<0xA9>" become "é".

    Each run of valid characters becomes one token, and so does each invalid byte. The state is the
    bytes of an incomplete character, and whether a run has started.
    """

    # The text for an invalid byte. None means the byte's surrogate escape.
    invalid: str | None = "\ufffd"
    start = (b"", False)
    needs_whole_tokens = True
    output_fragmentation = Fragmentation.RUNS

    def feed(self, state: _Run, fragment: Fragment) -> tuple[_Run, list[Fragment]]:
        if match := _BYTE_TOKEN.fullmatch(fragment[0]):
            return self._take(state, bytes([int(match[1], 16)]), final=False)
        state, before = self.settle(state)
        return self.start, [*before, *self.close(state), fragment]

    def settle(self, state: _Run) -> tuple[_Run, list[Fragment]]:
        return self._take(state, b"", final=True)

    def close(self, state: _Run) -> list[Fragment]:
        return [END] if state[1] else []

    def keeping_bytes(self) -> Transducer[Any]:
        return ByteTokens(None)

    def _take(self, state: _Run, data: bytes, *, final: bool) -> tuple[_Run, list[Fragment]]:
        unfinished, under_way = state
        text, unfinished = _read(unfinished + data, "surrogateescape", final=final)
        fragments = []
        for char in text:
            valid = not "\udc80" <= char <= "\udcff"
            if under_way and not valid:
                fragments.append(END)
            fragments.append((char, False, False) if valid else (self.invalid or char, True, False))
            under_way = valid
        return (unfinished, under_way), fragments
