"""One step of many streams, plain and read. This is the server's hot loop."""

from collections.abc import Collection
from typing import Any, Generic, NamedTuple, TypeVar

from tokenwire.engine._decoding.moves import move_each
from tokenwire.engine._decoding.stream import DecodeStream
from tokenwire.engine._replies.events import Thought
from tokenwire.engine._replies.stream import ChatStream, known_delta
from tokenwire.engine._replies.values import ChatDelta

# A plain stream's is always text. A reply's text is content.
Release = str | Thought | ChatDelta
_Streams = dict[int, DecodeStream | ChatStream]
_Releases = TypeVar("_Releases")


class Stepped(NamedTuple, Generic[_Releases]):
    releases: _Releases
    # The indexes of the entries whose stream is unknown, had finished or finished there.
    ended: list[int]
    # The indexes of the releases that are deltas.
    deltas: list[int]


def step_each(
    streams: _Streams, keys: list[int], ids: memoryview, with_parts: Collection[int] = ()
) -> Stepped[list[Release]]:
    """Give `ids[i]`, which has 32 bits, to `streams[keys[i]]`, in order.

    The streams whose keys are in `with_parts` always release a delta, which has their parts.
    """
    releases, ended, deltas = _step(streams, keys, ids, 0)
    if with_parts:
        for index, key in enumerate(keys):
            if key in with_parts and type(releases[index]) is not ChatDelta:
                releases[index] = known_delta([releases[index]], with_parts=True)
                deltas.append(index)
        deltas.sort()
    return Stepped(releases, ended, deltas)


def step_texts(streams: _Streams, keys: list[int], ids: memoryview, tag: int) -> Stepped[bytes]:
    """For plain streams, with no object for a token: each text follows the tag and its size."""
    return _step(streams, keys, ids, tag)


def _step(streams: _Streams, keys: list[int], ids: memoryview, tag: int) -> Stepped[Any]:
    ended, deltas = [], []

    def work_out(index: int) -> Release:
        stream = streams.get(keys[index])
        release = stream._advance(ids[index]) if stream else ""
        if not stream or stream._finish:
            ended.append(index)
        if type(release) is ChatDelta:
            deltas.append(index)
        return release

    return Stepped(move_each(streams, keys, ids, work_out, tag), ended, deltas)
