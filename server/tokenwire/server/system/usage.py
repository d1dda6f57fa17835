"""What processes have used, by Linux's /proc. Elsewhere there is nothing to read."""

import contextlib
import os
import re
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple


class Usage(NamedTuple):
    # A page that several processes share counts once in all.
    memory_bytes: int
    # With that of children that have ended.
    cpu_seconds: float


def cpu_ticks(pid: int) -> int | None:
    fields = _status(pid)
    return int(fields[11]) + int(fields[12]) if fields else None


def usage_of_tree(root: int) -> Usage:
    """Of a process and all its descendants. It takes milliseconds for each."""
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
    """The fields of `stat` after the name, as proc(5) lists them from its third on."""
    return _read(pid, "stat").rpartition(")")[2].split()


def _read(pid: int, name: str) -> str:
    with contextlib.suppress(OSError):
        return Path(f"/proc/{pid}/{name}").read_text("latin-1")
    return ""
