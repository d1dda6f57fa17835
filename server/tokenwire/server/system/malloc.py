"""Tuning glibc's memory allocator. With another C library, these functions do nothing."""

import ctypes

_M_ARENA_MAX = -8


def use_one_arena() -> None:
    """Make all threads share one heap. Call this before any thread has started.

    Otherwise each of gRPC's threads keeps free memory of its own.
    """
    _call("mallopt", _M_ARENA_MAX, 1)


def give_back_memory() -> None:
    """Return free memory to the system. By itself, glibc returns only the top of its heap."""
    _call("malloc_trim", 0)


def _call(name: str, *arguments: int) -> None:
    if function := getattr(ctypes.CDLL(None), name, None):
        function(*arguments)
