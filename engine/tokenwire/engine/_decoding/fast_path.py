"""Lets the kernel handle a stream's ordinary ids, which only add text.

A stream's Python code defines its behaviour, and does all the work if there is no kernel or the
decoder has no table. Otherwise Python hands the stream to the kernel whenever no text is held back.
The kernel then consumes ids until it declines one, such as an id that completes a stop string.
Python takes the stream back and handles that id.

A "passage" is the text that the kernel reads between one hand-over and the next, under one set of
options. engine/kernel/stream.h is the kernel's side of this module.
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
    """Return the 64-bit digest of a sequence after one more id. An empty sequence's is 0."""
    return (digest * _DIGEST_FACTOR + id) % 2**64


class NoFastPath:
    """Replaces the kernel's `FastPath` base class when there is no kernel, and declines every id.

    The docstrings describe what the kernel's methods do.
    """

    __slots__ = ("_count", "_digest")
    # How many ids the stream has consumed, and their digest. The kernel adds those that it takes.
    _count: int
    _digest: int
    # In a passage with KEEPS_TEXT, these count the characters that have been decoded, and those of
    # them that cannot be the start of a marker or an escape.
    _added = _taken = 0

    def __new__(cls, *_: Any, **__: Any) -> Self:
        path = super().__new__(cls)
        path._count = path._digest = 0
        return path

    def step(self, ids: Any) -> Any:
        """Return the text that the kernel releases for one id, or else the result of `_step`."""
        return self._step(ids)

    def _step(self, ids: Any) -> Any:
        """Handle whatever the kernel has declined. Each kind of stream implements this."""
        raise NotImplementedError

    def _attach(self, *settings: object) -> None:
        """Store the settings that `attach` lists. Until then, `_hand_over` does nothing."""

    def _hand_over(self, state: object, options: int, *passage: object) -> None:
        """Let the kernel consume the next ids, starting from this state of the decoder.

        `options` are flags such as WATCHES_STOPS. The other arguments are optional: a matcher of
        markers, a string literal's quote and escapes, a label for `take_each`, and the number from
        which `_added` and `_taken` count.
        """

    def _take(self, id: object, /) -> str | None:
        """Return the text that an id releases, or None if the kernel declines it."""
        return None

    def _take_back(self) -> tuple[Any, str, str] | None:
        """End the passage, and return the decoder's state and the passage's text in two parts.

        The second part may be the start of a marker or an escape. With KEEPS_TEXT, the first part
        is all the text before that. Otherwise it is only sure to include what may start a stop
        string. The result is None if the kernel does not have the stream.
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
    """Give the kernel a stream's table and stop rules, if the decoder has a table.

    The kernel will decline the stop ids, the `declined_ids` and, with `declines_special`, every
    special token. Unless `is_batched` is true, `take_each` passes all the stream's ids to Python.
    """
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
    """Return the kernel's automaton for some non-empty strings, or None if there are none."""
    encoded = [string.encode(errors="surrogatepass") for string in strings]
    return _native.kernel.Matcher(*encoded) if encoded else None


def decline_each(
    streams: tuple[NoFastPath | None, ...],
    ids: bytes,
    otherwise: Callable[[int, int], Any],
    tag: int,
    /,
) -> Any:
    """Replace the kernel's `take_each`, which gives each stream its 32-bit id from `ids`.

    `otherwise(index, id)` handles an id that the kernel declines, and here that is every id. If
    `tag` is 0, the result is a list of what each stream released, in which the text of a passage
    with a label is `(label, text)`. Otherwise it is the texts as a repeated protobuf field with
    that tag, already serialized.
    """
    releases = list(map(otherwise, range(len(streams)), array("i", ids)))
    return b"".join(_delimited(tag, text.encode()) for text in releases) if tag else releases


def _delimited(tag: int, text: bytes) -> bytes:
    """Return a protobuf field: the tag, the text's size as a varint, and the text."""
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
