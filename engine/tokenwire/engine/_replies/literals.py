"""A value as the model writes it, passed on as JSON while it is read.

JSON itself goes through unchanged, escapes and white space too. Where a format has a quote of its
own, values are loose: they may also be spelt as in Python, and keys may be bare.
"""

import json
import re
import sys
from contextlib import suppress

from tokenwire.engine._replies.cursor import Cursor, Malformed, Reading, Sink
from tokenwire.engine._replies.format import Quote
from tokenwire.engine._replies.phrases import choice

BARE_KEY = re.compile(r"""[^\s<>"'=:,(){}\[\]]*""")
# Python's own parser gives up on JSON that is much deeper.
_DEEPEST = 200
_CLOSERS = {"[": "]", "{": "}"}
_SCALAR = re.compile(r"[\w.+-]*")
_JSON_SCALAR = re.compile(r"true|false|null|-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][+-]?[0-9]+)?")
_PYTHON_SCALARS = {"True": "true", "False": "false", "None": "null"}
_JSON_TEXT = re.compile(r'[^"\\\x00-\x1f]*')
_JSON_ESCAPE = re.compile(r'\\(["\\/bfnrt]|u[0-9a-fA-F]{4})')
_PYTHON_ESCAPE = re.compile(r"\\(x[0-9a-fA-F]{2}|U[0-9a-fA-F]{8})")
_ESCAPE_LENGTHS = {"\\x": 4, "\\u": 6, "\\U": 10}


def escaped(text: str) -> str:
    """The text as it stands inside a JSON string."""
    return json.dumps(text, ensure_ascii=False)[1:-1]


def as_json(text: str) -> str | None:
    """A whole text that is one loose value, and nothing more."""
    cursor = Cursor()
    cursor.add(text.strip() + "\n")
    cursor.ended = True
    pieces: list[str] = []
    with suppress(Malformed):
        next(Literals(cursor, Quote('"')).value(pieces.append), None)
        return None if cursor.rest.strip() else "".join(pieces)
    return None


class Literals:
    def __init__(self, cursor: Cursor, quote: Quote | None) -> None:
        self._cursor = cursor
        # By each mark, whether it has escapes. There are none in JSON.
        self._quotes = {quote.mark: quote.has_escapes, '"': True, "'": True} if quote else {}

    def object(self, write: Sink) -> Reading[None]:
        if (yield from self._cursor.space()) != "{":
            raise Malformed
        yield from self.value(write)

    def string(self) -> Reading[str]:
        """The meaning of a JSON string."""
        pieces: list[str] = []
        if (yield from self._cursor.space()) != '"':
            raise Malformed
        yield from self._json_string(pieces.append)
        return str(json.loads("".join(pieces)))

    def value(self, write: Sink) -> Reading[None]:
        """Nesting is kept in a list, so that depth adds nothing to the cost of a character."""
        cursor = self._cursor
        closers: list[str] = []
        yield from cursor.space()
        while len(closers) < _DEEPEST:
            if closer := _CLOSERS.get((yield from cursor.space(write))):
                write(cursor.take(1))
                closers.append(closer)
            else:
                yield from self._scalar(write)
            while closers and (yield from cursor.space(write)) == closers[-1]:
                write(cursor.take(1))
                closers.pop()
                closer = None
            if not closers:
                return
            if not closer:
                yield from self._punctuation(",", write)
            if closers[-1] == "}":
                yield from self._key(write)
        raise Malformed

    def _key(self, write: Sink) -> Reading[None]:
        yield from self._cursor.space(write)
        if not (yield from self._string(write)):
            if not self._quotes or not (key := (yield from self._cursor.word(BARE_KEY))):
                raise Malformed
            write(f'"{escaped(key)}"')
        yield from self._punctuation(":", write)

    def _punctuation(self, char: str, write: Sink) -> Reading[None]:
        if (yield from self._cursor.space(write)) != char:
            raise Malformed
        write(self._cursor.take(1))

    def _scalar(self, write: Sink) -> Reading[None]:
        if not (yield from self._string(write)):
            word = yield from self._cursor.word(_SCALAR)
            word = _PYTHON_SCALARS.get(word, word) if self._quotes else word
            if not _JSON_SCALAR.fullmatch(word):
                raise Malformed
            write(word)

    def _string(self, write: Sink) -> Reading[bool]:
        """Read one, if one comes next."""
        cursor = self._cursor
        if not self._quotes:
            if is_string := (yield from cursor.peek()) == '"':
                yield from self._json_string(write)
            return is_string
        opening = yield from cursor.accept(choice(*((mark,) for mark in self._quotes), padding=""))
        if not opening:
            return False
        ends = [opening.phrase, ("\\",)] if self._quotes[opening.phrase[0]] else [opening.phrase]
        write('"')
        while found := (
            yield from cursor.until(choice(*ends, padding=""), lambda text: write(escaped(text)))
        ):
            if found.phrase == opening.phrase:
                write('"')
                return True
            write((yield from self._loose_escape()))
        raise Malformed

    def _json_string(self, write: Sink) -> Reading[None]:
        cursor = self._cursor
        write(cursor.take(1))
        while (yield from cursor.run(_JSON_TEXT, write)) != '"':
            length = 6 if (yield from cursor.peek(2)) == "\\u" else 2
            if not _JSON_ESCAPE.fullmatch((yield from cursor.peek(length))):
                raise Malformed
            write(cursor.take(length))
        write(cursor.take(1))

    def _loose_escape(self) -> Reading[str]:
        """What follows a backslash. As in Python, one that escapes nothing stands for itself."""
        cursor = self._cursor
        length = _ESCAPE_LENGTHS.get("\\" + (yield from cursor.peek()), 2) - 1
        escape = "\\" + (yield from cursor.peek(length))
        if _JSON_ESCAPE.fullmatch(escape):
            return "\\" + cursor.take(length)
        if escape == "\\'":
            return cursor.take(length)
        if _PYTHON_ESCAPE.fullmatch(escape) and int(escape[2:], 16) <= sys.maxunicode:
            return json.dumps(chr(int(cursor.take(length)[1:], 16)))[1:-1]
        return "\\\\"
