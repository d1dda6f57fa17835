"""A server to compare with: grpc.aio on uvloop, with handlers that do as little as they can.

    python -m benchmarks.service.floor ADDRESS TOKENIZER ENGINE

EncodeBatch wraps ENGINE, as a user would who wrote their own. The other calls do nothing at all.
"""

import asyncio
import sys

import grpc
import uvloop

from benchmarks.engine import contenders
from tokenwire.v1 import tokenizer_pb2 as pb
from tokenwire.v1 import tokenizer_pb2_grpc as rpc


class Floor(rpc.TokenizerServiceServicer):
    def __init__(self, engine):
        self._engine = engine

    async def Encode(self, request, context):
        return pb.EncodeResponse()

    async def EncodeBatch(self, request, context):
        reply = pb.EncodeBatchResponse()
        texts = [each.text for each in request.inputs]
        for result in await asyncio.to_thread(self._engine.run, texts):
            starts, ends = zip(*result.offsets, strict=True) if request.options.fields else ((), ())
            reply.encodings.add(ids=result.ids, offset_starts=starts, offset_ends=ends)
        return reply

    async def DecodeStream(self, request_iterator, context):
        while await context.read() is not grpc.aio.EOF:
            await context.write(pb.DecodeStreamResponse())

    async def DecodeBatchStream(self, request_iterator, context):
        while await context.read() is not grpc.aio.EOF:
            await context.write(pb.DecodeBatchStreamResponse())


async def serve(address, tokenizer, engine):
    server = grpc.aio.server()
    rpc.add_TokenizerServiceServicer_to_server(Floor(contenders.loader(engine)(tokenizer)), server)
    server.add_insecure_port(address)
    await server.start()
    await server.wait_for_termination()


if __name__ == "__main__":
    uvloop.run(serve(*sys.argv[1:]))
