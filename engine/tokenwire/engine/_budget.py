"""Limits work whose cost cannot be predicted from the input's size, such as a chat template's.

The server runs small tasks on its event loop under a `Budget`. If a task raises `OverBudget`, the
server starts it again in a worker. Costs are rough microseconds. They are counted and never timed,
so whether some work fits does not depend on the machine's load.
"""

from contextvars import ContextVar
from math import inf


class OverBudget(BaseException):
    """Raised when work would exceed its budget.

    Like a cancellation, it is not an Exception, so code that catches a template's errors lets it
    pass.
    """


class Budget:
    """A context manager whose block raises OverBudget instead of spending more than `cost`."""

    __slots__ = ("_token", "left")

    def __init__(self, cost: float) -> None:
        self.left = cost

    def __enter__(self) -> None:
        self._token = _current.set(self)

    def __exit__(self, *_: object) -> None:
        _current.reset(self._token)

    def end(self) -> None:
        """Make the work raise OverBudget when it next spends. Any thread may call this."""
        self.left = -1


_current: ContextVar[Budget | None] = ContextVar("budget", default=None)


def is_budgeted() -> bool:
    """Return whether the current code runs under a budget, even an infinite one."""
    return _current.get() is not None


def is_limited() -> bool:
    """Return whether the current code runs under a finite budget."""
    return (budget := _current.get()) is not None and budget.left < inf


def spend(cost: float) -> None:
    """Charge the current budget, if there is one, and raise OverBudget if that exceeds it.

    Call this before the work, so that work which is too expensive never starts.
    """
    if budget := _current.get():
        if budget.left < inf:  # Subtracting from infinity could overwrite another thread's `end`.
            budget.left -= cost
        if budget.left < 0:
            raise OverBudget
