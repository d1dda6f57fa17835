import asyncio

import pytest

from tokenwire.server.errors import StartError
from tokenwire.server.system import listening


class Port:
    """A listener that ends when it is told to, and then fails to open `failures` times."""

    address = "here"

    def __init__(self, failures):
        self.failures, self.ended = failures, asyncio.Event()

    async def open(self):
        self.failures -= 1
        if self.failures >= 0:
            raise StartError("cannot listen here")
        self.ended.clear()

    async def wait_ended(self):
        await self.ended.wait()


@pytest.fixture(autouse=True)
def no_pauses(monkeypatch):
    monkeypatch.setattr(listening, "_PAUSE", 0)


async def test_the_server_is_unhealthy_until_every_port_is_open_again():
    ports, reports = [Port(failures=1), Port(failures=9)], asyncio.Queue()
    async with listening.keeping_open(ports, reports.put_nowait):
        for port in ports:
            port.ended.set()
        assert [await reports.get() for _ in range(4)] == [True, True, True, False]


async def test_a_port_that_cannot_be_reopened_ends_the_server():
    port = Port(failures=10)
    with pytest.raises(StartError, match="cannot listen here"):
        async with listening.keeping_open([port]):
            port.ended.set()
            await asyncio.sleep(60)
