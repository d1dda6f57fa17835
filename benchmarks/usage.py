"""What a server and its children have used."""

import re
import time
from pathlib import Path

import psutil


def _tree(pid: int) -> list[int]:
    return [pid, *(child.pid for child in psutil.Process(pid).children(recursive=True))]


def cpu_seconds(pid: int) -> float:
    """Return the CPU time of a process and its descendants, with that of threads that ended."""
    # This is the clock that `clock_getcpuclockid` returns on Linux. Python lacks that function.
    return sum(time.clock_gettime(~each << 3 | 2) for each in _tree(pid))


def peak_megabytes(pid: int) -> float:
    statuses = (Path(f"/proc/{each}/status").read_text() for each in _tree(pid))
    return sum(int(re.findall(r"VmHWM:\s*(\d+)", text)[0]) for text in statuses) / 1e3
