"""The table of all RPC methods, which every listener serves."""

from collections.abc import Awaitable, Callable
from functools import partial

from tokenwire.server.core.call import Answer, RpcCall, serve_unary
from tokenwire.server.core.catalog import Catalog
from tokenwire.server.core.duplex import Duplex
from tokenwire.server.core.gate import Caller, Gate, StreamMethod, UnaryMethod
from tokenwire.server.core.health import Health
from tokenwire.server.core.scheduler import Scheduler
from tokenwire.server.core.sequence_limits import SequenceLimits
from tokenwire.server.rpc.decode_streams import DecodeStreams
from tokenwire.server.rpc.encode_stream import encode_stream
from tokenwire.server.rpc.json_calls import JsonCall
from tokenwire.server.rpc.standard import StandardServices
from tokenwire.server.rpc.unary import UnaryCalls
from tokenwire.server.rpc.wire import SERVICE

_StreamHandler = Callable[[Duplex], Awaitable[None]]


class Service:
    """Every RPC method by its path, such as `/tokenwire.v1.TokenizerService/Encode`.

    The methods of tokenwire.v1 run inside an `RpcCall`, which gives them the token check, the
    limits and the metrics. Health and reflection do not.
    """

    def __init__(
        self,
        gate: Gate,
        health: Health,
        catalog: Catalog,
        scheduler: Scheduler,
        limits: SequenceLimits,
    ) -> None:
        unary = UnaryCalls(gate.settings, catalog, scheduler)
        decode = DecodeStreams(catalog, limits)
        answers: dict[str, Answer] = {
            "Encode": unary.encode,
            "EncodeBatch": unary.encode_batch,
            "CountTokens": unary.count_tokens,
            "Chunk": unary.chunk,
            "EncodeChat": unary.encode_chat,
            "Decode": unary.decode,
            "DecodeBatch": unary.decode_batch,
            "DecodeChat": unary.decode_chat,
            "LookupTokens": unary.look_up_tokens,
            "GetTokenizer": unary.get_tokenizer,
            "ListTokenizers": unary.list_tokenizers,
        }
        stream_handlers: dict[str, _StreamHandler] = {
            "EncodeStream": partial(encode_stream, unary, scheduler),
            "DecodeStream": decode.single,
            "DecodeBatchStream": decode.batch,
        }
        gate.metrics.add_methods([*answers, *stream_handlers])

        standard = StandardServices(gate, health)
        self.unary: dict[str, UnaryMethod] = standard.unary
        self.streams: dict[str, StreamMethod] = standard.streams
        # The unary methods of tokenwire.v1 again, with their messages as JSON.
        self.in_json: dict[str, UnaryMethod] = {}
        for name, answer in answers.items():
            path = f"/{SERVICE}/{name}"
            self.unary[path] = partial(serve_unary, gate, name, answer)
            in_json = JsonCall(name, answer, catalog, scheduler)
            self.in_json[path] = partial(serve_unary, gate, name, in_json)
        for name, handler in stream_handlers.items():
            self.streams[f"/{SERVICE}/{name}"] = partial(_serve_stream, gate, name, handler)


async def _serve_stream(gate: Gate, method: str, handler: _StreamHandler, caller: Caller) -> None:
    with RpcCall(gate, method, caller) as call:
        await handler(Duplex(call))
