"""Every method by its path, behind the gate, as a listener takes it."""

from collections.abc import Awaitable, Callable
from functools import partial

from tokenwire.server.core.call import Answer, RpcCall, serve_unary
from tokenwire.server.core.catalog import Catalog
from tokenwire.server.core.duplex import Duplex
from tokenwire.server.core.gate import Caller, Gate, Stream, Unary
from tokenwire.server.core.health import Health
from tokenwire.server.core.scheduler import Scheduler
from tokenwire.server.core.sequence_limits import SequenceLimits
from tokenwire.server.rpc.decode_streams import DecodeStreams
from tokenwire.server.rpc.encode_stream import encode_stream
from tokenwire.server.rpc.json_calls import JsonCall
from tokenwire.server.rpc.standard import StandardServices
from tokenwire.server.rpc.unary import UnaryCalls
from tokenwire.server.rpc.wire import SERVICE

_Converse = Callable[[Duplex], Awaitable[None]]


class Service:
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
        conversations: dict[str, _Converse] = {
            "EncodeStream": partial(encode_stream, unary, scheduler),
            "DecodeStream": decode.single,
            "DecodeBatchStream": decode.batch,
        }
        gate.metrics.add_methods([*answers, *conversations])

        standard = StandardServices(gate, health)
        self.unary: dict[str, Unary] = standard.unary
        self.streams: dict[str, Stream] = standard.streams
        # The same calls as `unary`'s own, with their messages as JSON.
        self.in_json: dict[str, Unary] = {}
        for name, answer in answers.items():
            path = f"/{SERVICE}/{name}"
            self.unary[path] = partial(serve_unary, gate, name, answer)
            in_json = JsonCall(name, answer, catalog, scheduler)
            self.in_json[path] = partial(serve_unary, gate, name, in_json)
        for name, converse in conversations.items():
            self.streams[f"/{SERVICE}/{name}"] = partial(_converse, gate, name, converse)


async def _converse(gate: Gate, method: str, converse: _Converse, caller: Caller) -> None:
    with RpcCall(gate, method, caller) as call:
        await converse(Duplex(call))
