"""The messages between the supervisor and one of its serving processes, which is a *member*.

The supervisor first sends `StartMember`, and the member answers with a `Greeting`. After `Ready`,
the supervisor sends `Order`s and the member sends `Report`s.
"""

from dataclasses import dataclass

from tokenwire.server.errors import StartError
from tokenwire.server.loading import TokenizerSet
from tokenwire.server.settings import Settings
from tokenwire.server.system.secrets import Secrets
from tokenwire.server.telemetry.metrics import Reading


@dataclass(frozen=True)
class StartMember:
    """Everything that a member needs in order to serve, so that it reads none of the files."""

    settings: Settings
    secrets: Secrets
    tokenizer_set: TokenizerSet


@dataclass(frozen=True)
class Ready:
    """The member's workers have started and its ports are open."""


@dataclass(frozen=True)
class MemberFailed:
    """The member could not start, or could not reopen a port, and is exiting."""

    error: StartError


@dataclass(frozen=True)
class Adopt:
    """The order to serve these tokenizers from now on. The answer is `Adopted`."""

    tokenizer_set: TokenizerSet


@dataclass(frozen=True)
class Adopted:
    """The member serves the tokenizers of the last `Adopt`."""


@dataclass(frozen=True)
class ReadMetrics:
    """The order to report the metrics. The answer is `MetricsRead`."""


@dataclass(frozen=True)
class MetricsRead:
    """The current values of the member's metrics."""

    reading: Reading


@dataclass(frozen=True)
class Ping:
    """The order to show that the member's event loop is running. The answer is `Pong`."""


@dataclass(frozen=True)
class Pong:
    """The member's event loop is running."""


@dataclass(frozen=True)
class Stop:
    """The order to drain and exit. It has no answer."""


Greeting = Ready | MemberFailed
Order = Adopt | ReadMetrics | Ping | Stop
Report = Adopted | MetricsRead | Pong | MemberFailed
