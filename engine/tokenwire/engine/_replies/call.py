"""Reads one tool call, from its opening marker to the end of its arguments.

    <tool_call>{"name": "brew", "arguments": {"cups": 2}}
    <tool_call><function=brew><parameter=cups>2</parameter></function>

Each of these emits a `CallStart` for `brew`, and then `Arguments` that join to `{"cups": 2}`. The
closing `</tool_call>` is left for `call_groups` to read.
"""

import re
from collections.abc import Callable

from tokenwire.engine._replies.arguments.keywords import KeywordReader
from tokenwire.engine._replies.arguments.literals import LiteralReader
from tokenwire.engine._replies.arguments.nested import NestedReader
from tokenwire.engine._replies.arguments.tags import TagReader
from tokenwire.engine._replies.arguments.unwrapping import Unwrapper
from tokenwire.engine._replies.cursor import Cursor, Malformed, Reading, discard
from tokenwire.engine._replies.events import Arguments, CallStart, Event
from tokenwire.engine._replies.format import ArgumentPairs, CallFormat, Envelope
from tokenwire.engine._replies.markers import TAG, WORD, has_tag, has_text, leading
from tokenwire.engine._replies.patterns import MarkerSet, one_of
from tokenwire.engine._replies.schemas import ToolSchemas
from tokenwire.engine._replies.text_buffer import TextBuffer

_NAME = re.compile(r"""[^\s<>"'`=,|｜(){}\[\]]*""")
_LIKE_A_NAME = re.compile(r"\w[\w.:/-]{0,511}")
_NAMESPACE = "functions."
# Models confuse these keys with each other, whichever one their template writes.
_ARGUMENTS_KEYS = ("arguments", "parameters", "args")
# An envelope may also have these keys, as OpenAI's calls do.
_HARMLESS_KEYS = ("type", "id")
# One of these characters after a tool's name shows an attempt at arguments, and so does the end of
# the text. Anything else there is prose.
_SYNTAX = ("", "<", "[", "{", "(", '"')
_STRAY_KEYS = (f',"{WORD}":', f",{WORD}:")


class CallReader:
    """Reads one call, and emits nothing until the call's head shows that it is not prose."""

    def __init__(
        self,
        cursor: Cursor,
        calls: CallFormat,
        tools: ToolSchemas,
        emit: Callable[[Event], None],
        *,
        is_marked: bool,
        in_sentence: bool,
    ) -> None:
        """`is_marked` says that a marker opened the call, so its name need not be in `tools`.

        `in_sentence` says that the call follows a space or a quote, so the text may only mention
        it.
        """
        self._cursor, self._calls, self._tools, self._emit = cursor, calls, tools, emit
        self._is_marked, self._in_sentence = is_marked, in_sentence
        self._name = ""
        # The id that the model wrote for the call, if any.
        self.id: str | None = None
        self._unwrapper: Unwrapper | None = None
        # Arguments that came before the name wait here, because `CallStart` must be emitted first.
        self._early = TextBuffer()

    @property
    def has_begun(self) -> bool:
        """Whether the call's `CallStart` has been emitted."""
        return self._unwrapper is not None

    @property
    def unparsed_bytes(self) -> int:
        """The size of the arguments that are held back, which may be parsed again at the end."""
        return self._unwrapper.size if self._unwrapper else len(self._early)

    def read(self, start: str, head: str, barrier: MarkerSet | None) -> Reading[None]:
        """Read the opening markers `start` and `head`, and then the name and the arguments.

        The call must end before any marker of `barrier`. Raises Malformed as soon as the text
        cannot be a valid call.
        """
        opening = ""
        for marker in start, head:
            found = yield from self._cursor.accept_pieces(marker)
            opening, self.id = opening + found.text, found.word or self.id
        try:
            with self._cursor.stopping_at(barrier):
                if isinstance(self._calls.arguments, Envelope):
                    yield from self._envelope(self._calls.arguments)
                else:
                    yield from self._name_and_arguments(opening)
            # A key after the arguments shows that a bracket closed too early, as in
            # `{"a": 1}}, "b": 2}`.
            has_closers = has_text(self._calls.end + self._calls.last)
            if has_closers and (yield from self._cursor.sees(one_of(*_STRAY_KEYS))):
                raise Malformed
            self._begin().close()
        finally:
            if self._unwrapper:
                self._unwrapper.flush()

    def _begin(self) -> Unwrapper:
        """Emit `CallStart` if that is still to do, and return the sink for the arguments."""
        if not self._unwrapper:
            self._emit(CallStart(self._name, self.id))
            self._unwrapper = Unwrapper(
                self._tools[self._name], self._emit_arguments, is_marked=self._is_marked
            )
            self._unwrapper.add(self._early.release())
        return self._unwrapper

    def _write(self, text: str) -> bool | None:
        return (self._unwrapper or self._early).add(text)

    def _emit_arguments(self, text: str) -> bool:
        if text:
            self._emit(Arguments(text))
        return True

    def _set_name(self, name: str) -> None:
        """Accept the call's name, or raise Malformed if it is a second or an unacceptable one."""
        if name not in self._tools and name.removeprefix(_NAMESPACE) in self._tools:
            name = name.removeprefix(_NAMESPACE)
        is_allowed = name in self._tools or (self._is_marked and _LIKE_A_NAME.fullmatch(name))
        if self._name or not name or not is_allowed:
            raise Malformed
        self._name = name

    def _name_and_arguments(self, head: str) -> Reading[None]:
        """Read a call that has no JSON envelope, such as `brew[ARGS]{"cups": 2}`."""
        cursor, calls, tools = self._cursor, self._calls, self._tools
        is_spaced = (yield from cursor.peek()) == " "
        yield from cursor.space()
        name = yield from cursor.word(_NAME, None if head else tools.has_name_that_starts)
        if calls.id_prefix is not None and ":" in name:
            self.id = calls.id_prefix + name if head.endswith(calls.id_prefix) else name
            name = name.rpartition(":")[0]
        self._set_name(name)
        tail = yield from cursor.accept_pieces(calls.after_name)
        self.id = tail.word or self.id

        is_known = self._name in tools
        # In "between <tool_call> and </tool_call>", "and" is not a tool without arguments.
        may_be_empty = is_known or not (is_spaced or self._in_sentence)
        if arguments := (yield from self._arguments(tail.text, may_be_empty=may_be_empty)):
            self._begin()
            yield from arguments
            return
        is_attempt = has_tag(tail.text) or (is_known and (yield from cursor.space()) in _SYNTAX)
        if self._is_marked and head and is_attempt:
            # A call that has begun is reported as invalid, and is not passed on as text.
            self._begin()
        raise Malformed

    def _arguments(self, tail: str, *, may_be_empty: bool) -> Reading[Reading[None] | None]:
        """Return a generator that reads the arguments, or None if no arguments come next.

        `tail` is the text of the marker that followed the name, if the model wrote that marker.
        """
        cursor, calls, schema = self._cursor, self._calls, self._tools[self._name]
        pairs = calls.arguments if isinstance(calls.arguments, ArgumentPairs) else None
        tags = pairs if pairs and pairs.is_tagged else None
        if pairs and not tags and (tail or not has_text(calls.after_name)):
            return KeywordReader(cursor, calls, pairs, schema, self._write).read()
        next_char = yield from cursor.space()
        if next_char == "{" or (next_char == '"' and tail):
            return self._json(tags.end if tags else "")
        ends = [tags.end] if tags else TAG.findall(calls.end)
        is_empty = may_be_empty and (yield from cursor.sees(one_of(*ends)))
        if not tags:
            return self._no_arguments() if is_empty else None
        if not is_empty and not (yield from cursor.sees(one_of(leading(tags.key_start)))):
            return None
        if tags.item_key:
            return NestedReader(cursor, tags, self._write).read(schema)
        return TagReader(cursor, calls, tags, schema, self._write).read()

    def _json(self, end: str) -> Reading[None]:
        yield from LiteralReader(self._cursor).value(self._write)
        yield from self._cursor.accept(one_of(end))

    def _no_arguments(self) -> Reading[None]:
        self._write("{}")
        yield from ()

    def _envelope(self, keys: Envelope, *, is_inner: bool = False) -> Reading[None]:
        """Read `{"name": NAME, "arguments": ARGUMENTS}`, with its keys in any order."""
        cursor, literals = self._cursor, LiteralReader(self._cursor)
        has_arguments, strays = False, set[str]()
        yield from cursor.expect(one_of("{"))
        while True:
            key = yield from literals.text()
            yield from cursor.expect(one_of(":"))
            next_char = yield from cursor.space()
            if key == "function" and next_char == "{" and not (is_inner or has_arguments):
                yield from self._envelope(keys, is_inner=True)
                has_arguments = True
            elif key in (keys.name, "name"):
                self._set_name((yield from literals.text()))
                if self._is_marked and (self.id or not keys.id):
                    self._begin()
            elif key in (keys.arguments, *_ARGUMENTS_KEYS):
                if has_arguments:
                    raise Malformed
                has_arguments = True
                if self._name:
                    self._begin()
                yield from literals.value(self._write)
            elif (key == keys.id or (key == "id" and self.has_begun)) and next_char == '"':
                id = yield from literals.text()
                self.id = id if id.isprintable() else None
            else:
                if key not in _HARMLESS_KEYS and f'"{key}"' not in keys.before_name:
                    strays.add(key)
                # Without a marker, an object with other keys is data, such as a tool's definition.
                if strays and not self._is_marked:
                    raise Malformed
                yield from literals.value(discard)
            has_comma = yield from cursor.accept(one_of(","))
            if (yield from cursor.accept(one_of("}"))):
                break
            if not has_comma:
                raise Malformed
        if not self._name or not (has_arguments or self._is_marked):
            raise Malformed
        self._begin()
        # An unexpected key may be an argument that the model wrote outside the arguments.
        if any(not has_arguments or self._tools[self._name].declares(key) for key in strays):
            raise Malformed
        if not has_arguments:
            self._write("{}")
