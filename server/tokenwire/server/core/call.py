"""The life of one call: checking its token, admitting it, and counting, logging and tracing it."""

import copy
import hmac
from collections.abc import Awaitable, Callable
from time import monotonic

from tokenwire.server.core.catalog import Catalog, Entry
from tokenwire.server.core.gate import Caller, Gate
from tokenwire.server.core.queue_bytes import SMALL_MESSAGE, Share
from tokenwire.server.errors import Code, StatusError, check_response_size, status_of
from tokenwire.server.telemetry.metrics import TokenizerMetrics
from tokenwire.server.telemetry.traces import Trace


class RpcCall:
    """One call on any protocol, which lasts for the length of a `with` block.

    Any exception leaves the block as a StatusError, for the listener to send. This is a class
    because a generator-based context manager would cost as much as encoding a short prompt.
    """

    __slots__ = ("_method", "_unread", "caller", "counts", "gate", "started", "trace")

    def __init__(self, gate: Gate, method: str, caller: Caller) -> None:
        self.gate, self._method, self.caller = gate, method, caller
        # The metrics that this call adds to. `choose` replaces them with its tokenizer's.
        self.counts: TokenizerMetrics = gate.metrics.unnamed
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
            # Raise a copy that no variable names. An error that its own traceback's frames refer to
            # is a reference cycle, which would keep the request in memory.
            raise copy.copy(error) from None

    def choose(self, catalog: Catalog, asked: str, pinned: str = "") -> Entry:
        """Return the entry that a tokenizer's name means now, and count the call under that name.

        `pinned` is the fingerprint that the caller requires, if any.
        """
        name = catalog.name(asked)
        self.counts, entry = self.gate.metrics.tokenizers[name], catalog.by_name[name]
        if pinned:
            entry.check_pin(pinned)
        return entry

    def hold(self, response: bytes) -> None:
        """Count a finished response as unread, or refuse it if it is too large or has no room.

        The response is counted until `release` is called, or else until the listener has sent it.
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
        # A cancellation is the caller's own act, so it is only counted.
        if code is not Code.CANCELLED:
            facts = self._method, code, self.counts.name, message
            self.gate.failures.log(*facts, self.caller.headers, self.trace)


# The implementation of a unary method. It takes the call and its request, and returns the response.
Answer = Callable[[RpcCall, bytes], Awaitable[bytes]]


async def serve_unary(gate: Gate, method: str, answer: Answer, caller: Caller) -> bytes:
    """Read one unary call's request, and return the response that the listener is to send."""
    with RpcCall(gate, method, caller) as call:
        response = await answer(call, await gate.receive(caller))
        call.hold(response)
        return response


def _authenticate(caller: Caller, token: bytes) -> None:
    for value in caller.headers("authorization"):
        scheme, _, offered = value.partition(" ")
        if scheme.lower() == "bearer" and hmac.compare_digest(offered.encode(), token):
            return
    # Anthropic's clients send the token in this header.
    if any(hmac.compare_digest(value.encode(), token) for value in caller.headers("x-api-key")):
        return
    raise StatusError(
        Code.UNAUTHENTICATED, "send the server's token as `authorization: Bearer ...`"
    )
