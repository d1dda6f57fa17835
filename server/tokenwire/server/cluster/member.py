"""A member: one of several serving processes, which follows its supervisor's orders."""

import asyncio
import socket
from typing import assert_never
from weakref import WeakSet

import uvloop

from tokenwire.server.cluster import messages
from tokenwire.server.core import pickling
from tokenwire.server.errors import StartError
from tokenwire.server.loading import TokenizerSet
from tokenwire.server.process import ServingProcess
from tokenwire.server.system.links import Channel, Link
from tokenwire.server.telemetry.logs import configure_logs


def serve(end: socket.socket) -> None:
    """Run a member, from receiving its settings and tokenizers on `end` until it has drained."""
    start: messages.StartMember = Channel(end).receive()[0]
    settings, secrets, tokenizer_set = start.settings, start.secrets, start.tokenizer_set
    configure_logs(settings)
    by_key = {key: pickling.unpack(pickled) for key, pickled in tokenizer_set.pickles.items()}
    tokenizers = {name: by_key[key] for name, key in tokenizer_set.keys.items()}
    options = tokenizer_set.options
    del by_key, tokenizer_set, start  # This frame lasts as long as the process does.
    uvloop.run(_run(ServingProcess(settings, secrets, tokenizers, options), end))


async def _run(process: ServingProcess, end: socket.socket) -> None:
    link = await Link.over(end)
    try:
        async with process.running():
            link.send(messages.Ready())
            await obey(process, link)
            # The supervisor goes on asking for readings through the drain.
            answering = asyncio.create_task(obey(process, link))
        answering.cancel()
        process.exit_if_stuck()
    except StartError as error:
        link.send(messages.MemberFailed(error))


async def obey(process: ServingProcess, link: Link) -> None:
    """Carry out the supervisor's orders until `Stop`, which cancels any reload in progress."""

    async def adopt(tokenizer_set: TokenizerSet) -> None:
        # If this fails, the process exits, and its replacement starts with the new tokenizers.
        await process.adopt(tokenizer_set)
        link.send(messages.Adopted())

    async with asyncio.TaskGroup() as group:
        adoptions: WeakSet[asyncio.Task[None]] = WeakSet()
        while True:
            order: messages.Order = (await link.receive())[0]
            match order:
                case messages.Adopt():
                    adoptions.add(group.create_task(adopt(order.tokenizer_set)))
                case messages.ReadMetrics():
                    link.send(messages.MetricsRead(await process.read_metrics()))
                case messages.Ping():
                    link.send(messages.Pong())
                case messages.Stop():
                    break
                case _:
                    assert_never(order)
            del order  # It may hold pickled tokenizers, which must be freed once they are adopted.
        for adoption in adoptions:
            adoption.cancel()
