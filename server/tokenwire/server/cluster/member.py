"""One of several serving processes. It does as its supervisor says until told to stop."""

import asyncio
import socket
from weakref import WeakSet

import uvloop

from tokenwire.server.core import parcels
from tokenwire.server.errors import StartError
from tokenwire.server.loading import Lineup
from tokenwire.server.process import ServingProcess
from tokenwire.server.system.links import Channel, Link
from tokenwire.server.telemetry.logs import configure_logs


def serve(end: socket.socket) -> None:
    (settings, secrets, lineup), _ = Channel(end).receive()
    configure_logs(settings)
    by_key = {key: parcels.unpack(parcel) for key, parcel in lineup.parcels.items()}
    tokenizers = {name: by_key[key] for name, key in lineup.keys.items()}
    options = lineup.options
    del by_key, lineup, _
    uvloop.run(_run(ServingProcess(settings, secrets, tokenizers, options), end))


async def _run(process: ServingProcess, end: socket.socket) -> None:
    link = await Link.over(end)
    try:
        async with process.running():
            link.send("ready")
            await obey(process, link)
            # The supervisor goes on asking for readings through the drain.
            answering = asyncio.create_task(obey(process, link))
        answering.cancel()
        process.exit_if_stuck()
    except StartError as error:
        link.send(error)


async def obey(process: ServingProcess, link: Link) -> None:
    async def adopt(lineup: Lineup) -> None:
        """If it fails, so does this process, and its replacement starts with the new lineup."""
        await process.adopt(lineup)
        link.send("adopted")

    async with asyncio.TaskGroup() as group:
        adoptions: WeakSet[asyncio.Task[None]] = WeakSet()
        while (order := (await link.receive())[0]) != "stop":
            if isinstance(order, Lineup):
                adoptions.add(group.create_task(adopt(order)))
            else:
                link.send(await process.read_metrics() if order == "read" else "alive")
            del order
        for adoption in adoptions:
            adoption.cancel()
