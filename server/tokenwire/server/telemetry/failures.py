"""A line in the log for a failed call, unless such lines are coming too fast."""

import logging
import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from time import monotonic

from tokenwire.server.errors import Code
from tokenwire.server.telemetry.traces import Trace

_log = logging.getLogger(__name__)

# For each method and status: this many lines at once, and then one a second.
_BURST = 5
# A message has a caller's text only in quotes, or in what a template said as it failed.
_CALLERS_TEXT = re.compile(r"""(?s)(?:(?<!\w)b?['"]|(?P<kept>template failed[^:]*: )).*""")
_LONGEST_ID = 128


@dataclass
class _Allowance:
    # When it would be whole again, if no more lines came.
    whole_at: float = 0.0
    skipped: int = 0


class Failures:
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
        allowance, now = self._allowances[method, code], monotonic()
        if allowance.whole_at > now + _BURST - 1:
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
        allowance.whole_at, allowance.skipped = max(allowance.whole_at, now) + 1, 0
        _log.warning("a call failed", extra={name: fact for name, fact in facts.items() if fact})


def cause_of(message: str) -> str:
    return _CALLERS_TEXT.sub(r"\g<kept>...", message)
