"""A real `tokenwire serve` process for a test to talk to."""

import asyncio
import atexit
import contextlib
import os
import resource
import socket
import subprocess
import sys
import tempfile
import time
from http.client import HTTPConnection
from pathlib import Path
from typing import NamedTuple

import grpc
import psutil
from grpc_health.v1 import health_pb2, health_pb2_grpc
from prometheus_client.parser import text_string_to_metric_families

TOKENWIRE = str(Path(sys.executable).with_name("tokenwire"))
# Below the ports that the system gives to outgoing connections, which could take one at any time.
_PORTS = iter(range(20_000, 32_768))
# Which port a server's `address` is. `make test` runs the server's and the clients' tests on each.
ON_HTTP_PORT = os.environ.get("TEST_PORT") == "http"


class Server(NamedTuple):
    address: str
    process: subprocess.Popen


def free_address():
    """An address that nothing listens on, and that no other test is given, in any process."""
    for port in _PORTS:
        # Holding the UDP port of the same number is the claim, and it lasts as this process does.
        claim = socket.socket(type=socket.SOCK_DGRAM)
        try:
            claim.bind(("127.0.0.1", port))
            with socket.socket() as probe:
                probe.bind(("127.0.0.1", port))
        except OSError:
            claim.close()
        else:
            atexit.register(claim.close)
            return f"127.0.0.1:{port}"
    raise RuntimeError("no port is free")


def is_serving(address, credentials=None):
    # A new channel each time, because one that has failed to connect backs off for a second.
    options = [("grpc.use_local_subchannel_pool", 1)]
    if credentials:
        channel = grpc.secure_channel(address, credentials, options)
    else:
        channel = grpc.insecure_channel(address, options)
    with channel, contextlib.suppress(grpc.RpcError):
        reply = health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest(), 2)
        return reply.status == reply.SERVING
    return False


@contextlib.contextmanager
def serving(
    *flags,
    address=None,
    workers=1,
    env=None,
    credentials=None,
    log=None,
    http=ON_HTTP_PORT,
    limits=None,
):
    """Run `tokenwire serve` with `flags`, and yield its address and process once it is SERVING.

    `credentials` are what the health check needs to reach a TLS server. The server's output goes
    to the file `log`, if there is one. With `http`, the address is that of `--http-listen`.
    `limits` maps resources to the soft and hard limits that the server starts with.
    """
    address = address or free_address()
    ports = (
        ["--listen", free_address(), "--http-listen", address] if http else ["--listen", address]
    )
    command = [TOKENWIRE, "serve", *ports, *map(str, flags)]
    command += ["--workers", str(workers)] if workers else []
    with Path(log).open("a+") if log else tempfile.TemporaryFile("a+") as output:
        process = subprocess.Popen(
            command, stdout=output, stderr=output, env={**os.environ, **(env or {})}
        )
        try:
            # Its interpreter takes far longer to start than this does.
            for kind, values in (limits or {}).items():
                resource.prlimit(process.pid, kind, values)
            deadline = time.monotonic() + 120
            while not is_serving(address, credentials):
                if process.poll() is not None or time.monotonic() > deadline:
                    output.seek(0)
                    raise RuntimeError(f"the server did not start:\n{output.read()}")
                time.sleep(0.05)
            yield Server(address, process)
        finally:
            process.terminate()
            try:
                process.wait(20)
            except subprocess.TimeoutExpired:
                process.kill()
                process.wait()


def workers_of(process):
    """Those of one serving process, which are the children of its fork server."""
    workers = []
    for child in psutil.Process(process.pid).children():
        with contextlib.suppress(psutil.NoSuchProcess):
            workers += child.children()
    return workers


def metric(address, name, **labels):
    """The sum of the samples called `tokenwire_<name>` that have these labels."""
    with contextlib.closing(HTTPConnection(address, timeout=30)) as connection:
        connection.request("GET", "/metrics")
        page = connection.getresponse().read().decode()
    return sum(
        sample.value
        for family in text_string_to_metric_families(page)
        for sample in family.samples
        if sample.name == f"tokenwire_{name}" and labels.items() <= sample.labels.items()
    )


async def until(condition):
    """Wait for something that the server does in its own time."""
    async with asyncio.timeout(60):
        while not condition():  # noqa: ASYNC110
            await asyncio.sleep(0.02)
