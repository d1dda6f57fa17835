"""A bidirectional call inside the gate, which may end it while it waits for its caller."""

from collections.abc import Callable

from tokenwire.server.core.call import Call
from tokenwire.server.errors import check_reply_size


class Duplex:
    def __init__(self, call: Call) -> None:
        self.call, self._gate, self._caller = call, call.gate, call.caller
        self._max_reply_bytes = call.gate.settings.max_reply_bytes

    async def read(self, at_once: Callable[[bytes], bytes | None] | None = None) -> bytes | None:
        """The next request, or None once the caller has half-closed.

        Requests to which `at_once` has a reply are answered here instead. A token's work is so
        small that each call and coroutine round it would show.
        """
        gate, caller = self._gate, self._caller
        with gate.waiting() as wait:
            while True:
                gate.refuse_if_draining()
                raw = await caller.read()
                if raw is None or not at_once or (reply := at_once(raw)) is None:
                    return raw
                check_reply_size(len(reply), self._max_reply_bytes)
                wait.restart(drains=False)
                await caller.write(reply)
                wait.restart(drains=True)

    async def write(self, reply: bytes) -> None:
        """A drain lets it finish, since its text has been released."""
        check_reply_size(len(reply), self._max_reply_bytes)
        with self._gate.waiting(drains=False):
            await self._caller.write(reply)
