"""The base of every stream, through which the kernel takes the ids that change only the text.

A stream's Python code defines what it does, and works alone where there is no kernel or no table.
Otherwise it hands the stream over whenever no text is held back. The kernel then takes ids until it
declines one, such as an id that completes a stop string, and the Python code takes the stream back.
engine/kernel/stream.h has the kernel's half.
"""

from array import array
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, Self

from tokenwire.engine import _native
from tokenwire.engine._decoding.detokenizer import Detokenizer
from tokenwire.engine._decoding.stops import StopRules

__all__ = ["FastPath", "attach", "digest_with", "matcher", "take_each"]

_DIGEST_FACTOR = 0x5851F42D4C957F2D


def digest_with(digest: int, id: int) -> int:
    """Return the 64-bit digest of some ids and one more. That of no ids is zero."""
    return (digest * _DIGEST_FACTOR + id) % 2**64


class NoFastPath:
    """Stands in for the kernel's `FastPath` where there is no kernel, and declines every id.

    The docstrings say what the kernel's methods do.
    """

    __slots__ = ("_count", "_digest")
    # How many ids the stream has consumed, and their digest. The kernel adds those that it takes.
    _count: int
    _digest: int
    # In a passage that keeps its text: the characters that have come, and those not held back.
    _added = _taken = 0

    def __new__(cls, *_: Any, **__: Any) -> Self:
        path = super().__new__(cls)
        path._count = path._digest = 0
        return path

    def step(self, ids: Any) -> Any:
        """Return the text that the kernel releases for one id, or else what `_step` does."""
        return self._step(ids)

    def _step(self, ids: Any) -> Any:
        raise NotImplementedError

    def _attach(self, *settings: object) -> None:
        """Set what never changes. Until then, `_hand_over` does nothing. See `attach`."""

    def _hand_over(self, state: object, options: int, *passage: object) -> None:
        """Let the kernel take the next ids, from this state of the decoder.

        The rest is optional: a matcher of markers, a literal's quote and escapes, a label for
        `take_each`, and the number from which `_added` and `_taken` count.
        """

    def _take(self, id: object, /) -> str | None:
        """Return the text that an id releases, or None if the kernel declines it."""
        return None

    def _take_back(self) -> tuple[Any, str, str] | None:
        """Return the decoder's state and the text so far, or None if the kernel has no stream.

        The text is in two parts, of which the second may start a marker or an escape. Unless the
        passage keeps its text, the first is only sure to hold what may start a stop string.
        """
        return None


def attach(
    stream: "FastPath",
    detokenizer: Detokenizer,
    stops: StopRules,
    *,
    skips_special: bool = False,
    declines_special: bool = False,
    declined_ids: Iterable[int] = (),
    is_batched: bool = True,
) -> None:
    """Prepare a stream for the kernel. `take_each` leaves it alone unless it `is_batched`."""
    if detokenizer.table:
        ids = sorted(id for id in (*stops.ids, *declined_ids) if -(2**31) <= id < 2**31)
        stream._attach(
            detokenizer.table,
            matcher(stops.strings),
            not stops.include,
            array("i", ids).tobytes(),
            skips_special,
            declines_special,
            is_batched,
        )


def matcher(strings: tuple[str, ...]) -> object:
    """Return the kernel's automaton for strings that are not empty, or None if there are none."""
    encoded = [string.encode(errors="surrogatepass") for string in strings]
    return _native.kernel.Matcher(*encoded) if encoded else None


def decline_each(
    streams: tuple[NoFastPath | None, ...],
    ids: bytes,
    otherwise: Callable[[int, int], Any],
    tag: int,
    /,
) -> Any:
    """Stand in for the kernel's `take_each`, which gives each stream its 32-bit id in turn.

    `otherwise(index, id)` handles a declined id, and here that is every one. The result is a list
    of the releases, where the text of a passage with a label is `(label, text)`. Given a tag, it is
    bytes instead: each text after the tag and its size.
    """
    releases = list(map(otherwise, range(len(streams)), array("i", ids)))
    return b"".join(_delimited(tag, text.encode()) for text in releases) if tag else releases


def _delimited(tag: int, text: bytes) -> bytes:
    """The size takes seven bits a byte, the lowest first."""
    head, size = [tag], len(text)
    while size >= 0x80:
        head.append(size & 0x7F | 0x80)
        size >>= 7
    return bytes([*head, size]) + text


if TYPE_CHECKING or _native.why_unavailable():
    FastPath = NoFastPath
    take_each = decline_each
else:
    FastPath, take_each = _native.kernel.FastPath, _native.kernel.take_each
