"""What a server and its children have used."""

import re
from pathlib import Path

import psutil


def _read_all(pid: int, name: str) -> list[str]:
    """A file of /proc for each process of a server."""
    pids = [pid, *(child.pid for child in psutil.Process(pid).children(recursive=True))]
    return [path.read_text() for each in pids for path in Path(f"/proc/{each}").glob(name)]


def cpu_seconds(pid: int) -> float:
    return sum(int(text.split()[0]) for text in _read_all(pid, "task/*/schedstat")) / 1e9


def peak_megabytes(pid: int) -> float:
    return (
        sum(int(re.findall(r"VmHWM:\s*(\d+)", text)[0]) for text in _read_all(pid, "status")) / 1e3
    )
