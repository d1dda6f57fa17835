"""How many cores this process can keep busy."""

import math
import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

# By controller, the files of a quota and its period: cgroup v2's, and then v1's.
_QUOTA_FILES = {"": ["cpu.max"], "cpu": ["cpu.cfs_quota_us", "cpu.cfs_period_us"]}


def usable_cores(
    cgroup: Path = Path("/sys/fs/cgroup"), membership: Path = Path("/proc/self/cgroup")
) -> int:
    """Those it may run on, or fewer under a CPU quota of its cgroup or of one above that."""
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    for controller, names in _QUOTA_FILES.items():
        for group in _groups(membership, controller):
            with suppress(OSError, ValueError):  # no such cgroup, or a quota of "max"
                text = " ".join((cgroup / controller / group / name).read_text() for name in names)
                quota, period = map(int, text.split())
                if quota > 0:
                    cores = min(cores, math.ceil(quota / period))
    return cores


def _groups(membership: Path, controller: str) -> Iterator[PurePosixPath]:
    """The root too, which is a container's own group whatever its host calls that."""
    yield PurePosixPath()
    with suppress(OSError):
        for line in membership.read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if controller in controllers.split(","):
                yield (own := PurePosixPath(path.lstrip("/")))
                yield from own.parents
