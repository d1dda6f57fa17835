"""`--processes`: several loops on one port."""

import asyncio
import subprocess
from unittest import mock

import psutil
import pytest

from tests.server.support import exchange, failure, single, stub_for
from tests.serving import TOKENWIRE, free_address, metric, serving
from tokenwire.server.cluster import messages
from tokenwire.server.cluster.member import obey
from tokenwire.server.loading import TokenizerSet
from tokenwire.v1 import tokenizer_pb2 as pb


def connections(process):
    return [each for each in process.net_connections() if each.status == psutil.CONN_ESTABLISHED]


@pytest.mark.sweep
async def test_processes_share_a_port_one_view_of_the_metrics_and_the_drain(model):
    metrics = free_address()
    flags = "--tokenizer", model, "--processes", "2"
    with serving(*flags, "--metrics-listen", metrics) as (address, process):
        replicas = psutil.Process(process.pid).children()
        assert len(replicas) == 2
        calls = 0
        async with asyncio.timeout(60):
            answered = set()
            while len(answered) < 2:
                async with stub_for(address) as stub:
                    await stub.Encode(single("x"))
                    calls += 1
                    answered.update(filter(connections, replicas))
        assert metric(metrics, "calls_total", method="Encode") == calls

        command = [TOKENWIRE, "serve", "--listen", address, *flags]
        second = await asyncio.to_thread(subprocess.run, command, capture_output=True, timeout=60)
        assert b"already in use" in second.stderr

        async with stub_for(address) as stub:
            call = stub.DecodeStream()
            await exchange(call, pb.DecodeStreamRequest())
            process.terminate()
            assert (await failure(call.read()))[0] == "UNAVAILABLE"
        assert process.wait(30) == 0
        assert not any(replica.is_running() for replica in replicas)


async def test_a_process_that_is_told_to_stop_does_not_wait_for_its_reload():
    orders, begun = [messages.Adopt(TokenizerSet({}, {}, {})), messages.Stop()], asyncio.Event()

    async def receive():
        if orders == [messages.Stop()]:
            await begun.wait()
        return orders.pop(0), b""

    async def adopt(_):
        begun.set()
        await asyncio.Future()

    link = mock.Mock(receive=receive)
    await asyncio.wait_for(obey(mock.Mock(adopt=adopt), link), 30)
    link.send.assert_not_called()


def link_that_brings(*orders):
    async def receive():
        await asyncio.sleep(0)
        return next(remaining), b""

    remaining = iter(orders)
    return mock.Mock(receive=receive)


async def test_a_member_answers_each_order_with_its_own_report():
    tokenizer_set, reading = TokenizerSet({"m": "key"}, {}, {}), {"sample": 1.0}
    process = mock.AsyncMock(**{"read_metrics.return_value": reading})
    link = link_that_brings(
        messages.Adopt(tokenizer_set), messages.Ping(), messages.ReadMetrics(), messages.Stop()
    )
    await obey(process, link)
    reports = [call.args[0] for call in link.send.call_args_list]
    assert reports == [messages.Adopted(), messages.Pong(), messages.MetricsRead(reading)]
    process.adopt.assert_awaited_once_with(tokenizer_set)


async def test_a_member_never_takes_an_unknown_order_for_a_ping():
    link = link_that_brings(messages.Pong())
    with pytest.raises(ExceptionGroup) as raised:
        await obey(mock.AsyncMock(), link)
    assert raised.group_contains(AssertionError, match="Pong")
    link.send.assert_not_called()
