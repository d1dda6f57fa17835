"""EncodeStream: several batches in the pool at once, answered in order."""

import asyncio
from collections import deque

from tokenwire.server.core.duplex import Duplex
from tokenwire.server.core.scheduler import Scheduler
from tokenwire.server.rpc.unary import UnaryCalls

# The responses that one stream has waiting should fill only this much of `--max-queue-bytes`.
_SHARE_OF_UNREAD = 1 / 4


async def encode_stream(unary: UnaryCalls, scheduler: Scheduler, duplex: Duplex) -> None:
    # How many batches may be under way. The first goes alone, to show how large responses are.
    depth, room = 1, duplex.call.gate.queue_bytes.unread.limit * _SHARE_OF_UNREAD

    async def encode(raw: bytes, name: str) -> bytes:
        nonlocal depth
        response = await unary.encode_batch(duplex.call, raw, name)
        duplex.call.hold(response)  # it may have to wait behind earlier ones
        # One batch for each worker and one on its way is enough to keep them all busy.
        depth = min(scheduler.pool.size + 1, 1 + int(room // (len(response) + 1)))
        return response

    replies: deque[asyncio.Task[bytes]] = deque()
    reading = asyncio.create_task(duplex.read())
    name = None
    try:
        while True:
            while replies and not reading.done():
                await asyncio.wait([replies[0], reading], return_when=asyncio.FIRST_COMPLETED)
                if replies[0].done():
                    await duplex.write_held(await replies.popleft())
            await asyncio.wait([reading])
            if reading.exception() or (raw := reading.result()) is None:
                break
            # A stream waits for its own earlier batches rather than be refused because of them.
            while replies and (len(replies) >= depth or not scheduler.has_room(len(raw))):
                await duplex.write_held(await replies.popleft())
            # The first message's name holds, and each batch gets what it means by then.
            name = name or unary.name_of(raw)
            replies.append(asyncio.create_task(encode(raw, name)))
            reading = asyncio.create_task(duplex.read())
        while replies:
            await duplex.write_held(await replies.popleft())
        reading.result()  # a drain ends the call only after the replies that it owes
    finally:
        for task in reading, *replies:
            task.cancel()
        _, *unsent = await asyncio.gather(reading, *replies, return_exceptions=True)
        for response in unsent:
            if isinstance(response, bytes):
                duplex.call.release(response)
