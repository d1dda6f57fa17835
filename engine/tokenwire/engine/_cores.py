"""How many cores this process can keep busy."""

import math
import os
import sys
from contextlib import suppress
from pathlib import Path

# Where cgroup v2, and then v1, keep a quota and its period.
_QUOTA_FILES = ["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]


def usable_cores(cgroup: Path = Path("/sys/fs/cgroup")) -> int:
    """Those it may run on, or fewer under a container's CPU quota."""
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    for names in _QUOTA_FILES:
        with suppress(OSError, ValueError):  # no such cgroup, or a quota of "max"
            text = " ".join((cgroup / name).read_text() for name in names)
            quota, period = map(int, text.split())
            if quota > 0:
                return min(cores, math.ceil(quota / period))
    return cores
