"""A bidirectional call inside the gate, which may end it while it waits for its caller."""

from collections.abc import Callable

from tokenwire.server.core.call import RpcCall


class Duplex:
    def __init__(self, call: RpcCall) -> None:
        self.call, self._gate, self._caller = call, call.gate, call.caller

    async def read(self, at_once: Callable[[bytes], bytes | None] | None = None) -> bytes | None:
        """The next request, or None once the caller has half-closed.

        Requests to which `at_once` has a reply are answered here instead. A token's work is so
        small that each call and coroutine round it would show.
        """
        call, gate, caller = self.call, self._gate, self._caller
        with gate.waiting() as wait:
            while True:
                gate.refuse_if_draining()
                raw = await caller.read()
                if raw is None or not at_once or (reply := at_once(raw)) is None:
                    return raw
                call.hold(reply)
                wait.restart(drains=False)
                await caller.write(reply)
                call.release(reply)
                wait.restart(drains=True)

    async def write(self, reply: bytes) -> None:
        self.call.hold(reply)
        await self.write_held(reply)

    async def write_held(self, reply: bytes) -> None:
        """Write a response that the call already holds, and release it.

        A drain lets the write finish, since the text in it has been released.
        """
        with self._gate.waiting(drains=False):
            await self._caller.write(reply)
        self.call.release(reply)
