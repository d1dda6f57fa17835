"""Steps many plain streams and chat streams at once, by one id each.

This is the server's hot loop.
"""

from collections.abc import Iterable
from functools import partial

from tokenwire.engine._decoding.fast_path import take_each
from tokenwire.engine._decoding.stream import DecodeStream
from tokenwire.engine._replies.stream import ChatStream
from tokenwire.engine._replies.values import ChatDelta

# What one id releases. A str is a plain stream's text or a reply's content. A pair is
# `(REASONING, more reasoning)` or `(a call's index, more arguments)`. Anything else needs a delta.
Release = str | tuple[int, str] | ChatDelta
_Stream = DecodeStream | ChatStream


class Lockstep:
    """A fixed list of streams that each take one id in a step. Ids are packed as 32-bit integers.

    A stream may be listed more than once. An entry that is None takes its id and releases nothing.
    """

    __slots__ = ("_alone", "_streams", "deltas", "ended")

    def __init__(self, streams: Iterable[_Stream | None]) -> None:
        self._streams = tuple(streams)
        # The indexes of the entries that were None, or were finished after taking their id.
        self.ended: list[int] = []
        # The indexes of the streams that released a `ChatDelta`.
        self.deltas: list[int] = []
        self._alone = partial(_step_alone, self._streams, self.ended, self.deltas)

    def step(self, ids: bytes) -> list[Release]:
        """Give each stream its id, and return what each one releases."""
        releases: list[Release] = take_each(self._streams, ids, self._alone, 0)
        return releases

    def step_texts(self, ids: bytes, tag: int) -> bytes:
        """Step plain streams, and return their texts as a repeated protobuf field with this tag.

        Each text follows the tag and its own size, so no Python object is made for a token.
        """
        texts: bytes = take_each(self._streams, ids, self._alone, tag)
        return texts


def _step_alone(
    streams: tuple[_Stream | None, ...], ended: list[int], deltas: list[int], index: int, id: int
) -> Release:
    """Step one stream in Python, because the kernel declined its id."""
    stream = streams[index]
    release = stream.step(id) if stream else ""
    if not stream or stream._finish:
        ended.append(index)
    if type(release) is ChatDelta:
        deltas.append(index)
    return release
