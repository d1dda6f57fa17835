"""The messages between a serving process and its fork server.

The serving process first sends `Start`, which has no answer. It then sends one `Order` at a time,
and waits for its `Answer`.
"""

from collections.abc import Callable
from dataclasses import dataclass

from tokenwire.engine import Tokenizer
from tokenwire.server.core.catalog import Entry
from tokenwire.server.settings import Settings
from tokenwire.server.system.children import Fate

# A function that warms a tokenizer up and returns its entry. It is pickled by name.
Prepare = Callable[[Settings, Tokenizer], Entry]


@dataclass(frozen=True)
class Start:
    """What the fork server needs in order to log and to build entries."""

    settings: Settings
    prepare: Prepare


@dataclass(frozen=True)
class Ping:
    """The order to answer `Done`, which shows that the fork server has started."""


@dataclass(frozen=True)
class AddEntry:
    """The order to build an entry from the pickled tokenizer that comes with this message."""

    key: str


@dataclass(frozen=True)
class DropEntry:
    """The order to free an entry."""

    key: str


@dataclass(frozen=True)
class ForkWorker:
    """The order to fork a worker. The worker's end of a socket follows this message."""


@dataclass(frozen=True)
class FinishWorker:
    """The order to kill a worker if it is still alive, and to wait for it."""

    pid: int


@dataclass(frozen=True)
class Done:
    """The answer to `Ping`, `AddEntry` and `DropEntry`."""


@dataclass(frozen=True)
class Forked:
    """The answer to `ForkWorker` if the worker was forked."""

    pid: int


@dataclass(frozen=True)
class ForkFailed:
    """The answer to `ForkWorker` if the operating system refused."""

    error: OSError


@dataclass(frozen=True)
class WorkerFinished:
    """The answer to `FinishWorker`, which says how the worker ended."""

    fate: Fate


Order = Ping | AddEntry | DropEntry | ForkWorker | FinishWorker
Answer = Done | Forked | ForkFailed | WorkerFinished
