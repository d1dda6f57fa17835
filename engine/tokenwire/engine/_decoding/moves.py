"""Moves that are known, and making them. The kernel has a twin of each of these."""

from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, Self

from tokenwire.engine._native import why_unavailable

__all__ = ["Moves", "Place", "digest_with", "move_each"]

_DIGEST_FACTOR = 0x5851F42D4C957F2D


def digest_with(digest: int, id: int) -> int:
    """Return the 64-bit digest of some ids and one more. That of no ids is zero."""
    return (digest * _DIGEST_FACTOR + id) % 2**64


class PythonMoves:
    """By id, what it releases and where it leads."""

    __slots__ = ("_moves",)

    def __init__(self) -> None:
        self._moves: dict[int, tuple[Any, Self]] = {}

    def __len__(self) -> int:
        return len(self._moves)

    def add(self, id: int, release: object, target: Self, /) -> None:
        self._moves.setdefault(id, (release, target))

    def clear(self) -> None:
        self._moves.clear()


class PythonPlace:
    """Where a sequence is, and the count and the digest of the ids that took it there."""

    __slots__ = ("_count", "_digest", "_row")
    _count: int
    _digest: int
    _row: Any

    def __new__(cls, *_: Any, **__: Any) -> Self:
        place = super().__new__(cls)
        place._digest = 0
        return place

    def _move(self, id: int, /) -> Any:
        """Make a known move and return its release, or else do nothing and return None."""
        release, self._row = self._row._moves.get(id) or (None, self._row)
        if release is not None:
            self._count += 1
            self._digest = digest_with(self._digest, id)
        return release

    def _walk(self, ids: Iterable[int], otherwise: Callable[[int], str], /) -> str:
        """The text that the ids release. `otherwise(id)` makes each move that is not known."""
        return "".join(otherwise(id) if (text := self._move(id)) is None else text for id in ids)


def python_move_each(
    places: Mapping[int, PythonPlace],
    keys: list[int],
    ids: memoryview,
    otherwise: Callable[[int], Any],
    tag: int,
    /,
) -> Any:
    """Give `ids[i]` to `places[keys[i]]` in turn. `otherwise(i)` stands in for an unknown move.

    Returns a list of the releases or, given a tag, bytes: each text after the tag and its size.
    """
    releases: list[Any] = []
    for key, id in zip(keys, ids, strict=True):
        release = places[key]._move(id) if key in places else None
        releases.append(otherwise(len(releases)) if release is None else release)
    return b"".join(_delimited(tag, text.encode()) for text in releases) if tag else releases


def _delimited(tag: int, text: bytes) -> bytes:
    """The size takes seven bits a byte, the lowest first."""
    head, size = [tag], len(text)
    while size >= 0x80:
        head.append(size & 0x7F | 0x80)
        size >>= 7
    return bytes([*head, size]) + text


if TYPE_CHECKING or why_unavailable():
    Moves = PythonMoves
    Place = PythonPlace
    move_each = python_move_each
else:
    from tokenwire.engine._native import kernel

    Moves, Place, move_each = kernel.Moves, kernel.Place, kernel.move_each
