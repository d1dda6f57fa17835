"""Settings for glibc's allocator. Other allocators ignore them."""

import ctypes

_M_ARENA_MAX = -8

# For a child. Huge pages, which spare a huge text most of its page faults, can only be asked for
# before a process starts.
CHILD_ENVIRONMENT = {"GLIBC_TUNABLES": "glibc.malloc.hugetlb=1:glibc.malloc.arena_max=1"}


def use_one_arena() -> None:
    """Or each of gRPC's threads keeps free memory of its own. Call it before any has started."""
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(_M_ARENA_MAX, 1)
