"""The supervisor, which runs the serving processes of `--processes` and answers no call itself.

It replaces a process that dies or freezes, passes reloads on, and adds up the processes' metrics.
"""

import asyncio
import contextlib
import logging
from collections import defaultdict
from collections.abc import AsyncIterator
from dataclasses import dataclass, field
from typing import assert_never

from tokenwire.engine import Tokenizer
from tokenwire.server.cluster import messages
from tokenwire.server.cluster.member import serve
from tokenwire.server.core.pickling import pack
from tokenwire.server.errors import StartError
from tokenwire.server.loading import TokenizerSet
from tokenwire.server.settings import Settings
from tokenwire.server.sources import Options
from tokenwire.server.system.children import Child, spawned
from tokenwire.server.system.links import LinkClosedError
from tokenwire.server.system.malloc import give_back_memory
from tokenwire.server.system.periodic import keep_doing
from tokenwire.server.system.secrets import Secrets
from tokenwire.server.telemetry.metrics import Reading, add

_log = logging.getLogger(__name__)

_RESPAWN_DELAY = 1.0
# If a process takes more seconds than this to report its metrics, its previous reading is used.
_READING_TIMEOUT = 2.0
# The seconds that a process has to exit after its drain's time is up, before it is killed.
_EXIT_TIMEOUT = 5.0
# A process is frozen if it has not answered this many pings.
_PING_INTERVAL, _FROZEN_PINGS = 1.0, 8


@dataclass(eq=False)
class _Member:
    """The supervisor's record of one serving process that is ready."""

    child: Child
    # The tokenizers that it was last told to serve.
    keys: dict[str, str]
    options: dict[str, Options]
    reading: Reading = field(default_factory=lambda: defaultdict(float))
    # Set when the reading that was asked for has arrived.
    fresh: asyncio.Event = field(default_factory=asyncio.Event)
    # Set except while the member is adopting a tokenizer set.
    settled: asyncio.Event = field(default_factory=asyncio.Event)
    unanswered_pings: int = 0


class Supervisor:
    """Several serving processes, behind the same methods that one `ServingProcess` has.

    It empties the `tokenizers` dictionary to free them, and keeps only their pickles.
    """

    def __init__(
        self,
        settings: Settings,
        secrets: Secrets,
        tokenizers: dict[str, Tokenizer],
        options: dict[str, Options],
    ) -> None:
        self._settings, self._secrets = settings, secrets
        keys = {name: tokenizer.fingerprint for name, tokenizer in tokenizers.items()}
        pickles = {each.fingerprint: pack(each) for each in tokenizers.values()}
        self._tokenizer_set = TokenizerSet(keys, pickles, options)
        tokenizers.clear()
        give_back_memory()
        self._members: set[_Member] = set()
        # The last counts of processes that have died, which are kept so that no counter goes down.
        self._of_dead_members: Reading = defaultdict(float)
        self._stopping = False

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Start the serving processes, keep them running during the block, and drain them after."""
        settings = self._settings
        starts = [asyncio.get_running_loop().create_future() for _ in range(settings.processes)]
        keepers = [asyncio.create_task(self._keep_member(start)) for start in starts]
        try:
            await asyncio.gather(*starts)
            async with keep_doing(self._ping, _PING_INTERVAL):
                yield
        finally:
            self._stopping = True
            for member in self._members:
                member.child.link.send(messages.Stop())
            patience = settings.drain_delay + settings.drain_timeout + _EXIT_TIMEOUT
            await asyncio.wait(keepers, timeout=patience)
            for keeper in keepers:
                keeper.cancel()
            await asyncio.wait(keepers)

    async def adopt(self, tokenizer_set: TokenizerSet) -> None:
        """Have every serving process serve these tokenizers, and wait until each does or dies."""
        known = self._tokenizer_set.pickles | tokenizer_set.pickles
        self._tokenizer_set = tokenizer_set._replace(
            pickles={key: known[key] for key in tokenizer_set.keys.values()}
        )
        await asyncio.gather(*map(self._update_member, self._members))

    async def read_metrics(self) -> Reading:
        """Return the sum of the metrics of all serving processes, past and present."""
        members = list(self._members)
        for member in members:
            member.fresh.clear()
            member.child.link.send(messages.ReadMetrics())
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_READING_TIMEOUT):
                for member in members:
                    await member.fresh.wait()
        total = self._of_dead_members.copy()
        for member in self._members:
            add(total, member.reading)
        return total

    async def _ping(self) -> None:
        """Ping every member, and kill any that has left too many pings unanswered."""
        for member in self._members:
            member.unanswered_pings += 1
            if member.unanswered_pings > _FROZEN_PINGS:
                _log.warning("killing a serving process that is frozen")
                member.child.kill()
            else:
                member.child.link.send(messages.Ping())

    async def _update_member(self, member: _Member) -> None:
        """Wait for a member's earlier reload, send it the current tokenizers, and wait again."""
        await member.settled.wait()
        self._send_tokenizer_set(member)
        await member.settled.wait()

    def _send_tokenizer_set(self, member: _Member) -> None:
        """Order a member to adopt the current tokenizers, unless it already has that order."""
        keys, pickles, options = self._tokenizer_set
        is_up_to_date = [*member.keys.items()] == [*keys.items()] and member.options == options
        if member in self._members and not is_up_to_date:
            new = {key: pickles[key] for key in pickles.keys() - member.keys.values()}
            member.child.link.send(messages.Adopt(TokenizerSet(keys, new, options)))
            member.keys, member.options = keys, options
            member.settled.clear()

    async def _keep_member(self, start: "asyncio.Future[None]") -> None:
        """Keep one serving process running, and tell `start` whether the first one started."""
        while not self._stopping:
            child = None
            try:
                async with spawned(serve) as child:
                    member = _Member(child, self._tokenizer_set.keys, self._tokenizer_set.options)
                    child.link.send(
                        messages.StartMember(self._settings, self._secrets, self._tokenizer_set)
                    )
                    await _wait_until_ready(child)
                    if not start.done():
                        start.set_result(None)
                    await self._listen(member)
            except Exception as error:
                if not start.done():
                    start.set_exception(StartError(str(error) or "a serving process did not start"))
                    return
                if not self._stopping:
                    facts = (child and child.fate) or {}
                    facts |= {} if isinstance(error, LinkClosedError) else {"error": repr(error)}
                    is_bug = not isinstance(error, StartError | LinkClosedError | OSError)
                    _log.warning("replacing a serving process", extra=facts, exc_info=is_bug)
                    await asyncio.sleep(_RESPAWN_DELAY)

    async def _listen(self, member: _Member) -> None:
        """Handle a member's reports until it ends, which always raises an error."""
        self._members.add(member)
        member.settled.set()
        self._send_tokenizer_set(member)  # A reload may have come while the member was starting.
        if self._stopping:
            member.child.link.send(messages.Stop())
        try:
            while True:
                report: messages.Report = (await member.child.link.receive())[0]
                member.unanswered_pings = 0
                match report:
                    case messages.Adopted():
                        member.settled.set()
                    case messages.MetricsRead(reading):
                        member.reading = reading
                        member.fresh.set()
                    case messages.Pong():
                        pass
                    case messages.MemberFailed(error):
                        raise error
                    case _:
                        assert_never(report)
        finally:
            self._members.remove(member)
            add(self._of_dead_members, member.reading, gauges=False)
            member.fresh.set()
            member.settled.set()


async def _wait_until_ready(child: Child) -> None:
    """Wait until a new member serves, or raise the error that kept it from starting."""
    greeting: messages.Greeting = (await child.link.receive())[0]
    match greeting:
        case messages.Ready():
            return
        case messages.MemberFailed(error):
            raise error
        case _:
            assert_never(greeting)
