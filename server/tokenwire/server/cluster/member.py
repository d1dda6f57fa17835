"""One of several serving processes. It does as its supervisor says until told to stop."""

import asyncio
import socket
from weakref import WeakSet

import uvloop

from tokenwire.server.core import pickling
from tokenwire.server.errors import StartError
from tokenwire.server.loading import TokenizerSet
from tokenwire.server.process import ServingProcess
from tokenwire.server.system.links import Channel, Link
from tokenwire.server.telemetry.logs import configure_logs


def serve(end: socket.socket) -> None:
    (settings, secrets, tokenizer_set), _ = Channel(end).receive()
    configure_logs(settings)
    by_key = {key: pickling.unpack(pickled) for key, pickled in tokenizer_set.pickles.items()}
    tokenizers = {name: by_key[key] for name, key in tokenizer_set.keys.items()}
    options = tokenizer_set.options
    del by_key, tokenizer_set, _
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
    async def adopt(tokenizer_set: TokenizerSet) -> None:
        """If it fails, so does this process, and its replacement starts with the new set."""
        await process.adopt(tokenizer_set)
        link.send("adopted")

    async with asyncio.TaskGroup() as group:
        adoptions: WeakSet[asyncio.Task[None]] = WeakSet()
        while (order := (await link.receive())[0]) != "stop":
            if isinstance(order, TokenizerSet):
                adoptions.add(group.create_task(adopt(order)))
            else:
                link.send(await process.read_metrics() if order == "read" else "alive")
            del order
        for adoption in adoptions:
            adoption.cancel()
