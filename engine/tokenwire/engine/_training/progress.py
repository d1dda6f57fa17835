"""The callback through which training reports its progress."""

from collections.abc import Callable

Progress = Callable[[str, int, int | None], None]
"""A function that takes a phase's name, the work done in it, and the total work or None."""


def silent(phase: str, done: int, total: int | None) -> None:
    """Ignore a progress report. This is the callback if the caller gives none."""
