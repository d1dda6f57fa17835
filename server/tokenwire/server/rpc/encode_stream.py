"""EncodeStream: several batches in the pool at once, answered in order."""

import asyncio
from collections import deque

from tokenwire.server.core.gate import Duplex
from tokenwire.server.rpc.unary import Service


async def encode_stream(service: Service, call: Duplex) -> None:
    # One batch for each worker and one on its way is enough to keep them all busy.
    depth = service.scheduler.pool.size + 1
    replies: deque[asyncio.Task[bytes]] = deque()
    reading = asyncio.create_task(call.read())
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
            while replies and (len(replies) >= depth or not service.scheduler.has_room(raw)):
                await call.write(await replies.popleft())
            name = name or await service.tokenizer_of(raw)
            replies.append(asyncio.create_task(service.encode_batch(raw, name)))
            reading = asyncio.create_task(call.read())
        while replies:
            await call.write(await replies.popleft())
        reading.result()  # a drain ends the call only after the replies that it owes
    finally:
        for task in reading, *replies:
            task.cancel()
        await asyncio.gather(reading, *replies, return_exceptions=True)
