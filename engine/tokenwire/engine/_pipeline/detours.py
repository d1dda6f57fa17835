"""A detour is a span that the kernel hands back to Python, which is hundreds of times slower.

No size tells which texts have any, so a caller that must be quick watches for them.
"""

from collections.abc import Callable
from contextvars import ContextVar

_watcher: ContextVar[Callable[[int], None] | None] = ContextVar("watcher", default=None)


class WatchingDetours:
    """In its block, `tell` gets the size in bytes of each detour to come, and may raise to end it.

    It is a class, and not a generator, because it surrounds even the shortest prompt.
    """

    __slots__ = ("_tell", "_token")

    def __init__(self, tell: Callable[[int], None]) -> None:
        self._tell = tell

    def __enter__(self) -> None:
        self._token = _watcher.set(self._tell)

    def __exit__(self, *_: object) -> None:
        _watcher.reset(self._token)


def announce(size: int) -> None:
    if tell := _watcher.get():
        tell(size)
