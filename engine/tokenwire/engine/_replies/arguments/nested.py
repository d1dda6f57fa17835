"""Reads arguments whose arrays and objects are written as nested tags.

`<sizes><item>1</item></sizes><owner><id>7</id></owner>` gives `{"sizes": [1], "owner": {"id": 7}}`.
"""

from typing import NamedTuple

from tokenwire.engine._replies.arguments.bare import BareValue
from tokenwire.engine._replies.arguments.literals import DEEPEST, escaped
from tokenwire.engine._replies.arguments.tags import read_key
from tokenwire.engine._replies.cursor import Cursor, Malformed, Reading, Sink
from tokenwire.engine._replies.format import ArgumentPairs
from tokenwire.engine._replies.markers import CAPTURE, WORD
from tokenwire.engine._replies.patterns import one_of
from tokenwire.engine._replies.schemas import Schema

_EMPTY = {"array": "[]", "object": "{}"}


class _OpenContainer(NamedTuple):
    """An array or an object whose closing tag has not come yet."""

    key: str
    schema: Schema
    is_array: bool
    keys: set[str]


class NestedReader:
    """Reads one call's arguments, and writes them as JSON."""

    def __init__(self, cursor: Cursor, pairs: ArgumentPairs, write: Sink) -> None:
        self._cursor, self._pairs, self._write = cursor, pairs, write
        self._closer = pairs.value_end.replace(WORD, CAPTURE).strip()

    def read(self, schema: Schema) -> Reading[None]:
        """Read all the arguments, and the tag that ends them."""
        cursor, pairs, comma = self._cursor, self._pairs, ""
        opened = [_OpenContainer("", schema, is_array=False, keys=set())]
        self._write("{")
        while len(opened) > 1 or not (yield from cursor.accept(one_of(pairs.end))):
            outer = opened[-1]
            if closer := (yield from cursor.accept(one_of(self._closer))):
                if len(opened) == 1 or closer.word != outer.key:
                    raise Malformed
                self._write("]" if opened.pop().is_array else "}")
                comma = ", "
                continue
            # In an object, a second value for one key would hide the first.
            if (key := (yield from self._key())) in outer.keys:
                raise Malformed
            if not outer.is_array:
                outer.keys.add(key)
            self._write(comma if outer.is_array else f'{comma}"{escaped(key)}": ')
            inner = outer.schema.of_items() if outer.is_array else outer.schema.of_key(key)
            if (is_array := (yield from self._is_array(inner))) is None:
                yield from self._leaf(key, inner.types)
                comma = ", "
            elif len(opened) < DEEPEST:
                opened.append(_OpenContainer(key, inner, is_array, set()))
                self._write("[" if is_array else "{")
                comma = ""
            else:
                raise Malformed
        self._write("}")

    def _key(self) -> Reading[str]:
        if not (yield from self._cursor.sees(one_of(self._pairs.key_start))):
            raise Malformed
        return (yield from read_key(self._cursor, self._pairs)).name

    def _is_array(self, schema: Schema) -> Reading[bool | None]:
        """Return True if the next value is an array, False for an object, and otherwise None."""
        cursor, types = self._cursor, schema.types
        found = yield from cursor.sees(one_of(self._closer, self._pairs.key_start))
        if not found or found.marker == self._closer:
            return None
        with cursor.looking_ahead():
            is_item = (yield from self._key()) == self._pairs.item_key
        return ("array" in types) if len(types & _EMPTY.keys()) == 1 else is_item

    def _leaf(self, key: str, types: frozenset[str]) -> Reading[None]:
        """Read a value's text and its closing tag. Any other tag means that one was left out."""
        cursor, start = self._cursor, self._cursor.taken
        value = BareValue(types, self._write)
        tags = one_of(self._closer, self._pairs.key_start.strip(), is_spaced=False)
        if not (found := (yield from cursor.until(tags, value.add))) or found.word != key:
            raise Malformed
        empty = [text for kind, text in _EMPTY.items() if kind in types and "string" not in types]
        if cursor.taken == start and empty:
            self._write(empty[0])
        else:
            value.close()
        cursor.take(len(found.text))
