"""What lets a process fork at any moment. A lock that another thread holds then stays held."""

import functools
import logging  # noqa: F401  (A fork must take its lock after ours, so it registers before us.)
import os
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

__all__ = ["IMPORTING", "cached_property", "fork_safe_lock"]


def fork_safe_lock() -> threading.RLock:
    """One that a fork waits for. It lasts as long as the process, and no two may be nested."""
    lock = threading.RLock()
    os.register_at_fork(
        before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release
    )
    return lock


# Round whatever takes a lock that is not ours: an import, or compiling a pattern or a template.
IMPORTING = fork_safe_lock()


class _CachedProperty:
    """Python 3.11's holds a lock for all instances. Two threads may both work the value out."""

    def __init__(self, function: Callable[[Any], Any]) -> None:
        self._function = function
        self.__doc__ = function.__doc__
        self.__isabstractmethod__ = getattr(function, "__isabstractmethod__", False)

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        if instance is None:
            return self
        return instance.__dict__.setdefault(self._function.__name__, self._function(instance))


if TYPE_CHECKING:
    cached_property = functools.cached_property
else:
    cached_property = _CachedProperty
