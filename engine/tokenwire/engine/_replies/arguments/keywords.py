"""Arguments that are literals with bare keys: `leaf="oolong", cups=2)` or `cups:2,on:true}`."""

import json
import re

from tokenwire.engine._replies.arguments.bare import BareValue, bare_json
from tokenwire.engine._replies.arguments.literals import Literals
from tokenwire.engine._replies.cursor import Cursor, Malformed, Reading, Sink
from tokenwire.engine._replies.format import Calls, Pairs, Quote
from tokenwire.engine._replies.markers import WORD, joined, pieces
from tokenwire.engine._replies.patterns import choice
from tokenwire.engine._replies.schemas import Schema

_QUOTES, _BRACKETS = ('"', "'"), ("[", "{", "(")
# A quoted value that is not a string is parsed in one step, which must stay short.
_LONGEST_QUOTED = 2048


class KeywordReader:
    def __init__(self, cursor: Cursor, calls: Calls, pairs: Pairs, write: Sink) -> None:
        self._cursor, self._calls, self._pairs, self._write = cursor, calls, pairs, write
        self._literals = Literals(cursor, pairs.quote or Quote('"'))
        self._follows = pairs.value_end, pairs.separator, pairs.end

    def read(self, schema: Schema) -> Reading[None]:
        """Read all the arguments, and the marker that ends them."""
        cursor, pairs, comma = self._cursor, self._pairs, ""
        self._write("{")
        while not (yield from cursor.accept(choice(pairs.end))):
            yield from cursor.accept_pieces(pairs.key_start)
            key = yield from self._literals.key()
            yield from cursor.expect(choice(pairs.assign))
            self._write(f"{comma}{key}: ")
            yield from self._value(schema.of_key(json.loads(key)).types)
            yield from cursor.accept_pieces(joined(pairs.value_end, pairs.separator))
            comma = ", "
        self._write("}")

    def _value(self, types: frozenset[str]) -> Reading[None]:
        cursor, quote, literals = self._cursor, self._pairs.quote, self._literals
        has_tag = bool(quote and not quote.is_pythons)
        next_char = yield from cursor.space()
        if quote and has_tag and (yield from cursor.accept(choice(quote.mark))):
            value = BareValue(types if quote.is_on_all else frozenset(["string"]), self._write)
            yield from literals.until_tag(value.add)
            value.close()
        elif next_char in _QUOTES:
            yield from self._string(types)
        elif next_char in _BRACKETS or (quote and not has_tag):
            yield from literals.value(self._write)
        else:
            text = yield from (literals.unquoted() if has_tag else self._unquoted())
            self._write(bare_json(text.strip(), types))
        # Anything else means that the value went on, and so was read wrongly.
        if not (yield from cursor.sees(choice(*self._follows))):
            raise Malformed

    def _string(self, types: frozenset[str]) -> Reading[None]:
        quote = self._pairs.quote
        is_escaped = quote and (quote.is_escaped or not quote.is_pythons)
        if quote and quote.is_on_all and types and "string" not in types:
            text = yield from self._literals.text(self._closes)
            if len(text) > _LONGEST_QUOTED:
                raise Malformed
            self._write(bare_json(text, types))
        else:
            yield from self._literals.string(self._write, None if is_escaped else self._closes)

    def _unquoted(self) -> Reading[str]:
        """Read text up to the next marker. A bracket in it would leave its end in doubt."""
        stops = "\n(){}[]" + "".join(marker.strip()[:1] for marker in self._follows)
        return self._cursor.word(re.compile(f"[^{re.escape(stops)}]*"))

    def _closes(self) -> Reading[bool]:
        """Tell whether a quote closes its string, where the template does not escape quotes.

        It does if another key or the call's end follows, so `'print('hi')')]` is read whole.
        """
        cursor, calls, pairs = self._cursor, self._calls, self._pairs
        with cursor.looking_ahead():
            between = yield from cursor.accept_pieces(joined(pairs.value_end, pairs.separator))
            next_key = choice(joined(pairs.key_start, WORD, pairs.assign))
            if between.text and (yield from cursor.sees(next_key)):
                return True
            if not (yield from cursor.accept(choice(pairs.end))):
                return False
            next_call = joined(calls.end, calls.next, WORD, calls.after_name)
            ends = *pieces(calls.end), *pieces(calls.last), joined(calls.next, calls.last)
            return bool((yield from cursor.sees(choice(next_call, *ends)))) or (
                not (yield from cursor.peek())
            )
