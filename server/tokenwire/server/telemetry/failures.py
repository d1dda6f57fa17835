"""Logging failed calls, at a limited rate and without the callers' text."""

import logging
import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from time import monotonic

from tokenwire.server.errors import Code
from tokenwire.server.telemetry.traces import Trace

_log = logging.getLogger(__name__)

# Each method and status may log this many lines at once, and after that one line a second.
_BURST = 5
# An error's message holds a caller's text only in quotes, or in what a failing template said.
_CALLERS_TEXT = re.compile(r"""(?s)(?:(?<!\w)b?['"]|(?P<kept>template failed[^:]*: )).*""")
_LONGEST_ID = 128


@dataclass
class _Allowance:
    """The rate limit for one method and status, and how many lines it has held back."""

    # The time at which a full burst is allowed again, if no more lines are logged.
    refilled_at: float = 0.0
    skipped: int = 0


class FailureLog:
    """The log of failed calls. Each line says how many like it were skipped before it."""

    def __init__(self) -> None:
        self._allowances: defaultdict[tuple[str, Code], _Allowance] = defaultdict(_Allowance)

    def log(
        self,
        method: str,
        code: Code,
        tokenizer: str,
        message: str,
        headers: Callable[[str], Iterable[str]],
        trace: Trace | None,
    ) -> None:
        """Log one failure, unless too many with the same method and status were just logged."""
        allowance, now = self._allowances[method, code], monotonic()
        if allowance.refilled_at > now + _BURST - 1:
            allowance.skipped += 1
            return
        parents = (value.split("-")[1:2] for value in headers("traceparent"))
        facts: dict[str, object] = {
            "method": method,
            "tokenizer": tokenizer,
            "status": code.name,
            "cause": cause_of(message),
            "request_id": next(iter(headers("x-request-id")), "")[:_LONGEST_ID],
            "trace_id": trace.id if trace else "".join(next(parents, []))[:_LONGEST_ID],
            "skipped": allowance.skipped,
        }
        allowance.refilled_at, allowance.skipped = max(allowance.refilled_at, now) + 1, 0
        _log.warning("a call failed", extra={name: fact for name, fact in facts.items() if fact})


def cause_of(message: str) -> str:
    """Return an error's message up to where it may start to quote the caller.

    For example, `no tokenizer is named 'x'; there is m` becomes `no tokenizer is named ...`.
    """
    return _CALLERS_TEXT.sub(r"\g<kept>...", message)
