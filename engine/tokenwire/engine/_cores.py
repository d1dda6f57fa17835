"""Finds how many cores this process can keep busy."""

import math
import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

# For each cgroup controller, the files that hold the CPU quota and its period. The empty name is
# cgroup v2's, and "cpu" is v1's.
_QUOTA_FILES = {"": ["cpu.max"], "cpu": ["cpu.cfs_quota_us", "cpu.cfs_period_us"]}


def usable_cores(
    cgroup: Path = Path("/sys/fs/cgroup"), membership: Path = Path("/proc/self/cgroup")
) -> int:
    """Return the number of cores that this process may run on, limited by any CPU quota.

    The quotas of its own cgroup and of every cgroup above that count, and are rounded up.
    """
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    for controller, names in _QUOTA_FILES.items():
        for group in _groups(membership, controller):
            with suppress(OSError, ValueError):  # The cgroup does not exist, or its quota is "max".
                text = " ".join((cgroup / controller / group / name).read_text() for name in names)
                quota, period = map(int, text.split())
                if quota > 0:
                    cores = min(cores, math.ceil(quota / period))
    return cores


def _groups(membership: Path, controller: str) -> Iterator[PurePosixPath]:
    """Yield the root cgroup, this process's cgroup, and the ancestors of that cgroup.

    Inside a container, the root is the container's own cgroup, whatever path the host gives it.
    """
    yield PurePosixPath()
    with suppress(OSError):
        for line in membership.read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if controller in controllers.split(","):
                yield (own := PurePosixPath(path.lstrip("/")))
                yield from own.parents
