"""Callers who use up the server's file descriptors with idle connections."""

import contextlib
import resource
import socket

import psutil
import pytest
from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse
from grpc_health.v1.health_pb2_grpc import HealthStub

from tests.server.support import batch, byte_model, channel_to, stub_for
from tests.serving import free_address, is_serving, metric, serving, until, workers_of
from tests.web import ask


@pytest.fixture
def start(tmp_path):
    """Starts a server under a soft and a hard limit, and gives its three ports by their flags."""
    with contextlib.ExitStack() as stack:

        def start(soft, hard, *flags):
            ports = {name: free_address() for name in ("listen", "http-listen", "metrics-listen")}
            flags += tuple(f"--{name}={ports[name]}" for name in ports if name != "listen")
            server = serving(
                *("--tokenizer", byte_model(tmp_path / "model"), *flags),
                address=ports["listen"],
                log=tmp_path / "log",
                limits={resource.RLIMIT_NOFILE: (soft, hard)},
            )
            return ports, stack.enter_context(server).process

        yield start


@contextlib.contextmanager
def idling(address, count):
    with contextlib.ExitStack() as stack:
        for _ in range(count):
            stack.enter_context(socket.create_connection(address.split(":"), timeout=30))
        yield


def answers(address):
    with contextlib.suppress(OSError):
        return ask(address, "/tokenize", {"prompt": "x"}).status == 200
    return False


def test_the_soft_limit_is_raised_for_every_process(start):
    _, process = start(256, 4000, "--processes", 2)
    family = psutil.Process(process.pid), *psutil.Process(process.pid).children(recursive=True)
    assert {each.rlimit(resource.RLIMIT_NOFILE) for each in family} == {(4000, 4000)}


@pytest.mark.parametrize("flooded", ["listen", "http-listen"])
async def test_a_flooded_port_leaves_descriptors_for_old_callers_and_new_workers(
    start, tmp_path, flooded
):
    ports, process = start(256, 256)
    async with stub_for(ports[flooded]) as stub:
        large = batch(["x" * 1000] * 100)
        await stub.EncodeBatch(large)
        with idling(ports[flooded], 400):
            await until(lambda: psutil.Process(process.pid).num_fds() > 110)
            workers_of(process)[0].kill()
            await until(lambda: metric(ports["metrics-listen"], "worker_restarts_total"))
            assert len((await stub.EncodeBatch(large)).encodings) == 100
    await until(lambda: answers(ports["http-listen"]) and is_serving(ports["listen"]))
    assert " error " not in (tmp_path / "log").read_text()


async def test_floods_on_both_ports_close_neither(start, tmp_path):
    ports, process = start(256, 256)
    with idling(ports["listen"], 300), idling(ports["http-listen"], 300):
        await until(lambda: psutil.Process(process.pid).num_fds() > 200)
    await until(lambda: answers(ports["http-listen"]) and is_serving(ports["listen"]))
    assert " error " not in (tmp_path / "log").read_text()


def test_generations_past_the_upstreams_share_are_refused(start, tmp_path):
    with socket.create_server(("127.0.0.1", 0), backlog=128) as silent:
        url = f"http://127.0.0.1:{silent.getsockname()[1]}"
        ports, _ = start(256, 256, "--upstream", url, "--upstream-api", "vllm")
        body = {"messages": [{"role": "user", "content": "x"}], "n": 70}
        refused = ask(ports["http-listen"], "/v1/chat/completions", body)
    assert (refused.status, "descriptors" in refused.body["error"]["message"]) == (429, True)
    assert " error " not in (tmp_path / "log").read_text()


async def test_a_port_that_finds_no_descriptor_is_reopened(start, tmp_path):
    ports, process = start(256, 256)
    with idling(ports["http-listen"], 50):
        starve(psutil.Process(process.pid))
        with idling(ports["http-listen"], 1):
            await until(lambda: "a port has closed" in (tmp_path / "log").read_text())
    psutil.Process(process.pid).rlimit(resource.RLIMIT_NOFILE, (256, 256))
    await until(lambda: answers(ports["http-listen"]) and is_serving(ports["listen"]))
    lines = (tmp_path / "log").read_text().splitlines()
    assert any("the port is open again" in line for line in lines)
    assert len(lines) < 30


def starve(process):
    """Leave it no descriptor to open."""
    process.rlimit(resource.RLIMIT_NOFILE, (8, 256))


async def test_a_server_that_cannot_reopen_a_port_is_not_serving_and_then_exits(start, tmp_path):
    ports, process = start(256, 256)
    async with channel_to(ports["listen"]) as channel:
        watch = HealthStub(channel).Watch(HealthCheckRequest())
        assert (await watch.read()).status == HealthCheckResponse.SERVING
        starve(psutil.Process(process.pid))
        with idling(ports["http-listen"], 1):
            assert (await watch.read()).status == HealthCheckResponse.NOT_SERVING
    assert process.wait(60) == 1
    assert f"cannot listen on {ports['http-listen']}" in (tmp_path / "log").read_text()


async def test_one_of_several_processes_that_cannot_reopen_a_port_is_replaced(start, tmp_path):
    ports, process = start(256, 256, "--processes", 2)
    await until(lambda: " info serving " in (tmp_path / "log").read_text())
    members = psutil.Process(process.pid).children()
    for member in members:
        starve(member)
    with idling(ports["http-listen"], 40):
        await until(lambda: not any(member.is_running() for member in members))
    await until(lambda: answers(ports["http-listen"]))
    assert f"cannot listen on {ports['http-listen']}" in (tmp_path / "log").read_text()


def test_the_metrics_port_hangs_up_on_a_silent_caller(start, tmp_path):
    ports, _ = start(256, 256)
    with socket.create_connection(ports["metrics-listen"].split(":"), timeout=60) as silent:
        assert silent.recv(1) == b""
    assert "Traceback" not in (tmp_path / "log").read_text()
