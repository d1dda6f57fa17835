"""The EncodeStream method, which has several batches in the pool at once."""

import asyncio
from collections import deque

from tokenwire.server.core.duplex import Duplex
from tokenwire.server.core.scheduler import Scheduler
from tokenwire.server.rpc.unary import UnaryCalls

# One stream's waiting responses should fill only this fraction of `--max-queue-bytes`.
_SHARE_OF_UNREAD = 1 / 4


async def encode_stream(unary: UnaryCalls, scheduler: Scheduler, duplex: Duplex) -> None:
    """Encode each batch that arrives on a stream, and send the responses in the same order."""
    # `depth` is how many batches may be in progress. The first runs alone, to show how large the
    # responses are.
    depth, room = 1, duplex.call.gate.queue_bytes.unread.limit * _SHARE_OF_UNREAD

    async def encode(raw: bytes, name: str) -> bytes:
        nonlocal depth
        response = await unary.encode_batch(duplex.call, raw, name)
        duplex.call.hold(response)  # It may have to wait behind earlier responses.
        # One batch for each worker and one on its way is enough to keep them all busy.
        depth = min(scheduler.pool.size + 1, 1 + int(room // (len(response) + 1)))
        return response

    responses: deque[asyncio.Task[bytes]] = deque()
    reading = asyncio.create_task(duplex.read())
    name = None
    try:
        while True:
            while responses and not reading.done():
                await asyncio.wait([responses[0], reading], return_when=asyncio.FIRST_COMPLETED)
                if responses[0].done():
                    await duplex.write_held(await responses.popleft())
            await asyncio.wait([reading])
            if reading.exception() or (raw := reading.result()) is None:
                break
            # A stream waits for its own earlier batches rather than be refused because of them.
            while responses and (len(responses) >= depth or not scheduler.has_room(len(raw))):
                await duplex.write_held(await responses.popleft())
            # The first message names the stream's tokenizer. The name is looked up again for each
            # batch, so a reload takes effect between batches.
            name = name or unary.name_of(raw)
            responses.append(asyncio.create_task(encode(raw, name)))
            reading = asyncio.create_task(duplex.read())
        while responses:
            await duplex.write_held(await responses.popleft())
        # If a drain interrupted the read, its error is raised only after all responses are sent.
        reading.result()
    finally:
        for task in reading, *responses:
            task.cancel()
        _, *unsent = await asyncio.gather(reading, *responses, return_exceptions=True)
        for response in unsent:
            if isinstance(response, bytes):
                duplex.call.release(response)
