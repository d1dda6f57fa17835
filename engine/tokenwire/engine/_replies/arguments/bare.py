"""A value that is written as bare text, so that only the schema tells its type.

`3.10` gives `"3.10"` where the schema has a string, and `3.10` where it has a number.
"""

import re
from contextlib import suppress

from tokenwire.engine._replies.arguments.literals import JSON_SCALAR, Literals, escaped, scalar
from tokenwire.engine._replies.cursor import Cursor, Malformed, Reading, Sink
from tokenwire.engine._replies.format import Quote
from tokenwire.engine._replies.held import Held

STRING = frozenset(["string"])

_FIRST_WORD = re.compile(r"\A(?:[\w.+-]+|.?)")
_NULLS = ("null", "None")
_PYTHONS_WORDS = ("True", "False", "None")
_DIGIT_BOOLEANS = {"0": "false", "1": "true"}
# The type of a JSON value, by its first character. All others are numbers.
_TYPES = {'"': "string", "[": "array", "{": "object", "t": "boolean", "f": "boolean", "n": "null"}


class BareValue:
    """Takes a value's text in pieces, and writes it as JSON.

    A string is written as it comes. Anything else is parsed as it comes, and written at the end,
    since it is a string after all if it spells nothing that the types allow.
    """

    def __init__(self, types: frozenset[str], write: Sink) -> None:
        self._types, self._write = types, write
        self._is_string = is_string_or_null(types)
        # None once the string has begun to be written.
        self._text: Held | None = Held()
        self._cursor, self._json = Cursor(), ""
        self._parsing = None if self._is_string else self._parse()

    def add(self, text: str) -> bool | None:
        if self._text is None:
            return self._write(escaped(text))
        self._text.add(text)
        if self._parsing:
            self._cursor.add(text)
            self._go_on()
        elif self._is_string and not self._may_be_null(str(self._text)):
            self._write('"' + escaped(str(self._text)))
            self._text = None
        return None

    def close(self) -> bool:
        """Write what is left of the value, and return whether it is the text as a string."""
        if self._text is None:
            self._write('"')
            return True
        self._cursor.close()
        self._go_on()
        text = str(self._text)
        value = self._typed(text)
        self._write(value or f'"{escaped(text)}"')
        return not value

    def _may_be_null(self, text: str) -> bool:
        return "null" in self._types and any(null.startswith(text) for null in _NULLS)

    def _parse(self) -> Reading[None]:
        """Parse an array, an object or a quoted string into `_json`, if that is all the text."""
        cursor, parsed = self._cursor, Held()
        first = yield from cursor.space()
        if first in ("[", "{", '"', "'") or (first == "(" and "array" in self._types):
            with suppress(Malformed):
                yield from Literals(cursor, Quote('"')).value(parsed.add)
                if not (yield from cursor.space()):
                    self._json = str(parsed)
        self._parsing = None

    def _go_on(self) -> None:
        if self._parsing:
            next(self._parsing, None)

    def _typed(self, text: str) -> str | None:
        """Return the JSON for the text, or None if it is a string."""
        types, word = self._types, text.strip()
        if self._is_string:
            return "null" if "null" in types and text in _NULLS else None
        if types - {"null"} == {"boolean"} and word in _DIGIT_BOOLEANS:
            return _DIGIT_BOOLEANS[word]
        # Where a string would do, `007` and `TRUE` are more likely to be strings than slips.
        takes_slips = types and "string" not in types
        is_scalar = takes_slips or word in _PYTHONS_WORDS or JSON_SCALAR.fullmatch(word)
        value = self._json or (scalar(word) if is_scalar else None)
        if value and "string" in types and _type_of(value) not in types - {"string"}:
            return None
        return value


def is_string_or_null(types: frozenset[str]) -> bool:
    return types - {"null"} == STRING


def _type_of(value: str) -> str:
    return _TYPES.get(value[0]) or ("integer" if value.lstrip("-").isdigit() else "number")


def may_start(text: str, types: frozenset[str]) -> bool:
    """Tell whether the text starts as a value of one of these types does."""
    if not types or "string" in types:
        return True
    first = _FIRST_WORD.findall(text.lstrip())[0]
    return first in ("[", "{", "(") or scalar(first) is not None


def bare_json(text: str, types: frozenset[str]) -> str:
    """Return the JSON for a short value that is all at hand."""
    held = Held()
    value = BareValue(types, held.add)
    value.add(text)
    value.close()
    return str(held)
