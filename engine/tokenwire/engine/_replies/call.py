"""Reading one call, from its name to the end of its arguments."""

import re
from collections.abc import Callable

from tokenwire.engine._replies.cursor import Cursor, Malformed, Reading, discard
from tokenwire.engine._replies.events import Arguments, CallStart, Event
from tokenwire.engine._replies.format import Calls, Envelope, Object, Pairs, Quote
from tokenwire.engine._replies.literals import BARE_KEY, Literals, escaped
from tokenwire.engine._replies.phrases import CAPTURE, Choice, Phrase, choice
from tokenwire.engine._replies.tools import ToolSchemas, typed

_NAME = re.compile(r"""[^\s<>"'`=,|｜(){}\[\]]*""")
_TAGGED_KEY = re.compile(r'[^\n<>"]*')
# Models mix these up, whichever their template writes.
_ARGUMENTS_KEYS = ("arguments", "parameters")
_NULLS = (("null",), ("None",))


class Call:
    """Nothing is emitted until its name is known to be a tool's."""

    def __init__(
        self, cursor: Cursor, calls: Calls, tools: ToolSchemas, emit: Callable[[Event], None]
    ) -> None:
        self._cursor, self._calls, self._tools, self._emit = cursor, calls, tools, emit
        self.name: str | None = None
        self._id: str | None = None
        # Arguments that came before the name. None once the call has begun.
        self._early: list[str] | None = []

    def read(self, id: str | None) -> Reading[None]:
        """Raises Malformed where it stops being a call."""
        self._id = id
        match self._calls.arguments:
            case Envelope() as envelope:
                yield from self._envelope(envelope)
            case Object(quote):
                yield from self._head()
                yield from Literals(self._cursor, quote).object(self._write)
            case Pairs() as pairs:
                yield from self._head()
                yield from self._pairs(pairs)

    def begin(self) -> None:
        if self.name is not None and self._early is not None:
            self._emit(CallStart(self.name, self._id))
            early, self._early = "".join(self._early), None
            self._write(early)

    def _write(self, text: str) -> None:
        if self._early is not None:
            self._early.append(text)
        elif text:
            self._emit(Arguments(text))

    def _named(self, name: str, *, id_follows: bool) -> None:
        if self.name is not None or name not in self._tools:
            raise Malformed
        self.name = name
        if not id_follows:
            self.begin()

    def _head(self) -> Reading[None]:
        cursor, calls = self._cursor, self._calls
        yield from cursor.space()
        name = yield from cursor.word(_NAME)
        if calls.id_prefix is not None and ":" in name:
            self._id, name = calls.id_prefix + name, name.rpartition(":")[0]
        self._named(name, id_follows=CAPTURE in calls.after_name)
        self._id = (yield from cursor.expect(choice(calls.after_name))).word or self._id
        self.begin()

    def _envelope(self, keys: Envelope) -> Reading[None]:
        cursor, literals = self._cursor, Literals(self._cursor, None)
        has_arguments = has_strays = False
        found = yield from cursor.expect(choice(("{",)))
        while found.phrase != ("}",):
            key = yield from literals.string()
            yield from cursor.expect(choice((":",)))
            if key == keys.name:
                name = yield from literals.string()
                self._named(name, id_follows=bool(keys.id) and self._id is None)
            elif key in (keys.arguments, *_ARGUMENTS_KEYS) and not has_arguments:
                has_arguments = True
                self.begin()
                yield from literals.object(self._write)
            elif key == keys.id and (yield from cursor.space()) == '"':
                id = yield from literals.string()
                self._id = id if id.isprintable() else None
            else:
                has_strays = True
                yield from literals.value(discard)
            found = yield from cursor.expect(choice((",",), ("}",)))
        # Strays may be the arguments, written in the wrong place.
        if self.name is None or (has_strays and not has_arguments):
            raise Malformed
        self.begin()
        self._write("" if has_arguments else "{}")

    def _pairs(self, pairs: Pairs) -> Reading[None]:
        cursor = self._cursor
        last = (*pairs.value_end, *pairs.end)
        follows = last, (*pairs.value_end, *pairs.separator, *pairs.key_start)
        more = (yield from cursor.expect(choice(pairs.end, pairs.key_start))).phrase != pairs.end
        self._write("{")
        while more:
            yield from cursor.space()
            key = (yield from cursor.word(BARE_KEY if pairs.quote else _TAGGED_KEY)).strip()
            if not key:
                raise Malformed
            kind = (yield from cursor.expect(choice(pairs.assign))).word
            self._write(f'"{escaped(key)}": ')
            if pairs.quote:
                more = (yield from self._literal_value(pairs.quote, follows)) != last
            else:
                types = self._types(key, kind, pairs.string_type)
                more = (yield from self._bare_value(pairs, types, follows)) != last
            self._write(", " if more else "")
        self._write("}")

    def _literal_value(self, quote: Quote, follows: tuple[Phrase, Phrase]) -> Reading[Phrase]:
        """Returns which of the two follows it."""
        cursor = self._cursor
        if not quote.has_escapes and (yield from cursor.accept(choice((quote.mark,)))):
            return (yield from self._quoted(quote.mark, follows))
        yield from Literals(cursor, quote).value(self._write)
        return (yield from cursor.expect(choice(*follows))).phrase

    def _types(self, key: str, written: str | None, string_type: str | None) -> frozenset[str]:
        if written:
            return frozenset(["string"] if written == string_type else [])
        return self._tools.types(self.name or "", key)

    def _bare_value(
        self, pairs: Pairs, types: frozenset[str], follows: tuple[Phrase, Phrase]
    ) -> Reading[Phrase]:
        """It ends only at a marker that another key or the call's end follows. Returns which."""
        cursor, padding = self._cursor, pairs.padding
        ends = choice(*follows, *self._overruns(), padding=padding[1])
        if (yield from cursor.peek(len(padding[0]))) == padding[0]:
            cursor.take(len(padding[0]))
        if pairs.wrapper and (yield from cursor.accept(choice(pairs.wrapper[:1], padding=""))):
            return (yield from self._quoted(pairs.wrapper[1], follows))
        if types == {"string", "null"}:
            nulls = choice(*(null + each for null in _NULLS for each in follows), padding="")
            if found := (yield from cursor.accept(nulls)):
                self._write("null")
                return found.phrase[1:]
        if types - {"null"} == {"string"}:
            return (yield from self._string(ends))
        pieces: list[str] = []
        end = yield from self._through(ends, pieces.append)
        self._write(typed("".join(pieces), types))
        return end

    def _quoted(self, mark: str, follows: tuple[Phrase, Phrase]) -> Reading[Phrase]:
        """The text may hold its closing mark, so only what follows tells the last."""
        end = yield from self._string(choice(*((mark, *each) for each in follows), padding=""))
        return end[1:]

    def _string(self, ends: Choice) -> Reading[Phrase]:
        self._write('"')
        end = yield from self._through(ends, lambda text: self._write(escaped(text)))
        self._write('"')
        return end

    def _through(self, ends: Choice, sink: Callable[[str], None]) -> Reading[Phrase]:
        found = yield from self._cursor.until(ends, sink)
        if not found or found.phrase in self._overruns():
            raise Malformed
        return found.phrase

    def _overruns(self) -> list[Phrase]:
        """One call's end and the next's start, which a value holds only if it was left unclosed."""
        calls = self._calls
        if isinstance(calls.arguments, Pairs) and calls.next:
            return [(*calls.arguments.end, *calls.end, *calls.next)]
        return []
