"""Requests to glibc's allocator. With any other, they do nothing."""

import ctypes

_M_ARENA_MAX = -8


def use_one_arena() -> None:
    """Or each of gRPC's threads keeps free memory of its own. Call it before any has started."""
    _call("mallopt", _M_ARENA_MAX, 1)


def give_back_memory() -> None:
    """By itself it returns only what is free at the top of its heap."""
    _call("malloc_trim", 0)


def _call(name: str, *arguments: int) -> None:
    if function := getattr(ctypes.CDLL(None), name, None):
        function(*arguments)
