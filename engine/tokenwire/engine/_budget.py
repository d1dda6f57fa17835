"""A limit on work whose cost no size foretells: fallbacks out of the kernel, and chat templates.

Costs are rough microseconds, counted and never timed, so the same work gets the same verdict.
"""

from contextvars import ContextVar
from math import inf


class OverBudget(BaseException):
    """Not an Exception: like a cancellation, it must pass all that catches a template's errors."""


class Budget:
    """Work in its `with` block raises OverBudget rather than cost more than `cost` in all."""

    __slots__ = ("_token", "left")

    def __init__(self, cost: float) -> None:
        self.left = cost

    def __enter__(self) -> None:
        self._token = _current.set(self)

    def __exit__(self, *_: object) -> None:
        _current.reset(self._token)

    def end(self) -> None:
        """From any thread: its work stops when it next spends."""
        self.left = -1


_current: ContextVar[Budget | None] = ContextVar("budget", default=None)


def is_budgeted() -> bool:
    return _current.get() is not None


def is_limited() -> bool:
    return (budget := _current.get()) is not None and budget.left < inf


def spend(cost: float) -> None:
    """Call it before the work."""
    if budget := _current.get():
        if budget.left < inf:  # or this could undo an `end`
            budget.left -= cost
        if budget.left < 0:
            raise OverBudget
