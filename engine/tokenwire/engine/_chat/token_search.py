"""Finds control tokens in a prompt, or in a caller's strings, with regular expressions."""

import re
from collections.abc import Collection, Iterable
from itertools import groupby
from typing import Any

import msgspec

from tokenwire.engine._forking import IMPORTING

# A pattern branches on this many characters of the tokens, and then lists what is left of each.
_BRANCHING_DEPTH = 4
_pack = msgspec.msgpack.Encoder().encode


class TokenSearch:
    """Searches for any of a fixed set of tokens."""

    def __init__(self, tokens: Collection[str]) -> None:
        # Latin-1 has one character for each byte, so the same code can make patterns for bytes.
        as_bytes = _branches(token.encode().decode("latin-1") for token in tokens)
        with IMPORTING:
            self._in_text = re.compile("|".join(_branches(tokens)) or "(?!)")
            # A pattern that starts with one fixed byte is found many times faster than any other.
            self._in_bytes = [re.compile(branch.encode("latin-1")) for branch in as_bytes]
        # Tokens can overlap. If a caller writes "[e~" just before the template's token "[e~[", the
        # match starts in the caller's text and takes the first character of the real token.
        prefixes = {token[:end] for token in tokens for end in range(1, len(token))}
        heads = {t[:n] for t in tokens for n in range(1, len(t)) if t[n:] in prefixes}
        overlap = f"(?:{'|'.join(_branches(heads))})(?={self._in_text.pattern})"
        with IMPORTING:
            self._overlap = re.compile(overlap) if heads else None

    def find(self, text: str, position: int) -> re.Match[str] | None:
        """Return the first token from `position` on. If several start there, the longest wins."""
        return self._in_text.search(text, position)

    def may_overlap_in(self, text: str) -> bool:
        """Return whether the text may hold two tokens that share characters."""
        return bool(self._overlap and self._overlap.search(text))

    def may_be_in(self, *values: Any) -> bool:
        """Return whether any string in the typed or JSON values may hold a whole token."""
        try:
            packed = _pack(values)  # MessagePack writes strings as they are, with no escapes.
        except (OverflowError, UnicodeError, RecursionError):
            return True
        return any([pattern.search(packed) for pattern in self._in_bytes])  # noqa: C419


def _branches(texts: Iterable[str], depth: int = _BRANCHING_DEPTH) -> list[str]:
    """Return one pattern for each distinct first character of the texts.

    For `<a>`, `<b>` and `#c`, the patterns are equivalent to `<(?:b>|a>)` and `#c`.
    """
    # In this order a text comes before its own prefixes, so the longest one matches.
    ordered = sorted(texts, reverse=True)
    if not depth:
        return [*map(re.escape, ordered)]
    return [
        f"{re.escape(first)}(?:{'|'.join(_branches([text[1:] for text in group], depth - 1))})"
        for first, group in groupby(ordered, lambda text: text[:1])
    ]
