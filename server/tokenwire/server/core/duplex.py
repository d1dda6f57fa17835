"""Reading and writing the messages of a bidirectional streaming call."""

from collections.abc import Callable

from tokenwire.server.core.call import RpcCall


class Duplex:
    """A streaming call, which the gate may end while it waits: on the idle timeout or a drain."""

    def __init__(self, call: RpcCall) -> None:
        self.call, self._gate, self._caller = call, call.gate, call.caller

    async def read(self, fast_path: Callable[[bytes], bytes | None] | None = None) -> bytes | None:
        """Return the next request, or None once the caller has half-closed.

        If `fast_path` returns a response for a request, that response is sent from here, and the
        next request is read. Decoding one token is so cheap that each further function call or
        coroutine around it would be measurable.
        """
        call, gate, caller = self.call, self._gate, self._caller
        with gate.waiting() as wait:
            while True:
                gate.refuse_if_draining()
                raw = await caller.read()
                if raw is None or not fast_path or (response := fast_path(raw)) is None:
                    return raw
                call.hold(response)
                wait.restart(drains=False)
                await caller.write(response)
                call.release(response)
                wait.restart(drains=True)

    async def write(self, response: bytes) -> None:
        """Send a response, which counts against `--max-queue-bytes` until it is written."""
        self.call.hold(response)
        await self.write_held(response)

    async def write_held(self, response: bytes) -> None:
        """Send a response for which `RpcCall.hold` has been called, and then release it.

        A drain lets the write finish, because the decoder has already released the text in it.
        """
        with self._gate.waiting(drains=False):
            await self._caller.write(response)
        self.call.release(response)
