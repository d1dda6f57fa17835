"""Running a job on every record of some files, on every core or on a server."""

from collections.abc import Iterator
from functools import partial
from typing import TypeVar

from tokenwire.cli import terminal
from tokenwire.cli.backend import Backend
from tokenwire.cli.datasets.blocks import read_blocks, worked_on
from tokenwire.cli.datasets.faults import FaultLog, UnreadableError
from tokenwire.cli.datasets.jobs import Job
from tokenwire.engine.unstable import usable_cores

_R = TypeVar("_R")
_BLOCK_BYTES = 1 << 18


class Reader:
    """Reports each bad record or file as it goes, and counts them in `faults`."""

    def __init__(self, backend: Backend, *, shows_progress: bool) -> None:
        self._backend, self._shows_progress = backend, shows_progress
        self.faults = 0

    def results(self, names: list[str], job: Job[_R]) -> Iterator[tuple[str, list[tuple[int, _R]]]]:
        """Yield each block in order: its file's name, and each good record's number and result."""
        most = max(2 * usable_cores(), 8)
        with self._backend.workers() as submit, terminal.bars(self._shows_progress) as progress:
            for name in names:
                place = terminal.place_of(name)
                blocks = read_blocks(name, job.fields, _BLOCK_BYTES)
                try:
                    with FaultLog(place, terminal.warn) as log:
                        for unit, found, share in worked_on(blocks, partial(submit, job), most):
                            log.add(unit, len(found.results), found.faults)
                            yield name, found.results
                            progress(terminal.printable(place), share or 0, 1 if share else None)
                except UnreadableError as error:
                    terminal.warn(f"{place}: {error}")
                    self.faults += 1
                self.faults += log.bad
