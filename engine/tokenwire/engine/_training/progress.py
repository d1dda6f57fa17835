"""How training tells its caller where it is."""

from collections.abc import Callable

Progress = Callable[[str, int, int | None], None]
"""Called with the name of a phase, the work done in it, and its total if that is known."""


def silent(phase: str, done: int, total: int | None) -> None:
    """The progress of a caller who asked for none."""
