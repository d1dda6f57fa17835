"""One step of many streams, plain and read. This is the server's hot loop."""

from collections.abc import Iterable
from functools import partial

from tokenwire.engine._decoding.fast_path import take_each
from tokenwire.engine._decoding.stream import DecodeStream
from tokenwire.engine._replies.stream import ChatStream
from tokenwire.engine._replies.values import ChatDelta

# A str is a plain stream's text or a reply's content. A pair is REASONING or a call's index, with
# more of that reasoning or of that call's arguments.
Release = str | tuple[int, str] | ChatDelta
_Stream = DecodeStream | ChatStream


class Lockstep:
    """Some streams that each take one id at a time. The ids are packed, with 32 bits for each.

    A stream may be listed more than once. One that is None takes its id and releases nothing.
    """

    __slots__ = ("_alone", "_streams", "deltas", "ended")

    def __init__(self, streams: Iterable[_Stream | None]) -> None:
        self._streams = tuple(streams)
        # The indexes at which a stream was None, had finished or finished then.
        self.ended: list[int] = []
        # The indexes at which a stream released a delta.
        self.deltas: list[int] = []
        self._alone = partial(_step_alone, self._streams, self.ended, self.deltas)

    def step(self, ids: bytes) -> list[Release]:
        releases: list[Release] = take_each(self._streams, ids, self._alone, 0)
        return releases

    def step_texts(self, ids: bytes, tag: int) -> bytes:
        """For plain streams, with no object for a token: each text follows the tag and its size."""
        texts: bytes = take_each(self._streams, ids, self._alone, tag)
        return texts


def _step_alone(
    streams: tuple[_Stream | None, ...], ended: list[int], deltas: list[int], index: int, id: int
) -> Release:
    stream = streams[index]
    release = stream.step(id) if stream else ""
    if not stream or stream._finish:
        ended.append(index)
    if type(release) is ChatDelta:
        deltas.append(index)
    return release
