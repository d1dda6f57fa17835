"""Makes it safe for the process to fork at any moment.

If another thread holds a lock during a fork, that lock stays held for ever in the child. So the
engine uses only locks that a fork waits for, and a `cached_property` that takes no lock.
"""

import functools
import logging  # noqa: F401  (Imported first, so that a fork takes its lock after ours.)
import os
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

__all__ = ["IMPORTING", "cached_property", "fork_safe_lock"]


def fork_safe_lock() -> threading.RLock:
    """Return a lock that a fork waits for, so that the child never finds it held.

    The lock lasts as long as the process. No thread may hold two such locks at once, because the
    fork could take them in the other order and deadlock.
    """
    lock = threading.RLock()
    os.register_at_fork(
        before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release
    )
    return lock


# Hold this around anything that takes another library's lock: an import, or compiling a pattern or
# a template.
IMPORTING = fork_safe_lock()


class _CachedProperty:
    """A `functools.cached_property` without the lock that Python 3.11's shares between instances.

    Two threads may both compute the value, and both then get the one that was stored first.
    """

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
