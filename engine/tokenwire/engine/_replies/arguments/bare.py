"""Converts a value that is written as bare text to JSON. Only the schema gives such a value a type.

`3.10` gives `"3.10"` where the schema has a string, and `3.10` where it has a number.
"""

import re
from contextlib import suppress

from tokenwire.engine._replies.arguments.literals import JSON_SCALAR, LiteralReader, escaped, scalar
from tokenwire.engine._replies.cursor import Cursor, Malformed, Reading, Sink
from tokenwire.engine._replies.format import Quote
from tokenwire.engine._replies.text_buffer import TextBuffer

STRING = frozenset(["string"])

_FIRST_WORD = re.compile(r"\A(?:[\w.+-]+|.?)")
_NULLS = ("null", "None")
_PYTHON_WORDS = ("True", "False", "None")
_DIGIT_BOOLEANS = {"0": "false", "1": "true"}
# The type of a JSON value, by its first character. All others are numbers.
_TYPES = {'"': "string", "[": "array", "{": "object", "t": "boolean", "f": "boolean", "n": "null"}


class BareValue:
    """Takes a value's text in pieces, and writes it as JSON.

    A value that must be a string is written as it arrives. Any other value is parsed as it arrives
    but written at the end, because text that fits none of the allowed types is a string after all.
    """

    def __init__(self, types: frozenset[str], write: Sink) -> None:
        self._types, self._write = types, write
        self._is_string = is_string_or_null(types)
        # The text so far. It is None once the value is being written as a string.
        self._text: TextBuffer | None = TextBuffer()
        self._cursor, self._json = Cursor(), ""
        self._parsing = None if self._is_string else self._parse()

    def add(self, text: str) -> bool | None:
        """Take the next piece of the value's text. This is a `Sink`."""
        if self._text is None:
            return self._write(escaped(text))
        self._text.add(text)
        if self._parsing:
            self._cursor.add(text)
            self._resume_parsing()
        elif self._is_string and not self._may_be_null(str(self._text)):
            self._write('"' + escaped(str(self._text)))
            self._text = None
        return None

    def close(self) -> bool:
        """Write the rest of the value, and return whether its text was written as a string."""
        if self._text is None:
            self._write('"')
            return True
        self._cursor.close()
        self._resume_parsing()
        text = str(self._text)
        value = self._typed(text)
        self._write(value or f'"{escaped(text)}"')
        return not value

    def _may_be_null(self, text: str) -> bool:
        return "null" in self._types and any(null.startswith(text) for null in _NULLS)

    def _parse(self) -> Reading[None]:
        """Parse an array, an object or a quoted string into `_json`, if that is all the text."""
        cursor, parsed = self._cursor, TextBuffer()
        first = yield from cursor.space()
        if first in ("[", "{", '"', "'") or (first == "(" and "array" in self._types):
            with suppress(Malformed):
                yield from LiteralReader(cursor, Quote('"')).value(parsed.add)
                if not (yield from cursor.space()):
                    self._json = str(parsed)
        self._parsing = None

    def _resume_parsing(self) -> None:
        if self._parsing:
            next(self._parsing, None)

    def _typed(self, text: str) -> str | None:
        """Return the JSON for the text, or None if the text is to be written as a string."""
        types, word = self._types, text.strip()
        if self._is_string:
            return "null" if "null" in types and text in _NULLS else None
        if types - {"null"} == {"boolean"} and word in _DIGIT_BOOLEANS:
            return _DIGIT_BOOLEANS[word]
        # If the schema allows a string, `007` and `TRUE` are more likely strings than mistakes.
        accepts_variants = types and "string" not in types
        is_scalar = accepts_variants or word in _PYTHON_WORDS or JSON_SCALAR.fullmatch(word)
        value = self._json or (scalar(word) if is_scalar else None)
        if value and "string" in types and _type_of(value) not in types - {"string"}:
            return None
        return value


def is_string_or_null(types: frozenset[str]) -> bool:
    """Return whether the types are a string and nothing else, apart from null."""
    return types - {"null"} == STRING


def _type_of(value: str) -> str:
    return _TYPES.get(value[0]) or ("integer" if value.lstrip("-").isdigit() else "number")


def may_start(text: str, types: frozenset[str]) -> bool:
    """Return whether the text could be the start of a value of one of these types."""
    if not types or "string" in types:
        return True
    first = _FIRST_WORD.findall(text.lstrip())[0]
    return first in ("[", "{", "(") or scalar(first) is not None


def bare_json(text: str, types: frozenset[str]) -> str:
    """Return the JSON for a short value whose whole text is known."""
    held = TextBuffer()
    value = BareValue(types, held.add)
    value.add(text)
    value.close()
    return str(held)
