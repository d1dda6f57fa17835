"""One call's passage through the gate, and all that is counted, logged and traced of it."""

import copy
import hmac
from collections.abc import Awaitable, Callable
from time import monotonic

from tokenwire.server.core.catalog import Catalog, Entry
from tokenwire.server.core.gate import Caller, Gate
from tokenwire.server.core.queue_bytes import SMALL_MESSAGE, Share
from tokenwire.server.errors import Code, StatusError, check_response_size, status_of
from tokenwire.server.telemetry.metrics import Counts
from tokenwire.server.telemetry.traces import Trace


class RpcCall:
    """The call is its `with` block. Any error leaves it as a StatusError, for the listener to send.

    It is not a generator, which would cost as much as a short prompt does.
    """

    __slots__ = ("_method", "_unread", "caller", "counts", "gate", "started", "trace")

    def __init__(self, gate: Gate, method: str, caller: Caller) -> None:
        self.gate, self._method, self.caller = gate, method, caller
        # Those of its tokenizer, once it has chosen one.
        self.counts: Counts = gate.metrics.unnamed
        self.trace: Trace | None = None
        self._unread: Share | None = None

    def __enter__(self) -> "RpcCall":
        gate, self.started = self.gate, monotonic()
        gate.in_flight += 1
        if gate.tracer:
            self.trace = gate.tracer.start(self._method, self.caller.headers)
        try:
            if gate.token:
                _authenticate(self.caller, gate.token)
            gate.refuse_if_draining()
        except StatusError as error:
            self.__exit__(StatusError, error, None)
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        gate, code = self.gate, Code.OK
        if isinstance(error, Exception):
            error = status_of(error)
            code = error.code
            self.explain(code, error.message)
        elif error:
            code = self.caller.why_gone()
            self.explain(code, "the call's deadline passed")
        self.counts.methods[self._method].record(code, monotonic() - self.started)
        if self.trace:
            self.trace.end(code, self.counts.name)
        gate.in_flight -= 1
        if gate.draining and not gate.in_flight:
            gate.drained.set()
        if isinstance(error, Exception):
            # A new one, and under no name: a traceback that held it would keep the request alive.
            raise copy.copy(error) from None

    def choose(self, catalog: Catalog, asked: str, pinned: str = "") -> Entry:
        """The entry that a name means now. The call is counted under that name."""
        name = catalog.name(asked)
        self.counts, entry = self.gate.metrics.tokenizers[name], catalog.by_name[name]
        if pinned:
            entry.check_pin(pinned)
        return entry

    def hold(self, response: bytes) -> None:
        """Count a finished response as unread, or refuse it if it is too large or has no room.

        It is counted until `release`, or else until the listener has sent it.
        """
        check_response_size(size := len(response), self.gate.settings.max_reply_bytes)
        if size > SMALL_MESSAGE:
            if not self._unread:
                self._unread = Share(self.gate.queue_bytes.unread)
                self.caller.when_sent(self._unread.clear)
            self._unread.add(size)

    def release(self, response: bytes) -> None:
        """Stop counting a response that a stream has written or dropped."""
        if self._unread and len(response) > SMALL_MESSAGE:
            self._unread.remove(len(response))

    def explain(self, code: Code, message: str) -> None:
        """Log a failure of the call, or of one of its sequences."""
        if code is not Code.CANCELLED:  # that is the caller's own doing, and is only counted
            facts = self._method, code, self.counts.name, message
            self.gate.failures.log(*facts, self.caller.headers, self.trace)


# What a unary method does with a call's request. It returns the response.
Answer = Callable[[RpcCall, bytes], Awaitable[bytes]]


async def serve_unary(gate: Gate, method: str, answer: Answer, caller: Caller) -> bytes:
    """Take one unary call from its request to the response that its listener is to send."""
    with RpcCall(gate, method, caller) as call:
        response = await answer(call, await gate.receive(caller))
        call.hold(response)
        return response


def _authenticate(caller: Caller, token: bytes) -> None:
    for value in caller.headers("authorization"):
        scheme, _, offered = value.partition(" ")
        if scheme.lower() == "bearer" and hmac.compare_digest(offered.encode(), token):
            return
    # Anthropic's clients send it here.
    if any(hmac.compare_digest(value.encode(), token) for value in caller.headers("x-api-key")):
        return
    raise StatusError(
        Code.UNAUTHENTICATED, "send the server's token as `authorization: Bearer ...`"
    )
