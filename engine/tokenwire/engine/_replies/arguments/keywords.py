"""Reads arguments that are literals with unquoted keys, as in Python's calls and Gemma's.

Both `leaf="oolong", cups=2)` and `leaf:<|"|>oolong<|"|>,cups:2}` give
`{"leaf": "oolong", "cups": 2}`.
"""

import json
import re

from tokenwire.engine._replies.arguments.bare import STRING, BareValue, bare_json
from tokenwire.engine._replies.arguments.literals import QUOTES, LiteralReader
from tokenwire.engine._replies.cursor import Cursor, Malformed, Reading, Sink
from tokenwire.engine._replies.format import ArgumentPairs, CallFormat, Quote
from tokenwire.engine._replies.markers import CAPTURE, WORD, has_tag, joined
from tokenwire.engine._replies.patterns import one_of
from tokenwire.engine._replies.schemas import Schema

_BRACKETS = ("[", "{", "(")
# A quoted value that is not a string is parsed in a single step, so its length is limited.
_LONGEST_QUOTED = 2048


class KeywordReader:
    """Reads one call's arguments, and writes them as JSON."""

    def __init__(
        self, cursor: Cursor, calls: CallFormat, pairs: ArgumentPairs, schema: Schema, write: Sink
    ) -> None:
        self._cursor, self._calls, self._pairs = cursor, calls, pairs
        self._schema, self._write = schema, write
        self._literals = LiteralReader(cursor, pairs.quote or Quote('"'))
        self._follows = pairs.value_end, pairs.separator, pairs.end
        # Whether the end of the last value was a guess. That is so for a string without quotes, and
        # for a string that contains unescaped quotes.
        self._is_in_doubt = False

    def read(self) -> Reading[None]:
        """Read all the arguments, and the marker that ends them."""
        cursor, pairs, comma = self._cursor, self._pairs, ""
        self._write("{")
        while not (yield from cursor.accept(one_of(pairs.end))):
            yield from cursor.accept_pieces(pairs.key_start)
            key = yield from self._literals.key()
            yield from cursor.expect(one_of(pairs.assign))
            name = json.loads(key)
            if not self._may_follow(name):
                raise Malformed
            self._is_in_doubt = False
            self._write(f"{comma}{key}: ")
            yield from self._value(self._schema.of_key(name))
            # Any other text here means that the value continues, so its end was misjudged.
            if not (yield from cursor.sees(one_of(*self._follows))):
                raise Malformed
            yield from cursor.accept_pieces(joined(pairs.value_end, pairs.separator))
            comma = ", "
        self._write("}")

    def _may_follow(self, key: str) -> bool:
        """Return whether a key can come next. In `body:Hello, note: hi`, `note` may be text."""
        return not self._is_in_doubt or self._schema.may_have(key)

    def _value(self, schema: Schema) -> Reading[None]:
        cursor, quote, literals = self._cursor, self._pairs.quote, self._literals
        is_python_quote = quote and quote.is_python_quote
        next_char = yield from cursor.space()
        if quote and not is_python_quote and (yield from cursor.accept(one_of(quote.mark))):
            value = BareValue(schema.types if quote.is_on_all else STRING, self._write)
            yield from literals.until_tag(value.add)
            value.close()
        elif next_char in QUOTES:
            yield from self._string(schema.types)
        elif next_char in _BRACKETS or is_python_quote:
            yield from literals.value(self._write, schema)
        else:
            text = yield from (literals.unquoted() if quote else self._unquoted())
            written = bare_json(text.strip(), schema.types)
            self._is_in_doubt = written.startswith('"')
            self._write(written)

    def _string(self, types: frozenset[str]) -> Reading[None]:
        quote = self._pairs.quote
        is_escaped = quote and (quote.is_escaped or not quote.is_python_quote)
        if quote and quote.is_on_all and types and "string" not in types:
            text = yield from self._literals.text(self._closes)
            if len(text) > _LONGEST_QUOTED:
                raise Malformed
            self._write(bare_json(text, types))
        else:
            yield from self._literals.string(self._write, None if is_escaped else self._closes)

    def _unquoted(self) -> Reading[str]:
        """Read text up to the next marker, line break or bracket.

        A bracket inside the value would make its end uncertain, so the call is then invalid.
        """
        stops = "\n(){}[]" + "".join(marker.strip()[:1] for marker in self._follows)
        return self._cursor.word(re.compile(f"[^{re.escape(stops)}]*"))

    def _closes(self, is_after_backslash: bool) -> Reading[bool]:
        """Return whether a quote closes its string, in a format that does not escape quotes.

        The quote does so if another key or the call's end follows it. So `'print('hi')')]` is read
        as one string.
        """
        self._is_in_doubt |= is_after_backslash
        with self._cursor.looking_ahead():
            closes = yield from self._is_at_value_end()
        self._is_in_doubt |= not closes
        return closes

    def _is_at_value_end(self) -> Reading[bool]:
        """Return whether another key, another call or the end of the calls comes next."""
        cursor, calls, pairs = self._cursor, self._calls, self._pairs
        between = yield from cursor.accept_pieces(joined(pairs.value_end, pairs.separator))
        key = yield from cursor.sees(one_of(joined(pairs.key_start, CAPTURE, pairs.assign)))
        if between.text and key:
            return self._may_follow(key.word or "")
        if not (yield from cursor.accept(one_of(pairs.end))):
            return False
        if (yield from cursor.sees(one_of(joined(calls.end, calls.next, WORD, calls.after_name)))):
            return True
        closing = (yield from cursor.accept_pieces(joined(calls.end, ",", calls.last))).text
        # After `'x = [f('a')]`, a bracket alone does not show that the call is over.
        is_closed = has_tag(closing) or (closing.strip(" ,") and not self._is_in_doubt)
        return bool(is_closed) or not (yield from cursor.space())
