"""The gate's races between a caller, the idle timeout and the drain, each in one exact order."""

import asyncio
import gc
import weakref

import pytest

from tokenwire.engine import InputError
from tokenwire.server.core.call import RpcCall
from tokenwire.server.core.duplex import Duplex
from tokenwire.server.core.gate import Gate, reason_for_leaving
from tokenwire.server.errors import Code, StatusError
from tokenwire.server.settings import Settings
from tokenwire.server.telemetry.metrics import Metrics


class Caller:
    def __init__(self, *authorizations):
        self.headers = lambda name: authorizations if name == "authorization" else ()
        self.requests, self.responses = asyncio.Queue(), []
        self.read, self.send = self.requests.get, self.requests.put_nowait
        self.reading = asyncio.Event()
        self.reading.set()

    async def write(self, response):
        await self.reading.wait()
        self.responses.append(response)

    def why_gone(self):
        return Code.DEADLINE_EXCEEDED


class Server:
    """Echoes. Each call is a task, which has its caller."""

    def __init__(self, token=None, **settings):
        metrics = Metrics()
        metrics.add_methods(["Echo"])
        self.gate = Gate(Settings(**settings), token, metrics)
        self._counted = metrics.unnamed.methods["Echo"]

    @property
    def statuses(self):
        return {code: count for code, count in self._counted.statuses.items() if count}

    def unary(self, *authorizations):
        return self._start(lambda call: self.gate.receive(call.caller), Caller(*authorizations))

    def stream(self, at_once=None):
        async def echo(admitted):
            call = Duplex(admitted)
            while (request := await call.read(at_once)) is not None:
                await call.write(request)

        return self._start(echo, Caller())

    def _start(self, handle, caller):
        async def run():
            with RpcCall(self.gate, "Echo", caller) as call:
                return await handle(call)

        task = asyncio.create_task(run())
        task.caller = caller
        return task


either_loop = pytest.mark.parametrize("at_once", [None, bytes], ids=["handler", "at once"])


async def test_any_one_right_token_admits(clock):
    server = Server("s3cret")
    right, wrong = server.unary("Basic x", "bearer s3cret"), server.unary("Bearer s3cré")
    right.caller.send(b"a")
    await clock.run()
    assert (right.result(), wrong.exception().code) == (b"a", Code.UNAUTHENTICATED)
    assert server.statuses == {Code.OK: 1, Code.UNAUTHENTICATED: 1}


async def test_a_drain_refuses_new_calls_and_waits_for_the_last_old_one(clock):
    server = Server()
    old = server.unary()
    await clock.run()
    drain = asyncio.create_task(server.gate.drain())
    new = server.unary()
    await clock.run()
    assert (new.exception().code, drain.done()) == (Code.UNAVAILABLE, False)
    old.caller.send(b"a")
    await clock.run()
    assert (old.result(), drain.done()) == (b"a", True)


@either_loop
async def test_a_drain_ends_a_read_at_once_but_lets_a_write_finish(clock, at_once):
    server = Server()
    reading, writing = server.stream(at_once), server.stream(at_once)
    writing.caller.reading.clear()
    writing.caller.send(b"owed")
    writing.caller.send(b"never read")
    await clock.run()
    drain = asyncio.create_task(server.gate.drain())
    await clock.run()
    assert (reading.exception().code, writing.done()) == (Code.UNAVAILABLE, False)
    writing.caller.reading.set()
    await clock.run()
    assert (writing.exception().code, writing.caller.responses) == (Code.UNAVAILABLE, [b"owed"])
    assert drain.done()


@pytest.mark.parametrize("leaves_first", [True, False])
async def test_a_caller_that_leaves_as_the_drain_begins_is_counted_as_gone(clock, leaves_first):
    server = Server()
    stream = server.stream()
    await clock.run()
    if leaves_first:
        stream.cancel()
    else:
        asyncio.get_running_loop().call_soon(stream.cancel)
    await server.gate.drain()
    await clock.run()
    assert stream.cancelled()
    assert server.statuses == {Code.DEADLINE_EXCEEDED: 1}


@either_loop
async def test_idle_time_counts_from_the_last_message_either_way(clock, at_once):
    server = Server(idle_timeout=100)
    silent, deaf, active = (server.stream(at_once) for _ in range(3))
    deaf.caller.reading.clear()
    await clock.run()
    await clock.run(60)
    deaf.caller.send(b"a")
    for ended in [silent], [silent, deaf]:
        active.caller.send(b"a")
        await clock.run()
        await clock.run(60)
        await server.gate.end_idle_calls()
        await clock.run()
        assert [each for each in (silent, deaf, active) if each.done()] == ended
        assert "--idle-timeout" in ended[-1].exception().message
    active.cancel()


async def test_a_stream_that_is_idle_and_drained_in_one_turn_gets_one_status(clock):
    server = Server(idle_timeout=100)
    stream = server.stream()
    await clock.run()
    clock.now += 200
    await asyncio.sleep(0)  # the sweeper's timer fires, and the drain comes in the same turn as it
    await asyncio.gather(server.gate.drain(), clock.run())
    assert stream.exception().code is Code.UNAVAILABLE


async def test_a_call_that_carries_no_request_is_its_callers_leaving():
    call = Server().unary()
    call.caller.send(None)
    await asyncio.wait([call])
    assert call.exception().code is Code.DEADLINE_EXCEEDED


@pytest.mark.parametrize(
    "error", [lambda: InputError("no"), lambda: StatusError(Code.NOT_FOUND, "")]
)
def test_a_failed_call_frees_its_request_without_the_collector(error):
    def answer(request):
        raise error()

    gc.disable()
    try:
        request = Caller()
        remains = weakref.ref(request)
        try:
            with RpcCall(Server().gate, "Echo", Caller()):
                answer(request)
        except StatusError:
            del request
        assert remains() is None
    finally:
        gc.enable()


async def test_a_unary_call_that_sends_nothing_neither_idles_for_ever_nor_holds_a_drain(clock):
    server = Server(idle_timeout=100)
    first = server.unary()
    await clock.run()
    await clock.run(101)
    await server.gate.end_idle_calls()
    await clock.run()
    assert "--idle-timeout" in first.exception().message
    second = server.unary()
    await clock.run()
    drain = asyncio.create_task(server.gate.drain())
    await clock.run()
    await clock.run(3)
    assert (second.exception().code, drain.done()) == (Code.UNAVAILABLE, True)


def test_a_caller_that_leaves_just_before_our_deadline_has_met_its_own():
    reasons = [reason_for_leaving(seconds_left).name for seconds_left in (None, 1, 0.002, 0, -1)]
    assert reasons == 2 * ["CANCELLED"] + 3 * ["DEADLINE_EXCEEDED"]
