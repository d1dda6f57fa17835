"""Reads a JSON or Python literal, and writes it as JSON while it is read.

Valid JSON passes through unchanged, with its escapes and white space. Python's own syntax and the
mistakes that models make are rewritten:

    {'on': True, "n": (04, .5,)}  gives  {"on": true, "n": [4, 0.5]}
"""

import json
import re
import sys
from collections.abc import Callable
from functools import cache

import msgspec

from tokenwire.engine._replies.cursor import Cursor, Malformed, Reading, Sink, StringSyntax
from tokenwire.engine._replies.format import Quote
from tokenwire.engine._replies.patterns import one_of
from tokenwire.engine._replies.schemas import Schema
from tokenwire.engine._replies.text_buffer import TextBuffer

# Python's own parser gives up on JSON that is much deeper.
DEEPEST = 200
JSON_SCALAR = re.compile(r"true|false|null|-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][+-]?[0-9]+)?")

_CLOSERS = {"[": "]", "{": "}", "(": ")"}
_IN_JSON = {"(": "[", ")": "]"}
_BARE_KEY = re.compile(r"""[^\n<>"'=:,(){}\[\]]*""")
_SCALAR = re.compile(r"[\w.+-]*")
_NUMBER = re.compile(r"(?:\+|(-))?(?=\.?[0-9])0*+([0-9]*+)(?:\.([0-9]*+))?([eE][+-]?[0-9]+)?")
_WORDS = {"true": "true", "false": "false", "null": "null", "none": "null"}
QUOTES = ('"', "'")
# The characters that make a JSON escape after a backslash, and those of them that still count as
# escapes in a format whose template escapes nothing.
_JSON_LETTERS, _USUAL_LETTERS = "\\/bfnrtu", "\\nrtu"
_JSON_ESCAPE = re.compile(r'\\(["\\/bfnrt]|u[0-9a-fA-F]{4})')
_PYTHON_ESCAPE = re.compile(r"\\(x[0-9a-fA-F]{2}|U[0-9a-fA-F]{8})")
_OCTAL_ESCAPE = re.compile(r"\\[0-7]{1,3}")
_ESCAPE_LENGTHS = {"\\x": 4, "\\u": 6, "\\U": 10} | {f"\\{digit}": 4 for digit in range(8)}
_USUAL_ESCAPES = frozenset("\\" + char for char in "nrtux'\"\\")
_OTHER_ESCAPES = {"\\'": "'", "\\a": "\a", "\\v": "\v", "\\\n": ""}
# A function that decides whether the quote that was just taken closes its string. Its argument says
# whether a backslash came before the quote.
Closes = Callable[[bool], Reading[bool]]
_encode = json.JSONEncoder(ensure_ascii=False).encode


def escaped(text: str) -> str:
    r"""Return the text as it is written inside a JSON string: `a"b` gives `a\"b`."""
    return _encode(text)[1:-1]


@cache
def _text_of(literal: StringSyntax) -> re.Pattern[str]:
    """Return a pattern for the text of a literal, with the escapes that need no change."""
    letters = re.escape(literal.escapes.replace("u", ""))
    return re.compile(rf"(?:[^{literal.quote}\\]++|\\[{letters}]|\\u[0-9a-fA-F]{{4}})*+")


def _as_json(text: str, quote: str) -> str:
    r"""Escape the raw characters in a literal's text, and keep its escapes as they are.

    `a"b\n` gives `a\"b\n`.
    """
    raw_quotes = text.replace('\\"', '"') if quote == '"' else text
    return escaped(raw_quotes).replace("\\\\", "\\")


def scalar(word: str) -> str | None:
    """Return the JSON for a number, a boolean or null, or None for any other word.

    `TRUE` gives `true`, and `04` gives `4`.
    """
    if JSON_SCALAR.fullmatch(word):
        return word
    if number := _NUMBER.fullmatch(word):
        sign, whole, fraction, exponent = number.groups("")
        return f"{sign}{whole or 0}{f'.{fraction}' if fraction else ''}{exponent}"
    return _WORDS.get(word.lower())


class LiteralReader:
    """Reads literals from a cursor."""

    def __init__(self, cursor: Cursor, quote: Quote | None = None) -> None:
        """Without a `quote` the format is JSON, where keys need quotes and escapes are JSON's."""
        self._cursor, self._is_json = cursor, quote is None
        # A tag that the format has in place of quotes. Its model may also leave it out.
        self._tag = quote.mark if quote and not quote.is_python_quote else ""
        self._unquoted = re.compile(r"[^\n<,{}\[\]]*") if self._tag else _SCALAR

    def text(self, closes: Closes | None = None) -> Reading[str]:
        """Read a string, and return its decoded value. A lone surrogate raises Malformed."""
        held = TextBuffer()
        yield from self._cursor.space()
        if not (yield from self.string(held.add, closes)):
            raise Malformed
        try:
            return msgspec.json.decode(str(held), type=str)
        except msgspec.DecodeError:
            raise Malformed from None

    def key(self) -> Reading[str]:
        """Read a key, and return it as JSON."""
        held = TextBuffer()
        yield from self._cursor.space()
        if (yield from self.string(held.add)):
            return str(held)
        if self._is_json or not (key := (yield from self._cursor.word(_BARE_KEY)).strip()):
            raise Malformed
        return _encode(key)

    def value(self, write: Sink, schema: Schema | None = None) -> Reading[None]:
        """Read any value, and write it as JSON.

        In a format whose strings may lack their quotes, `schema` says which values are strings.
        Nesting is tracked in lists and not by recursion, so that depth does not slow each step.
        """
        cursor = self._cursor
        # For each array and object that is open, its schema and its closing bracket.
        schemas: list[Schema | None] = []
        closers: list[str] = []
        # The depths of the parentheses that have had no comma yet. `(1)` is not a tuple.
        commaless: set[int] = set()
        next_char = yield from cursor.space()
        while len(closers) < DEEPEST:
            if is_opened := next_char in _CLOSERS:
                write(_IN_JSON.get(next_char, next_char))
                closers.append(_CLOSERS[cursor.take(1)])
                schemas.append(schema)
            elif not (yield from self.string(write)):
                write((yield from self._word(schema)))
            # A comma waits until it is known not to be a trailing one.
            comma = TextBuffer()
            while closers:
                next_char = yield from cursor.space(comma.add if comma else write)
                if next_char == "," and not comma and not is_opened:
                    comma.add(cursor.take(1))
                    commaless.discard(len(closers))
                elif next_char == closers[-1] and len(closers) not in commaless:
                    cursor.take(1)
                    write(_IN_JSON.get(next_char, next_char))
                    del closers[-1], schemas[-1]
                    comma, is_opened = TextBuffer(), False
                else:
                    break
            if not closers:
                return
            if not comma and not is_opened:
                raise Malformed
            if is_opened and closers[-1] == ")":
                commaless.add(len(closers))
            write(str(comma))
            outer = schemas[-1]
            if closers[-1] == "}":
                key = yield from self.key()
                write(key)
                if (yield from cursor.space(write)) != ":":
                    raise Malformed
                write(cursor.take(1))
                next_char = yield from cursor.space(write)
                schema = outer and outer.of_key(json.loads(key))
            else:
                schema = outer and outer.of_items()
        raise Malformed

    def string(self, write: Sink, closes: Closes | None = None) -> Reading[bool]:
        """Read a string if one comes next, write it as JSON, and return whether there was one.

        In a format that does not escape quotes, `closes` decides which quote ends the string.
        """
        cursor = self._cursor
        if (quote := (yield from cursor.peek())) not in QUOTES:
            if is_tagged := bool(self._tag and (yield from cursor.accept(one_of(self._tag)))):
                write('"')
                yield from self.until_tag(lambda text: write(escaped(text)))
                write('"')
            return is_tagged
        is_triple = (yield from cursor.peek(2)) == quote * 2
        is_triple = is_triple and (yield from cursor.peek(3)) == quote * 3
        mark = cursor.take(3 if is_triple else 1)
        write('"')
        letters = _JSON_LETTERS + '"' if quote == '"' else _JSON_LETTERS
        literal = StringSyntax(quote, _USUAL_LETTERS if closes else letters)
        text = _text_of(literal)

        def write_text(run: str) -> bool | None:
            return write(_as_json(run, quote))

        while stop := (yield from cursor.run(text, write_text, literal)):
            escape = (yield from cursor.peek(2)) if stop == "\\" else ""
            # A template that escapes nothing also writes `\frac`, and a path that ends in `\`.
            if closes and escape == "\\" + mark:
                cursor.take(2)
                if (yield from closes(True)):
                    write('\\\\"')
                    return True
                write(escaped(mark))
            elif closes and escape and escape not in _USUAL_ESCAPES:
                write(escaped(cursor.take(1)))
            elif escape:
                write((yield from self._escape(is_json=self._is_json and quote == '"')))
            else:
                is_mark = (yield from cursor.peek(len(mark))) == mark
                taken = cursor.take(len(mark) if is_mark else 1)
                if is_mark and (is_triple or not closes or (yield from closes(False))):
                    write('"')
                    return True
                write(escaped(taken))
        raise Malformed

    def until_tag(self, sink: Sink) -> Reading[None]:
        """Pass on the text of a string whose quote is a tag, and take the closing tag.

        Such a string has no escapes, and may contain pairs of its own tag. An unpaired tag means
        that the model left one out. The string then never ends, and Malformed is raised.
        """
        cursor, is_inner = self._cursor, False
        while (yield from cursor.until(one_of(self._tag, is_spaced=False), sink)):
            cursor.take(len(self._tag))
            if not is_inner and (yield from cursor.sees(one_of(*",:;)]}"))):
                return
            sink(self._tag)
            is_inner = not is_inner
        raise Malformed

    def unquoted(self) -> Reading[str]:
        """Read a value that has no quotes or brackets, and return its text."""
        word = (yield from self._cursor.word(self._unquoted)).strip()
        # If the text ends here, the word may have been truncated.
        if not word or not (yield from self._cursor.peek()):
            raise Malformed
        return word

    def _word(self, schema: Schema | None) -> Reading[str]:
        """Read a value that has no quotes or brackets, and return it as JSON."""
        word = yield from self.unquoted()
        value, is_string = scalar(word), schema and schema.types == {"string"}
        # Where the schema has a string, a number such as `04` is that string. Python's `None` and
        # `True` keep their meaning, and its other bare words are variables, which are invalid.
        if is_string and (self._tag or (value and value[0] not in "ntf")):
            return _encode(word)
        if value or self._tag:
            return value or _encode(word)
        raise Malformed

    def _escape(self, *, is_json: bool) -> Reading[str]:
        """Read an escape, and return it as JSON."""
        cursor = self._cursor
        start = yield from cursor.peek(2)
        escape = yield from cursor.peek(_ESCAPE_LENGTHS.get(start, 2))
        if _JSON_ESCAPE.fullmatch(escape):
            return cursor.take(len(escape))
        # In `"C:\temp\docs"`, the unknown `\d` suggests that `\t` is not a tab either. So the
        # meaning cannot be recovered.
        if is_json and start != "\\'":
            raise Malformed
        if start in _OTHER_ESCAPES:
            return escaped(_OTHER_ESCAPES[cursor.take(2)])
        if octal := _OCTAL_ESCAPE.match(escape):
            return escaped(chr(int(cursor.take(octal.end())[1:], 8)))
        if _PYTHON_ESCAPE.fullmatch(escape) and int(escape[2:], 16) <= sys.maxunicode:
            return json.dumps(chr(int(cursor.take(len(escape))[2:], 16)))[1:-1]
        # As in Python, a backslash that escapes nothing is a literal backslash.
        return escaped(cursor.take(1))
