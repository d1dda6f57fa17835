"""How many cores this process can keep busy."""

import math
import os
import sys
from contextlib import suppress
from pathlib import Path


def usable_cores() -> int:
    """Those it may run on, or fewer under a container's CPU quota."""
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    with suppress(OSError, ValueError):  # no cgroup, or a quota of "max"
        quota, period = map(int, Path("/sys/fs/cgroup/cpu.max").read_text().split())
        return min(cores, math.ceil(quota / period))
    return cores
