"""Reading processes' memory and CPU time from Linux's /proc. Other systems report nothing."""

import contextlib
import os
import re
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple


class Usage(NamedTuple):
    """The memory and the CPU time of a group of processes."""

    # A page that several of the processes share is counted once.
    memory_bytes: int
    # This includes the time of children that have ended.
    cpu_seconds: float


def cpu_ticks(pid: int) -> int | None:
    """Return the CPU time that a process has used, in clock ticks, or None if it is unknown."""
    fields = _status(pid)
    return int(fields[11]) + int(fields[12]) if fields else None


def usage_of_tree(root: int) -> Usage:
    """Return the usage of a process and its descendants. It takes milliseconds per process."""
    statuses = {
        pid: _status(pid) for pid in (int(each.name) for each in Path("/proc").glob("[0-9]*"))
    }
    children = defaultdict(list)
    for pid, fields in statuses.items():
        if fields:
            children[int(fields[1])].append(pid)
    tree = [root] if statuses.get(root) else []
    for pid in tree:
        tree += children[pid]
    ticks = sum(int(field) for pid in tree for field in statuses[pid][11:15])
    kibibytes = re.findall(
        r"^Pss: +(\d+)", "".join(_read(pid, "smaps_rollup") for pid in tree), re.M
    )
    return Usage(1024 * sum(map(int, kibibytes)), ticks / os.sysconf("SC_CLK_TCK"))


def _status(pid: int) -> list[str]:
    """Return the fields of /proc/PID/stat after the name, so index 0 is field 3 of proc(5)."""
    return _read(pid, "stat").rpartition(")")[2].split()


def _read(pid: int, name: str) -> str:
    with contextlib.suppress(OSError):
        return Path(f"/proc/{pid}/{name}").read_text("latin-1")
    return ""
