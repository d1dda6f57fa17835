"""One step of many streams, plain and read. This is the server's hot loop."""

from typing import Any, Generic, NamedTuple, TypeVar

from tokenwire.engine._decoding.fast_path import take_each
from tokenwire.engine._decoding.stream import DecodeStream
from tokenwire.engine._replies.stream import ChatStream
from tokenwire.engine._replies.values import ChatDelta

# A str is a plain stream's text or a reply's content. A pair is REASONING or a call's index, with
# more of that reasoning or of that call's arguments.
Release = str | tuple[int, str] | ChatDelta
_Streams = dict[int, DecodeStream | ChatStream]
_Releases = TypeVar("_Releases")


class Stepped(NamedTuple, Generic[_Releases]):
    releases: _Releases
    # The indexes of the entries whose stream is unknown, had finished or finished there.
    ended: list[int]
    # The indexes of the releases that are deltas.
    deltas: list[int]


def step_each(streams: _Streams, keys: list[int], ids: memoryview) -> Stepped[list[Release]]:
    """Give `ids[i]`, which has 32 bits, to `streams[keys[i]]`, in order."""
    return _step(streams, keys, ids, 0)


def step_texts(streams: _Streams, keys: list[int], ids: memoryview, tag: int) -> Stepped[bytes]:
    """For plain streams, with no object for a token: each text follows the tag and its size."""
    return _step(streams, keys, ids, tag)


def _step(streams: _Streams, keys: list[int], ids: memoryview, tag: int) -> Stepped[Any]:
    ended, deltas = [], []

    def step_alone(index: int) -> Release:
        stream = streams.get(keys[index])
        release = stream.step(ids[index]) if stream else ""
        if not stream or stream._finish:
            ended.append(index)
        if type(release) is ChatDelta:
            deltas.append(index)
        return release

    return Stepped(take_each(streams, keys, ids, step_alone, tag), ended, deltas)
