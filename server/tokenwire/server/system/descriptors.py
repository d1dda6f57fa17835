"""The limit on open file descriptors, which every connection counts against."""

import contextlib
import resource

from tokenwire.server.settings import Settings

# The limit is raised no further than this. A forked child closes every possible descriptor, and old
# C libraries do that one at a time.
_ENOUGH = 2**17
# The descriptors kept for the ports themselves, event loops, child processes and a reload's files.
_RESERVED = 64


def raise_descriptor_limit() -> None:
    """Raise the soft limit on open files, often only 1,024, toward the hard limit."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _ENOUGH if hard == resource.RLIM_INFINITY else min(hard, _ENOUGH)
    if 0 <= soft < wanted:
        with contextlib.suppress(ValueError, OSError):  # macOS allows less than it reports.
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


def connection_limit(settings: Settings, *, has_upstream: bool) -> int:
    """Return how many connections each port may have, and how many may go to upstreams.

    Within these limits, the server always has enough descriptors left to replace a worker.
    """
    soft, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    shares = 1 + bool(settings.http_listen) + has_upstream
    return max(soft - _RESERVED - settings.pool_size, soft // 2) // shares
