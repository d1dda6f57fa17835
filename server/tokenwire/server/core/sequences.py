"""The sequences open on one call, within the limits that all calls share."""

import asyncio
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from tokenwire.engine import DecodeStream, Finish, InputError
from tokenwire.engine.unstable import prime
from tokenwire.server.core.catalog import Entry
from tokenwire.server.errors import Code, StatusError, check_reply_size, over_limit, status_of
from tokenwire.server.settings import Settings

# This many ids take the decoder about a millisecond if it has seen none before.
# Then other calls get a turn.
SLICE = 256
# Opening or closing a sequence takes about as long as this many ids.
SEQUENCE_EFFORT = 16

# What a sequence keeps, in bytes: for itself, for each stop, and for a byte of stop string, which
# Python may store in four and the decoder may hold back a copy of.
_SEQUENCE_BYTES, _STOP_BYTES, _STOP_STRING_GROWTH = 1024, 96, 8


class SequenceConfig(NamedTuple):
    """The keywords of `Tokenizer.decode_stream`. Long ones are only ever read in slices."""

    prompt_ids: Sequence[int] = ()
    resume_ids: Sequence[int] = ()
    skip_special_tokens: bool = True
    stop_strings: Sequence[str] = ()
    stop_ids: Sequence[int] = ()
    include_stop: bool = False
    min_tokens: int = 0


class Finished(NamedTuple):
    key: int
    finish: Finish
    # What it was holding back, unless it had already stopped.
    text: str


class Failed(NamedTuple):
    key: int
    code: Code
    message: str
    token_count: int = 0


@dataclass
class Ledger:
    """The sequences open in this process."""

    settings: Settings
    count: int = 0
    size: int = 0

    def charge(self, size: int) -> None:
        limits = self.settings
        if size > limits.max_sequence_bytes:
            what = f"the stops take {size:,} bytes"
            raise over_limit(what, limits.max_sequence_bytes, "--max-sequence-bytes", "use fewer")
        if self.count >= limits.max_open_sequences or self.size + size > limits.max_sequence_bytes:
            is_full = self.count >= limits.max_open_sequences
            flag = "--max-open-sequences" if is_full else "--max-sequence-bytes"
            message = f"the server is at {flag}: try again when sequences have finished"
            raise StatusError(Code.RESOURCE_EXHAUSTED, message)
        self.count += 1
        self.size += size

    def refund(self, size: int) -> None:
        self.count -= 1
        self.size -= size


class Sequences:
    """Leaving the `with` frees whatever is still open, however the call ends."""

    def __init__(self, ledger: Ledger) -> None:
        self.streams: dict[int, DecodeStream] = {}
        self._ledger = ledger
        # What each sequence keeps alive, and what it was charged.
        self._holdings: dict[int, tuple[Entry, int]] = {}
        self._effort = 0

    def __enter__(self) -> "Sequences":
        return self

    def __exit__(self, *error: object) -> None:
        for _, size in self._holdings.values():
            self._ledger.refund(size)
        self._holdings.clear()
        self.streams.clear()

    async def open(
        self, key: int, entry: Entry, config: SequenceConfig
    ) -> Finished | Failed | None:
        """Returns its end, if the sequence ends there and then."""
        await self.pace(SEQUENCE_EFFORT + len(config.stop_strings) + len(config.stop_ids) // 8)
        if key in self.streams:
            count = self.close(key).finish.token_count
            return Failed(key, Code.INVALID_ARGUMENT, f"sequence {key} was already open", count)
        try:
            size = _weigh(config, self._ledger.settings)
            stream = entry.tokenizer.decode_stream(
                skip_special_tokens=config.skip_special_tokens,
                stop_strings=config.stop_strings[:],
                stop_ids=config.stop_ids[:],
                include_stop=config.include_stop,
                min_tokens=config.min_tokens,
            )
            self._ledger.charge(size)
        except (InputError, StatusError) as error:
            return Failed(key, *status_of(error).args)
        self.streams[key], self._holdings[key] = stream, (entry, size)
        for ids in _slices(config.prompt_ids, 0, len(config.prompt_ids)):
            prime(stream, ids)
            await self.pace(len(ids))
        for ids in _slices(config.resume_ids, 0, len(config.resume_ids)):
            stream.step(ids)
            if stream.finish:
                return self.close(key)
            await self.pace(len(ids))
        return None

    async def feed(self, stream: DecodeStream, ids: Sequence[int], start: int, end: int) -> str:
        """Step through `ids[start:end]`, however many they are."""
        texts, size = [], 0
        for some in _slices(ids, start, end):
            texts.append(stream.step(some))
            if stream.finish:
                break
            size += len(texts[-1])
            check_reply_size(size, self._ledger.settings.max_reply_bytes)
            await self.pace(len(some))
        return "".join(texts)

    def close(self, key: int) -> Finished:
        stream = self.streams.pop(key)
        _, size = self._holdings.pop(key)
        self._ledger.refund(size)
        text = stream.close()
        assert stream.finish
        return Finished(key, stream.finish, text)

    async def pace(self, effort: int) -> None:
        """Count work in ids, and yield to the loop after each slice's worth."""
        self._effort += effort
        if self._effort >= SLICE:
            self._effort = 0
            await asyncio.sleep(0)


def _slices(ids: Sequence[int], start: int, end: int) -> Iterator[Sequence[int]]:
    return (ids[at : min(at + SLICE, end)] for at in range(start, end, SLICE))


def _weigh(config: SequenceConfig, limits: Settings) -> int:
    """The bytes that a sequence will keep. Refuses stops that are past their limits."""
    strings, ids = len(config.stop_strings), len(config.stop_ids)
    if strings > limits.max_stop_strings:
        what = f"stop_strings has {strings:,} entries"
        raise over_limit(what, limits.max_stop_strings, "--max-stop-strings", "use fewer")
    if ids > limits.max_stop_ids:
        what = f"stop_ids has {ids:,} entries"
        raise over_limit(what, limits.max_stop_ids, "--max-stop-ids", "use fewer")
    sizes = [len(string.encode()) for string in config.stop_strings]
    if (longest := max(sizes, default=0)) > limits.max_stop_string_bytes:
        what = f"stop_strings[{sizes.index(longest)}] has {longest:,} bytes"
        raise over_limit(
            what, limits.max_stop_string_bytes, "--max-stop-string-bytes", "shorten it"
        )
    return _SEQUENCE_BYTES + _STOP_BYTES * (strings + ids) + _STOP_STRING_GROWTH * sum(sizes)
