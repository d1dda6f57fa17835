"""Runs a job on every record of some files, using every core or a server."""

from collections.abc import Iterator
from functools import partial
from typing import TypeVar

from tokenwire.cli import terminal
from tokenwire.cli.backend import Backend
from tokenwire.cli.datasets.blocks import process_in_order, read_blocks
from tokenwire.cli.datasets.faults import FaultLog, UnreadableError
from tokenwire.cli.datasets.jobs import RecordJob
from tokenwire.engine.unstable import usable_cores

_R = TypeVar("_R")
_BLOCK_BYTES = 1 << 18


class DatasetReader:
    """Runs a job on datasets. It reports each bad record or file, and counts them in `faults`."""

    def __init__(self, backend: Backend, *, shows_progress: bool) -> None:
        self._backend, self._shows_progress = backend, shows_progress
        self.faults = 0

    def results(
        self, names: list[str], job: RecordJob[_R]
    ) -> Iterator[tuple[str, list[tuple[int, _R]]]]:
        """Yield each block in order: its file's name, and each good record's number and result."""
        max_pending = max(2 * usable_cores(), 8)
        with (
            self._backend.workers() as submit,
            terminal.progress_bars(self._shows_progress) as progress,
        ):
            for name in names:
                place = terminal.display_name(name)
                blocks = read_blocks(name, job.fields, _BLOCK_BYTES)
                try:
                    with FaultLog(place, terminal.warn) as log:
                        for unit, found, share in process_in_order(
                            blocks, partial(submit, job), max_pending
                        ):
                            log.add(unit, len(found.results), found.faults)
                            yield name, found.results
                            progress(terminal.printable(place), share or 0, 1 if share else None)
                except UnreadableError as error:
                    terminal.warn(f"{place}: {error}")
                    self.faults += 1
                self.faults += log.bad
