"""The sequences that one call is decoding, within the limits that all calls share.

A sequence is one generation, whose ids arrive a few at a time. It is decoded as plain text, or read
as a reply with reasoning and tool calls. Sequences live on the event loop, so long work on one is
done in slices, and other calls run between the slices.
"""

import asyncio
import hashlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any, NamedTuple

from tokenwire.engine import (
    ChatDelta,
    ChatStream,
    DecodeStream,
    Finish,
    InputError,
    UnsupportedError,
)
from tokenwire.engine.unstable import (
    PROMPT_FOLLOWS,
    ToolSchemas,
    backlog_of,
    complete_calls,
    each_tool,
    join_deltas,
    lazy_tools,
    prime,
    size_of,
)
from tokenwire.server.core.call import RpcCall
from tokenwire.server.core.catalog import Entry
from tokenwire.server.core.json_fields import tools_field
from tokenwire.server.core.sequence_limits import SequenceLimits
from tokenwire.server.errors import Code, StatusError, check_response_size, over_limit, status_of
from tokenwire.server.settings import Settings

# Other calls get a turn after this many ids, which take a few milliseconds if the kernel's fast
# path declines them all.
SLICE = 256
# Opening or closing a sequence takes about as long as this many ids.
SEQUENCE_EFFORT = 16

# A reply's reader is slower, and takes as long for this many ids.
_READING_SLICE = 32
# A backlog is work that a reply's reader has put off, measured in characters. This much takes about
# 10 ms if all replies catch up in the same step.
_MOST_BACKLOG = 2048
# A shorter `tools_json` is parsed at once, in a few milliseconds at most.
_LONG_TOOLS = 2**16
# Tools that take no more memory than this are kept for a while, for an agent's next turn.
_KEPT_TOOLS_BYTES = 2**17

# The bytes that a sequence keeps for itself, for each stop, and for each byte of a stop string.
# Python may store such a byte in four, and the decoder may hold back a copy.
_SEQUENCE_BYTES, _STOP_BYTES, _STOP_STRING_GROWTH = 2048, 96, 8
# The kernel's automaton has a node of 16 bytes for each of the first 32 bytes of a stop string.
_NODE_BYTES, _MOST_NODES = 16, 32

_Stream = DecodeStream | ChatStream


class SequenceConfig(NamedTuple):
    """How to decode one sequence, mostly as the keywords of `Tokenizer.decode_stream`.

    `prompt_ids` and `resume_ids` can be very long, so they are only ever read in slices.
    """

    prompt_ids: Sequence[int] = ()
    resume_ids: Sequence[int] = ()
    skip_special_tokens: bool = True
    stop_strings: Sequence[str] = ()
    stop_ids: Sequence[int] = ()
    include_stop: bool = False
    min_tokens: int = 0
    # If not None, the sequence is read as a reply.
    tools_json: str | None = None
    return_parts: bool = False
    fingerprint: str = ""
    # The bytes that the sequence's owner keeps for it, which are reserved together with its own.
    extra_bytes: int = 0


class SequenceFinished(NamedTuple):
    """The normal end of a sequence: it reached a stop, or its caller closed it."""

    key: int
    finish: Finish
    # The text that it was holding back. This is empty if it had already stopped.
    held: ChatDelta
    complete_calls: int


class SequenceFailed(NamedTuple):
    """The end of a sequence that failed. The call's other sequences go on."""

    key: int
    code: Code
    message: str
    token_count: int


@dataclass(slots=True)
class _Reservation:
    """An open sequence's entry, and the bytes that it has reserved.

    `fixed_bytes` is for the sequence and its stops. `reader_bytes` is for its reply reader, and
    changes as text is held back.
    """

    entry: Entry
    fixed_bytes: int
    reader_bytes: int
    backlog: int = 0


class Sequences:
    """One call's open sequences, by key. Leaving the `with` block frees any that are still open."""

    def __init__(
        self, limits: SequenceLimits, find_entry: Callable[[], Entry], call: RpcCall
    ) -> None:
        """Each sequence gets the entry that `find_entry` returns as it opens."""
        self.call, self._find_entry = call, find_entry
        self.streams: dict[int, _Stream] = {}
        # Whether any sequence so far has been a reply, and so may release more than text.
        self.has_replies = False
        # The sum of the replies' backlogs, which their next ids may make them work through.
        self._backlog = 0
        self._limits = limits
        self._reservations: dict[int, _Reservation] = {}
        self._effort = 0

    def __enter__(self) -> "Sequences":
        return self

    def __exit__(self, *error: object) -> None:
        for reservation in self._reservations.values():
            self._limits.release(reservation.fixed_bytes + reservation.reader_bytes)
        self.call.counts.finishes["abandoned"] += len(self._reservations)
        self._reservations.clear()
        self.streams.clear()

    @property
    def has_backlog(self) -> bool:
        """Whether one id for each sequence may be too much work to do without a pause."""
        return self._backlog > _MOST_BACKLOG

    async def open(
        self, key: int, config: SequenceConfig
    ) -> tuple[str, SequenceFinished | SequenceFailed | None]:
        """Open a sequence, and return the fingerprint with which a caller can resume it.

        The second result is the sequence's end if it ends at once, because its config is refused or
        its `resume_ids` reach a stop. Otherwise it is None.
        """
        effort = len(config.stop_strings) + len(config.stop_ids) // 8
        await self.pace(SEQUENCE_EFFORT + effort)
        if key in self.streams:
            return "", self._fail(key, Code.INVALID_ARGUMENT, f"sequence {key} was already open")
        is_plain = config.tools_json is None
        try:
            entry = self._find_entry()
            entry.check_pin(config.fingerprint, plain=is_plain)
            fixed_bytes = _fixed_size(config, self._limits.settings)
            tools = None if config.tools_json is None else await self._tools(config.tools_json)
            stream = _stream(entry, config, tools)
            reader_bytes = size_of(stream) if isinstance(stream, ChatStream) else 0
            self._limits.reserve(fixed_bytes + reader_bytes)
        except (InputError, StatusError, UnsupportedError) as error:
            # If even plain text cannot be streamed, no sequence of the call can.
            if isinstance(error, UnsupportedError) and is_plain:
                raise
            return "", self._fail(key, *status_of(error).args)
        self.streams[key], self._reservations[key] = (
            stream,
            _Reservation(entry, fixed_bytes, reader_bytes),
        )
        self.has_replies |= bool(reader_bytes)
        return entry.decoding_key if is_plain else entry.key, await self._catch_up(key, config)

    async def _tools(self, text: str) -> ToolSchemas:
        """Parse a reply's tools a slice at a time, or reuse those of another sequence."""
        limits, is_long = self._limits, len(text) > _LONG_TOOLS
        key = hashlib.blake2b(text.encode(), digest_size=16).digest()
        async with limits.reading_tools if is_long else nullcontext():
            if (schemas := limits.tools.get(key)) is not None:
                return schemas
            schemas, tools = ToolSchemas(), lazy_tools(text) if is_long else tools_field(text) or []
            await self.pace(len(text) // 128)
            for effort in schemas.add(each_tool(tools)):
                await self.pace(effort)
            limits.tools[key] = schemas
        if schemas.size <= _KEPT_TOOLS_BYTES:
            limits.recent_tools.append(schemas)
        return schemas

    async def _catch_up(
        self, key: int, config: SequenceConfig
    ) -> SequenceFinished | SequenceFailed | None:
        """Give a new sequence its prompt and `resume_ids`, and return its end if it has ended."""
        stream = self.streams[key]
        if length := len(config.prompt_ids):
            for _ in prime(stream, map(list, _slices(config.prompt_ids, 0, length, SLICE))):
                await self.pace(min(length, SLICE))
        for ids in _slices(config.resume_ids, 0, len(config.resume_ids), _slice_size(stream)):
            stream.step(ids)
            if end := self.settle(key):
                return end
            await self.pace(SLICE * len(ids) // _slice_size(stream))
        return self.settle(key)

    async def feed(self, key: int, ids: Sequence[int], start: int, end: int) -> ChatDelta:
        """Give a sequence `ids[start:end]`, and return what it releases. Call `settle` next."""
        stream, deltas, size = self.streams[key], [], 0
        for some in _slices(ids, start, end, _slice_size(stream)):
            await self.pace_backlog(key)
            deltas.append(delta := as_delta(stream.step(some)))
            if stream.finish or not self._update_reservation(key):
                break
            size += len(delta.content) + len(delta.reasoning)
            size += sum(len(call.arguments) for call in delta.tool_calls)
            check_response_size(size, self._limits.settings.max_reply_bytes)
            await self.pace(SLICE * len(some) // _slice_size(stream))
        return join_deltas(deltas)

    def settle(self, key: int) -> SequenceFinished | SequenceFailed | None:
        """End a sequence if its last step made it stop or outgrow the limit, and return its end."""
        if self.streams[key].finish:
            return self.close(key)
        if self._update_reservation(key):
            return None
        message = "the server is at --max-sequence-bytes, and this reply holds back more text"
        return self._fail(key, Code.RESOURCE_EXHAUSTED, message)

    def close(self, key: int) -> SequenceFinished:
        """End an open sequence, and return its finish with the text that it was holding back."""
        finished = self._free(key)
        self.call.counts.finishes[finished.finish.reason] += 1
        return finished

    def _fail(self, key: int, code: Code, message: str) -> SequenceFailed:
        self.call.counts.finishes["error"] += 1
        self.call.explain(code, message)
        count = self._free(key).finish.token_count if key in self.streams else 0
        return SequenceFailed(key, code, message, count)

    def _free(self, key: int) -> SequenceFinished:
        stream, reservation = self.streams.pop(key), self._reservations.pop(key)
        self._backlog -= reservation.backlog
        self._limits.release(reservation.fixed_bytes + reservation.reader_bytes)
        held = as_delta(stream.close())
        assert stream.finish
        calls = complete_calls(stream) if isinstance(stream, ChatStream) else 0
        return SequenceFinished(key, stream.finish, held, calls)

    def _update_reservation(self, key: int) -> bool:
        """Reserve the bytes that a reply's reader holds now, and return whether there was room."""
        stream, reservation = self.streams[key], self._reservations[key]
        if not isinstance(stream, ChatStream):
            return True
        backlog = backlog_of(stream)
        self._backlog += backlog - reservation.backlog
        reservation.backlog = backlog
        if (size := size_of(stream)) != reservation.reader_bytes:
            try:
                self._limits.reserve(size - reservation.reader_bytes, sequences=0)
            except StatusError:
                return False
            reservation.reader_bytes = size
        return True

    async def pace_backlog(self, key: int) -> None:
        """Pace for the work that a sequence has put off, before it is stepped or closed."""
        await self.pace(self._reservations[key].backlog)

    async def pace(self, effort: int) -> None:
        """Count work, in units of one decoded id, and let other calls run after each `SLICE`."""
        self._effort += effort
        # After a long step, another call needs several turns of the loop to be answered.
        while self._effort >= SLICE:
            self._effort -= SLICE
            await asyncio.sleep(0)


def as_delta(release: str | ChatDelta) -> ChatDelta:
    """Return what a stream released as a ChatDelta, in which plain text becomes the content."""
    return ChatDelta(release, "", []) if isinstance(release, str) else release


def _stream(entry: Entry, config: SequenceConfig, tools: ToolSchemas | None) -> _Stream:
    options: dict[str, Any] = {
        "skip_special_tokens": config.skip_special_tokens,
        "stop_strings": config.stop_strings[:],
        "stop_ids": config.stop_ids[:],
        "include_stop": config.include_stop,
        "min_tokens": config.min_tokens,
    }
    if tools is None:
        return entry.tokenizer.decode_stream(**options)
    prompt = PROMPT_FOLLOWS if config.prompt_ids else ()
    options |= {"tools": tools, "prompt_ids": prompt, "return_parts": config.return_parts}
    return entry.tokenizer.decode_chat_stream(**options)


def _slice_size(stream: _Stream) -> int:
    return _READING_SLICE if isinstance(stream, ChatStream) else SLICE


def _slices(ids: Sequence[int], start: int, end: int, size: int) -> Iterator[Sequence[int]]:
    return (ids[at : min(at + size, end)] for at in range(start, end, size))


def _fixed_size(config: SequenceConfig, limits: Settings) -> int:
    """Return the bytes that a sequence keeps, and refuse stops or tools that exceed a limit."""
    strings, ids = len(config.stop_strings), len(config.stop_ids)
    if strings > limits.max_stop_strings:
        what = f"stop_strings has {strings:,} entries"
        raise over_limit(what, limits.max_stop_strings, "--max-stop-strings", "use fewer")
    if ids > limits.max_stop_ids:
        what = f"stop_ids has {ids:,} entries"
        raise over_limit(what, limits.max_stop_ids, "--max-stop-ids", "use fewer")
    if (tools := len((config.tools_json or "").encode())) > limits.max_tools_bytes:
        what = f"tools_json has {tools:,} bytes"
        raise over_limit(what, limits.max_tools_bytes, "--max-tools-bytes", "send fewer")
    sizes = [len(string.encode()) for string in config.stop_strings]
    if (longest := max(sizes, default=0)) > limits.max_stop_string_bytes:
        what = f"stop_strings[{sizes.index(longest)}] has {longest:,} bytes"
        raise over_limit(
            what, limits.max_stop_string_bytes, "--max-stop-string-bytes", "shorten it"
        )
    texts = sum(_STOP_STRING_GROWTH * size + _NODE_BYTES * min(size, _MOST_NODES) for size in sizes)
    return _SEQUENCE_BYTES + _STOP_BYTES * (strings + ids) + texts + config.extra_bytes
