"""EncodeStream: several batches in the pool at once, answered in order."""

import asyncio
from collections import deque

from tokenwire.server.core.duplex import Duplex
from tokenwire.server.core.scheduler import Scheduler
from tokenwire.server.rpc.unary import UnaryCalls


async def encode_stream(unary: UnaryCalls, scheduler: Scheduler, call: Duplex) -> None:
    # One batch for each worker and one on its way is enough to keep them all busy.
    depth = scheduler.pool.size + 1
    replies: deque[asyncio.Task[bytes]] = deque()
    reading = asyncio.create_task(call.read())
    # Batches are independent, so each is a call of its own that finds its entry by this name.
    name = None
    try:
        while True:
            while replies and not reading.done():
                await asyncio.wait([replies[0], reading], return_when=asyncio.FIRST_COMPLETED)
                if replies[0].done():
                    await call.write(await replies.popleft())
            await asyncio.wait([reading])
            if reading.exception() or (raw := reading.result()) is None:
                break
            # A stream waits for its own earlier batches rather than be refused because of them.
            while replies and (len(replies) >= depth or not scheduler.has_room(len(raw))):
                await call.write(await replies.popleft())
            name = name or unary.name_of(raw)
            replies.append(asyncio.create_task(unary.encode_batch(raw, name)))
            reading = asyncio.create_task(call.read())
        while replies:
            await call.write(await replies.popleft())
        reading.result()  # a drain ends the call only after the replies that it owes
    finally:
        for task in reading, *replies:
            task.cancel()
        await asyncio.gather(reading, *replies, return_exceptions=True)
