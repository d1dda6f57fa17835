"""Just enough of protobuf's wire format to handle big messages without an object per element.

It relies on two facts. A packed fixed-width field is a little-endian array, so ids are copied as
they are. And serialized messages can be concatenated, so a batch can be split between any two
items, and the responses to its parts can be joined.
"""

import asyncio
from array import array
from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from typing import Any, TypeVar

from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.message import DecodeError, Message

from tokenwire.server.core.costs import Rate
from tokenwire.server.core.tasks import Bytes
from tokenwire.server.errors import Code, StatusError, over_limit
from tokenwire.v1.tokenizer_pb2 import DESCRIPTOR, GetTokenizerRequest

SERVICE = DESCRIPTOR.services_by_name["TokenizerService"].full_name

_M = TypeVar("_M", bound=Message)

_VARINT, _FIXED64, _DELIMITED, _GROUP_START, _GROUP_END, _FIXED32 = range(6)
# Our messages have no groups, so everything inside a group is skipped.
_DEPTHS = {_GROUP_START: 1, _GROUP_END: -1}

# Every request has its tokenizer in field 1 and its fingerprint in field 15. A request with items
# has them in field 2, and its options in fields 3 and 4.
_HEAD_FIELDS = (1, 3, 4, 15)
_ITEM_TAG = 2 << 3 | _DELIMITED
_TEXT_TAGS = 1 << 3 | _DELIMITED, 3 << 3 | _DELIMITED  # An Input's `text` and `pair`.
_LONGEST_HEAD = 4096
_FIELDS_PER_TURN = 1024
_VARINT_TYPES = (FieldDescriptor.TYPE_UINT32, FieldDescriptor.TYPE_UINT64)
_VARINT_BYTES_AT_ONCE = 1024
_CONTINUING = bytes(range(128, 256))


def parse(kind: type[_M], data: Bytes) -> _M:
    """Parse a serialized message of that class, or raise INVALID_ARGUMENT."""
    try:
        return kind.FromString(data)  # type: ignore[arg-type]  # it takes any buffer
    except DecodeError:
        raise _malformed() from None


def _malformed() -> StatusError:
    return StatusError(Code.INVALID_ARGUMENT, "the request is not a well-formed message")


@lru_cache(maxsize=4096)
def header(field: int, size: int) -> bytes:
    r"""Return the tag and length that precede `size` bytes of a string, packed array or message.

    For example, `header(1, 3)` is `b"\n\x03"`. The field's number must be from 1 to 15.
    """
    result = [field << 3 | _DELIMITED]
    while size > 127:
        result.append(size & 127 | 128)
        size >>= 7
    result.append(size)
    return bytes(result)


def packed(field: int, values: "array[int]") -> bytes:
    """Serialize an array as a packed field of fixed-width 32-bit integers."""
    return header(field, 4 * len(values)) + values


@dataclass(slots=True)
class RequestOutline:
    """A request whose items have been found but not parsed."""

    raw: bytes
    # The fields that apply to every item. They form a serialized request that has no items.
    head: bytes
    # Where each item starts in `raw`.
    starts: list[int]

    def split(self, count: int, rate: Rate) -> list[tuple[Bytes, int]]:
        """Split the request into at most `count` parts of about equal cost, without copying it.

        Each part is itself a serialized request, and comes with the index of its first item.
        """
        starts = self.starts
        if count < 2:
            return [(self.raw, 0)]
        indexes, total = range(len(starts)), rate.of(len(self.raw), len(starts))
        ideal = (total * part / count for part in range(1, count))
        found = {bisect_left(indexes, cost, key=lambda n: rate.of(starts[n], n)) for cost in ideal}
        firsts = sorted(found - {0, len(starts)})
        edges = pairwise([0, *(starts[first] for first in firsts), len(self.raw)])
        raw = memoryview(self.raw)
        return [(raw[a:b], first) for (a, b), first in zip(edges, [0, *firsts], strict=True)]

    def has_words(self) -> bool:
        """Return whether any input is more than one or two texts, and so may be a list of words."""
        raw = self.raw
        for start in self.starts:
            at, stop = _content(raw, start), _field(raw, start)[1]
            for text_tag in _TEXT_TAGS:
                if at < stop and raw[at] == text_tag:
                    at = _field(raw, at)[1]
            if at != stop:
                return True
        return False


def choice_in(raw: bytes) -> tuple[str, str]:
    """Return the tokenizer's name and the fingerprint in any request, ignoring its other fields."""
    request = parse(GetTokenizerRequest, raw)
    return request.tokenizer, request.fingerprint


async def outline(raw: bytes, max_items: int) -> RequestOutline:
    """Find a request's head and its items, letting other calls run meanwhile.

    protobuf's parser would block the event loop for all of a large request, and would allocate
    millions of items before anything could count them.
    """
    head = b""
    starts = []
    at = fields = depth = 0
    while at < len(raw):
        tag, end = _field(raw, at)
        if tag & 7 in _DEPTHS:
            depth += _DEPTHS[tag & 7]
        elif not depth and tag == _ITEM_TAG:
            starts.append(at)
            if len(starts) > max_items:
                what = "the request has too many items"
                raise over_limit(what, max_items, "--max-batch-inputs", "split it")
        elif not depth and tag >> 3 in _HEAD_FIELDS:
            if len(head) + end - at > _LONGEST_HEAD:
                message = f"tokenizer and options take over {_LONGEST_HEAD} bytes together"
                raise StatusError(Code.INVALID_ARGUMENT, message)
            head += raw[at:end]
        at = end
        fields += 1
        if not fields % _FIELDS_PER_TURN:
            await asyncio.sleep(0)
    return RequestOutline(raw, head, starts)


async def has_more_values(raw: bytes, descriptor: Any, most: int) -> bool:
    """Return whether a message holds more than `most` values, letting other calls run meanwhile.

    A value that takes a byte or two on the wire takes dozens once it is parsed. Packed ids are not
    counted, because parsing them is one copy.
    """
    for turn, values in enumerate(_values(raw, 0, len(raw), descriptor), 1):
        most -= values
        if most < 0:
            return True
        if not turn % _FIELDS_PER_TURN:
            await asyncio.sleep(0)
    return False


def _values(raw: bytes, at: int, stop: int, descriptor: Any) -> Iterator[int]:
    """Yield counts that add up to the number of values in the message `raw[at:stop]`."""
    fields, depth = descriptor.fields_by_number, 0
    while at < stop:
        tag, end = _field(raw, at)
        if end > stop:
            raise _malformed()
        yield 1
        depth += _DEPTHS.get(tag & 7, 0)
        if not depth and tag & 7 == _DELIMITED and (field := fields.get(tag >> 3)):
            if field.message_type:
                yield from _values(raw, _content(raw, at), end, field.message_type)
            elif field.type in _VARINT_TYPES:
                for edge in range(_content(raw, at), end, _VARINT_BYTES_AT_ONCE):
                    some = raw[edge : min(edge + _VARINT_BYTES_AT_ONCE, end)]
                    yield len(some.translate(None, _CONTINUING))
        at = end


def _content(raw: bytes, at: int) -> int:
    """Return where the content of the delimited field at `at` starts, after its tag and length."""
    return _varint(raw, _varint(raw, at)[1])[1]


def _field(raw: bytes, at: int) -> tuple[int, int]:
    """Return the tag of the field that starts at `at`, and the position where the field ends."""
    # Nearly every field is delimited, with a tag of one byte and a size of one or two.
    if at + 2 < len(raw) and (tag := raw[at]) & 0x87 == _DELIMITED:
        low, high = raw[at + 1], raw[at + 2]
        end = at + 2 + low if low < 128 else at + 3 + (low & 127 | high << 7)
        if (low < 128 or high < 128) and end <= len(raw):
            return tag, end
    tag, at = _varint(raw, at)
    kind = tag & 7
    if kind == _DELIMITED:
        size, at = _varint(raw, at)
        at += size
    elif kind == _VARINT:
        _, at = _varint(raw, at)
    elif kind in (_FIXED32, _FIXED64):
        at += 4 if kind == _FIXED32 else 8
    elif kind not in _DEPTHS:
        raise _malformed()
    if at > len(raw):
        raise _malformed()
    return tag, at


def _varint(raw: bytes, at: int) -> tuple[int, int]:
    """Return the value of the varint that starts at `at`, and the position where it ends."""
    value = shift = 0
    for byte in raw[at : at + 10]:
        at += 1
        value |= (byte & 127) << shift
        if byte < 128:
            return value, at
        shift += 7
    raise _malformed()
