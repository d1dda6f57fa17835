"""Arguments that are bare text between tags: `<parameter=cups>\\n2\\n</parameter>\\n</function>`.

Nothing in a value is escaped, so a tag in it may be text, or may show that the model left out the
value's closing tag. What follows the tag decides which it is.
"""

import re
from enum import Enum, auto
from typing import NamedTuple

from tokenwire.engine._replies.arguments.bare import BareValue
from tokenwire.engine._replies.arguments.literals import escaped
from tokenwire.engine._replies.cursor import Cursor, Found, Malformed, Reading, Sink, discard
from tokenwire.engine._replies.format import Calls, Pairs
from tokenwire.engine._replies.markers import TAG, WORD, has_tag, joined, leading, open_tag, pieces
from tokenwire.engine._replies.patterns import choice
from tokenwire.engine._replies.schemas import Schema

_KEY = re.compile(r"""[^\n<>="']*""")
_STRING = frozenset(["string"])


class _Next(Enum):
    KEY = auto()
    END = auto()


class Key(NamedTuple):
    name: str
    # The word for the value's type, if the model wrote one.
    type_word: str | None
    # Whether the value starts on a line of its own.
    is_padded: bool


def read_key(cursor: Cursor, pairs: Pairs) -> Reading[Key]:
    """Read a key with the markers around it, as in `<parameter name="cups" type="int">`."""
    yield from cursor.accept_pieces(pairs.key_start)
    key = (yield from cursor.word(_KEY)).strip()
    assign = yield from cursor.accept_pieces(pairs.assign)
    if not key or not (has_tag(assign.text) or assign.marker == pieces(pairs.assign)[-1]):
        raise Malformed
    padding = _padding(pairs.assign.rpartition(assign.marker)[2])
    is_padded = (yield from cursor.peek(len(padding))) == padding and cursor.take(len(padding))
    return Key(key, assign.word, bool(is_padded))


class TagReader:
    def __init__(self, cursor: Cursor, calls: Calls, pairs: Pairs, write: Sink) -> None:
        self._cursor, self._calls, self._pairs, self._write = cursor, calls, pairs, write
        self._keys: set[str] = set()
        self._key_sign = leading(pairs.key_start)
        self._inner_head = open_tag(calls.head) or calls.head.strip() or calls.start
        self._inner_call = leading(self._inner_head)
        # The tag that follows the one which ends the arguments, and what may open the next call.
        self._outer_end = "".join(TAG.findall(calls.end + calls.last)[:1])
        openings = calls.start, self._inner_call, leading(calls.next)
        self._next_calls = [each for each in openings if has_tag(each) or open_tag(each)]
        # Where a closing tag is missing, the white space that goes with it is not in the value.
        padding = _padding(pairs.value_end)
        self._closer = pairs.value_end.rstrip()
        self._early_key = padding + _padding(pairs.separator + pairs.key_start) + self._key_sign
        self._early_end = padding + pairs.end.rstrip()
        signs = self._closer, self._early_end, self._early_key, self._inner_call
        self._signs = choice(*signs, is_spaced=False)
        # Whether a key that interrupts the current value counts only at the start of a line.
        self._needs_new_line = False

    def read(self, schema: Schema) -> Reading[None]:
        """Read all the arguments, and the tag that ends them if it is there."""
        cursor, pairs, comma = self._cursor, self._pairs, ""
        self._write("{")
        while (yield from self._next()) is not _Next.END:
            yield from cursor.accept_pieces(pairs.separator)
            yield from cursor.space()
            key = yield from read_key(cursor, pairs)
            self._keys.add(key.name)
            self._needs_new_line = key.is_padded or not schema.declares_keys
            self._write(f'{comma}"{escaped(key.name)}": ')
            yield from self._value(key, schema)
            comma = ", "
        yield from cursor.accept(choice(pairs.end))
        self._write("}")

    def _types(self, key: Key, schema: Schema) -> frozenset[str]:
        """Return the types that a value may have. The tool gets no string that it cannot take."""
        types = schema.of_key(key.name).types
        if not key.type_word:
            return types
        if key.type_word != self._pairs.string_type:
            return types - _STRING
        return _STRING if "string" in types or not types else types

    def _next(self) -> Reading[_Next | None]:
        """Tell whether another key or the end of the arguments comes next."""
        key = joined(self._pairs.separator, self._key_sign)
        ends = self._pairs.end, self._outer_end, *self._next_calls
        found = yield from self._cursor.sees(choice(*ends, key))
        return found and (_Next.KEY if found.marker == key else _Next.END)

    def _value(self, key: Key, schema: Schema) -> Reading[None]:
        cursor, wrapper = self._cursor, self._pairs.wrapper
        if wrapper and (yield from cursor.accept(choice(wrapper[0]))):
            value = BareValue(_STRING, self._write)
            end = choice(joined(wrapper[1], self._closer), is_spaced=False)
            yield from cursor.until(end, value.add)
            yield from cursor.expect(end)
            value.close()
            return
        types = self._types(key, schema)
        value = BareValue(types, self._write)
        holds_tags = yield from self._text(value.add, schema)
        is_string = value.close()
        # Only a file holds such tags. In anything else they show that a tag was misread.
        if holds_tags and is_string and "string" not in types and (types or key.type_word):
            raise Malformed

    def _text(self, sink: Sink, schema: Schema) -> Reading[bool]:
        """Pass on a value's text, and take its closing tag. Returns whether the text holds tags."""
        cursor, holds_tags = self._cursor, False
        # How many calls that the text quotes are open. Their tags close nothing of ours.
        depth = 0
        while found := (yield from cursor.until(self._signs, sink)):
            with cursor.looking_ahead():
                if found.marker == self._inner_call:
                    depth += yield from self._is_call()
                elif depth:
                    depth -= found.marker == self._early_end
                elif (yield from self._ends_value(found, schema)):
                    break
            sink(cursor.take(len(found.text)))
            holds_tags = True
        else:
            raise Malformed
        cursor.take(len(found.text) if found.marker == self._closer else 0)
        return holds_tags

    def _is_call(self) -> Reading[bool]:
        """Tell whether a call's head comes next, with a key or the call's end after it."""
        head = joined(self._inner_head, WORD, self._calls.after_name)
        return bool((yield from self._cursor.accept(choice(head))) and (yield from self._next()))

    def _ends_value(self, found: Found, schema: Schema) -> Reading[bool]:
        if found.marker == self._early_key:
            is_in_place = "\n" in found.text or not self._needs_new_line
            return is_in_place and (yield from self._is_next_argument(schema))
        self._cursor.take(len(found.text))
        if found.marker == self._early_end:
            return (yield from self._is_end_of_call())
        if (yield from self._next()):
            return True
        # The next key may lack its opening tag.
        yield from self._cursor.space()
        return schema.declares_keys and (yield from self._is_next_argument(schema))

    def _is_next_argument(self, schema: Schema) -> Reading[bool]:
        """Tell whether a key that interrupts a value is the call's next one.

        It must be one that the call still lacks. And in a file that quotes it, the next closing
        tag belongs to the quotation, so that text or the same key follows that tag.
        """
        cursor = self._cursor
        try:
            key = (yield from read_key(cursor, self._pairs)).name
            if key in self._keys or (schema.declares_keys and not schema.declares(key)):
                return False
            if not (closer := (yield from cursor.until(choice(self._closer), discard))):
                return True
            cursor.take(len(closer.text))
            if (follows := (yield from self._next())) is _Next.KEY:
                return (yield from read_key(cursor, self._pairs)).name != key
        except Malformed:
            return False
        return follows is _Next.END

    def _is_end_of_call(self) -> Reading[bool]:
        """Tell whether the tag that ends the arguments, which interrupts a value, ends the call.

        All the call's other closing tags must follow, and then no closing tag of the value's.
        """
        cursor, calls = self._cursor, self._calls
        if (yield from cursor.sees(choice(*self._next_calls))):
            return True
        if self._outer_end and not (yield from cursor.sees(choice(self._outer_end))):
            return False
        yield from cursor.accept_pieces(calls.end + calls.last)
        if not (yield from cursor.space()):
            return True
        signs = choice(self._closer, *self._next_calls)
        if found := (yield from cursor.until(signs, discard)):
            return found.marker != self._closer
        # A reply that was cut short may have been in the middle of the value.
        return cursor.is_whole and not (yield from cursor.peek())


def _padding(marker: str) -> str:
    return marker[: len(marker) - len(marker.lstrip())]
