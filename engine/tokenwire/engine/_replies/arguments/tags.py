r"""Reads arguments that are bare text between tags.

`<parameter=cups>\n2\n</parameter>\n</function>` gives `{"cups": 2}`.

Nothing in a value is escaped. So a tag inside a value may be part of a file that the model is
writing, or may show that the model left out the value's closing tag. The text after the tag decides
which of the two it is.
"""

import re
from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple

from tokenwire.engine._replies.arguments.bare import STRING, BareValue, is_string_or_null, may_start
from tokenwire.engine._replies.arguments.literals import escaped
from tokenwire.engine._replies.cursor import Cursor, Malformed, MarkerMatch, Reading, Sink, discard
from tokenwire.engine._replies.format import ArgumentPairs, CallFormat
from tokenwire.engine._replies.markers import (
    TAG,
    WORD,
    has_tag,
    joined,
    leading,
    open_tag,
    padding,
    pieces,
)
from tokenwire.engine._replies.patterns import one_of
from tokenwire.engine._replies.schemas import Schema
from tokenwire.engine._replies.text_buffer import TextBuffer

_KEY, _ATTRIBUTE_KEY = re.compile(r'[^\n<>"]*'), re.compile(r"""[^\n<>="']*""")
# `_TAG_NAME` finds `<parameter`, which `<parameter name="cups">` shares with `<parameter=cups>`.
_TAG_NAME, _LAST_WORD = re.compile(r"[^= ]*"), re.compile(r"([\w-]+)\W*\Z")
_REST_OF_TAG = re.compile(r"[^\n>]{0,128}")


class TaggedKey(NamedTuple):
    """An argument's key, with what its tag says about the value."""

    name: str
    # The word for the value's type, if the model wrote one.
    type_word: str | None
    # Whether the value starts on a line of its own.
    is_padded: bool


def read_key(cursor: Cursor, pairs: ArgumentPairs) -> Reading[TaggedKey]:
    """Read a key with the markers around it, as in `<parameter name="cups" type="int">`."""
    yield from cursor.accept_pieces(pairs.key_start)
    name = (yield from cursor.word(_ATTRIBUTE_KEY if '"' in pairs.assign else _KEY)).strip()
    assign = yield from cursor.accept_pieces(pairs.assign)
    if not name or not (has_tag(assign.text) or assign.marker == pieces(pairs.assign)[-1]):
        raise Malformed
    space = padding(pairs.assign.rpartition(assign.marker)[2])
    is_padded = bool(space) and (yield from cursor.peek(len(space))) == space
    if is_padded:
        cursor.take(len(space))
    return TaggedKey(name, assign.word, is_padded)


class _Next(Enum):
    """What follows a value: another key, or the end of the arguments."""

    KEY = auto()
    END = auto()


@dataclass(slots=True)
class _ValueState:
    """What has been seen so far in one value's text."""

    key: TaggedKey
    is_at_line_start: bool
    # The number of open calls that the value quotes at the start of a line. Their tags are text.
    depth: int = 0
    # Whether the value quotes a key, so that a closing tag may belong to the quotation.
    quotes_key: bool = False
    holds_tags: bool = False
    is_after_backtick: bool = False


class TagReader:
    """Reads one call's arguments, and writes them as JSON."""

    def __init__(
        self, cursor: Cursor, calls: CallFormat, pairs: ArgumentPairs, schema: Schema, write: Sink
    ) -> None:
        self._cursor, self._calls, self._pairs = cursor, calls, pairs
        self._schema, self._write = schema, write
        self._keys: set[str] = set()
        # Whether a missing closing tag was assumed although the lookahead found nothing to confirm
        # it.
        self._has_guessed = False

        self._head = open_tag(calls.head) or calls.head.strip() or calls.start  # <function=
        self._outer_end = "".join(TAG.findall(calls.end + calls.last)[:1])  # </tool_call>
        self._key_sign = joined(pairs.separator, leading(pairs.key_start))  # <parameter=

        # These are the four markers to look for in a value. The first three include the white space
        # that the template writes before them, which is not part of the value.
        space = padding(pairs.value_end)
        self._closer = pairs.value_end.rstrip()
        self._early_end = space + pairs.end.rstrip()
        self._early_key = space + padding(pairs.separator) + leading(pairs.key_start)
        self._quoted_call = leading(self._head)

    def read(self) -> Reading[None]:
        """Read all the arguments, and the tag that ends them if it is there."""
        cursor, pairs, comma = self._cursor, self._pairs, ""
        self._write("{")
        while (yield from self._next()) is not _Next.END:
            yield from cursor.accept_pieces(pairs.separator)
            yield from cursor.space()
            key = yield from read_key(cursor, pairs)
            if self._has_guessed and key.name in self._keys:
                raise Malformed
            self._keys.add(key.name)
            self._write(f'{comma}"{escaped(key.name)}": ')
            yield from self._value(key)
            comma = ", "
        yield from cursor.accept(one_of(pairs.end))
        self._write("}")

    def _value(self, key: TaggedKey) -> Reading[None]:
        cursor, wrapper = self._cursor, self._pairs.wrapper
        if wrapper and (yield from cursor.accept(one_of(wrapper[0]))):
            value = BareValue(STRING, self._write)
            end = one_of(joined(wrapper[1], self._closer), is_spaced=False)
            yield from cursor.until(end, value.add)
            yield from cursor.expect(end)
            value.close()
            return
        types, text = self._types(key), _ValueState(key, is_at_line_start=key.is_padded)
        value = BareValue(types, self._write)
        yield from self._text(text, value.add)
        is_string = value.close()
        # Only a string, such as a file's text, can contain such tags. In a value of another type
        # they show that a tag was misread.
        if text.holds_tags and is_string and "string" not in types and (types or key.type_word):
            raise Malformed

    def _types(self, key: TaggedKey) -> frozenset[str]:
        """Return the types that a value may have. The schema overrules a type in the tag."""
        types = self._schema.of_key(key.name).types
        if not key.type_word:
            return types
        if key.type_word != self._pairs.string_type:
            return types | {"null"} if is_string_or_null(types) else types - STRING
        return STRING if "string" in types or not types else types

    def _text(self, text: _ValueState, sink: Sink) -> Reading[None]:
        """Pass on a value's text, and take its closing tag if it has one."""

        def add(piece: str) -> bool | None:
            _, newline, line = piece.rpartition("\n")
            text.is_at_line_start = bool(newline or text.is_at_line_start) and not line.strip()
            text.is_after_backtick = piece.endswith("`")
            return sink(piece)

        cursor = self._cursor
        signs = self._closer, self._early_end, self._early_key, self._quoted_call
        while found := (yield from cursor.until(one_of(*signs, is_spaced=False), add)):
            with cursor.looking_ahead():
                ends = yield from self._ends_value(found, text)
            if ends:
                if found.marker == self._closer:
                    cursor.take(len(found.text))
                return
            if self._has_guessed and found.marker == self._closer:
                break  # The guess was wrong: this tag closes a key that a file quotes.
            add(cursor.take(len(found.text)))
            text.holds_tags = True
        raise Malformed

    # The methods below run inside `looking_ahead`, so what they take is given back.

    def _ends_value(self, found: MarkerMatch, text: _ValueState) -> Reading[bool]:
        """Return whether the tag that comes next ends the value."""
        if found.marker == self._quoted_call:
            text.depth += text.is_at_line_start and (yield from self._is_call())
            return False
        if text.depth:
            text.depth -= found.marker == self._early_end
            return False
        if found.marker == self._early_key:
            is_own = yield from self._is_next_argument(text, starts_line="\n" in found.text)
            text.quotes_key |= not is_own
            return is_own
        self._cursor.take(len(found.text))
        if found.marker == self._early_end:
            return (yield from self._is_end_of_call())
        return (yield from self._is_own_closer(text))

    def _is_own_closer(self, text: _ValueState) -> Reading[bool]:
        """Return whether the closing tag that was just taken is the value's own."""
        cursor, follows = self._cursor, (yield from self._next())
        if follows is _Next.END:
            # A file's own tags may look like the value's, but the call's wrapper does not follow.
            yield from cursor.accept(one_of(self._pairs.end))
            is_wrapped = not self._outer_end or (yield from cursor.sees(one_of(self._outer_end)))
            if is_wrapped and not text.quotes_key:
                return True
            return not (yield from self._sees_closer_before_next_call())
        if follows and not text.quotes_key:
            return True
        # The next key must be the call's own. Its opening tag may be missing or misspelled.
        yield from cursor.accept_pieces(self._pairs.separator)
        yield from cursor.space()
        if not follows and (yield from self._is_misspelled_key()):
            return True
        key = yield from self._new_key()
        return bool(key and (follows or self._schema.declares_keys))

    def _is_misspelled_key(self) -> Reading[bool]:
        """Return whether the next tag resembles a key's, and names a key that the call lacks."""
        cursor, tag_name = self._cursor, _TAG_NAME.findall(self._pairs.key_start)[0]
        with cursor.looking_ahead():
            if not (yield from cursor.accept(one_of(tag_name))):
                return False
            key = _LAST_WORD.search((yield from cursor.word(_REST_OF_TAG)))
        return bool(key and self._schema.declares(key[1]) and key[1] not in self._keys)

    def _is_next_argument(self, text: _ValueState, *, starts_line: bool) -> Reading[bool]:
        """Return whether a key that interrupts a value is really the call's next key.

        The call must still lack that key, the key must be laid out as the others are, and its value
        must fit its type. If a file only quotes the key, then the next closing tag is followed by
        more text, or by a key that cannot come next.
        """
        cursor = self._cursor
        if text.is_after_backtick or not (key := (yield from self._new_key())):
            return False
        needs_line = text.key.is_padded or not self._schema.declares_keys
        has_own_lines = key.is_padded and not (yield from cursor.sees(one_of(self._closer)))
        if needs_line and not starts_line and not has_own_lines:
            return False
        value = TextBuffer()
        closer = yield from cursor.until(one_of(self._closer), value.add)
        if not may_start(str(value), self._types(key)):
            return False
        if not closer:
            self._has_guessed = True
            return True
        cursor.take(len(closer.text))
        if (follows := (yield from self._next())) is _Next.KEY:
            after = yield from self._new_key()
            return bool(after and after.name != key.name)
        return follows is _Next.END

    def _is_end_of_call(self) -> Reading[bool]:
        """Return whether the tag that was just taken, such as `</function>`, ends the call.

        It does if the next call follows. It also does if the call's other closing tags follow, and
        the value's own closing tag does not come later.
        """
        cursor, calls = self._cursor, self._calls
        if (yield from self._is_call()):
            return True
        if self._outer_end and not (yield from cursor.sees(one_of(self._outer_end))):
            return False
        yield from cursor.accept_pieces(calls.end + calls.last)
        if not (yield from cursor.space()):
            return True
        if (yield from self._sees_closer_before_next_call()):
            return False
        # A truncated reply may have ended in the middle of the value.
        return (yield from self._is_call()) or (cursor.is_whole and not (yield from cursor.peek()))

    def _sees_closer_before_next_call(self) -> Reading[bool]:
        """Return whether a value's closing tag comes before the next call, within the lookahead."""
        cursor = self._cursor
        while found := (yield from cursor.until(one_of(self._closer, self._quoted_call), discard)):
            if found.marker == self._closer:
                return True
            if (yield from self._is_call()):
                break
            cursor.take(len(found.text))
        return False

    def _next(self) -> Reading[_Next | None]:
        """Return whether a key or the end of the arguments comes next, or None for neither."""
        ends = self._pairs.end, self._outer_end
        found = yield from self._cursor.sees(one_of(*ends, self._key_sign))
        if (found and found.marker in ends) or (yield from self._is_call()):
            return _Next.END
        if found:
            return _Next.KEY
        # The model may end its reply without the call's closing tags. A token limit can end the
        # reply anywhere, so that kind of end does not close the call.
        with self._cursor.looking_ahead():
            is_over = not (yield from self._cursor.space()) and self._cursor.is_whole
        return _Next.END if is_over else None

    def _is_call(self) -> Reading[bool]:
        """Return whether a call's head comes next, with a key or the call's end after it."""
        cursor, calls = self._cursor, self._calls
        heads = self._head, calls.next, calls.start + calls.head
        whole = (joined(head, WORD, calls.after_name) for head in heads if head.strip())
        with cursor.looking_ahead():
            if not (yield from cursor.accept(one_of(*whole))):
                return False
            return bool((yield from cursor.sees(one_of(self._pairs.end, self._key_sign))))

    def _new_key(self) -> Reading[TaggedKey | None]:
        """Read a key, if one comes next that the call lacks and that its schema may have."""
        try:
            key = yield from read_key(self._cursor, self._pairs)
        except Malformed:
            return None
        return key if self._schema.may_have(key.name) and key.name not in self._keys else None
