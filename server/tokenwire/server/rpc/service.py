"""Every method of the service, as a listener takes it."""

from collections.abc import Awaitable, Callable
from functools import partial

from tokenwire.server.core.catalog import Catalog
from tokenwire.server.core.duplex import Duplex
from tokenwire.server.core.ledger import Ledger
from tokenwire.server.core.scheduler import Scheduler
from tokenwire.server.rpc.decode_streams import DecodeStreams
from tokenwire.server.rpc.encode_stream import encode_stream
from tokenwire.server.rpc.unary import UnaryCalls
from tokenwire.server.settings import Settings
from tokenwire.server.telemetry.metrics import Metrics
from tokenwire.v1 import tokenizer_pb2 as pb

Answer = Callable[[bytes], Awaitable[bytes]]
Converse = Callable[[Duplex], Awaitable[None]]


class Service:
    name = pb.DESCRIPTOR.services_by_name["TokenizerService"].full_name

    def __init__(
        self,
        settings: Settings,
        catalog: Catalog,
        scheduler: Scheduler,
        ledger: Ledger,
        metrics: Metrics,
    ) -> None:
        unary = UnaryCalls(settings, catalog, scheduler, metrics)
        decode = DecodeStreams(catalog, ledger, metrics)
        self.unary: dict[str, Answer] = {
            "Encode": unary.encode,
            "EncodeBatch": unary.encode_batch,
            "CountTokens": unary.count_tokens,
            "EncodeChat": unary.encode_chat,
            "Decode": unary.decode,
            "DecodeBatch": unary.decode_batch,
            "DecodeChat": unary.decode_chat,
            "LookupTokens": unary.look_up_tokens,
            "GetTokenizer": unary.get_tokenizer,
            "ListTokenizers": unary.list_tokenizers,
        }
        self.streams: dict[str, Converse] = {
            "EncodeStream": partial(encode_stream, unary, scheduler),
            "DecodeStream": decode.single,
            "DecodeBatchStream": decode.batch,
        }
        metrics.add_methods([*self.unary, *self.streams])
