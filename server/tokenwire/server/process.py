"""One serving process: a gRPC server, its loop and its pool, from start to drain."""

import asyncio
import contextlib
import gc
from collections.abc import AsyncIterator, Awaitable, Callable
from functools import partial

import grpc

from tokenwire.engine import Tokenizer
from tokenwire.server.core.catalog import Catalog
from tokenwire.server.core.gate import Calls, Duplex
from tokenwire.server.core.pool import Pool
from tokenwire.server.core.scheduler import Scheduler
from tokenwire.server.errors import StartError
from tokenwire.server.listeners.standard import add_standard_services
from tokenwire.server.rpc.decode_streams import DecodeStreams
from tokenwire.server.rpc.encode_stream import encode_stream
from tokenwire.server.rpc.jobs import Bytes
from tokenwire.server.rpc.unary import Service
from tokenwire.server.settings import Settings
from tokenwire.server.telemetry.metrics import Metrics, Reading
from tokenwire.v1 import tokenizer_pb2 as pb

SERVICE_NAME = pb.DESCRIPTOR.services_by_name["TokenizerService"].full_name


class Server:
    def __init__(
        self, settings: Settings, tokenizers: dict[str, Tokenizer], snapshot: Bytes
    ) -> None:
        self._settings = settings
        self._metrics = Metrics()
        self._calls = Calls(settings, self._metrics)
        self._pool = Pool(settings, snapshot)
        catalog = Catalog(tokenizers, settings.limits)
        self._scheduler = Scheduler(catalog, self._pool)
        self._streams = DecodeStreams(catalog, self._metrics)

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Serve for the length of the block, and drain after it."""
        settings = self._settings
        async with self._pool:
            server = grpc.aio.server(handlers=[self._handlers()], options=_options(settings))
            health = await add_standard_services(server, self._calls, SERVICE_NAME)
            _bind(server, settings)
            # Otherwise each full collection walks the vocabularies while streams wait.
            gc.freeze()
            await server.start()
            sweeper = asyncio.create_task(self._calls.end_idle_streams())
            try:
                yield
            finally:
                await health.enter_graceful_shutdown()
                await asyncio.sleep(settings.drain_delay)
                loop = asyncio.get_running_loop()
                deadline = loop.time() + settings.drain_timeout
                # The port stays open meanwhile, so that health can say NOT_SERVING.
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(self._calls.drain(), settings.drain_timeout)
                await server.stop(max(deadline - loop.time(), 0))
                sweeper.cancel()

    async def read_metrics(self) -> Reading:
        return self._metrics.read(
            open_sequences=self._streams.ledger.count,
            queue_bytes=self._scheduler.queued_bytes,
            queue_tasks=self._pool.waiting_tasks,
            worker_restarts=self._pool.restarts,
        )

    def _handlers(self) -> grpc.GenericRpcHandler:
        """Handlers with no serializers: they take and give bytes."""
        service = Service(self._scheduler, self._metrics)
        unary = {
            "Encode": service.encode,
            "EncodeBatch": service.encode_batch,
            "CountTokens": service.count_tokens,
            "EncodeChat": service.encode_chat,
            "Decode": service.decode,
            "DecodeBatch": service.decode_batch,
            "LookupTokens": service.look_up_tokens,
            "GetTokenizer": service.get_tokenizer,
            "ListTokenizers": service.list_tokenizers,
        }
        streams: dict[str, Callable[[Duplex], Awaitable[None]]] = {
            "EncodeStream": partial(encode_stream, service),
            "DecodeStream": self._streams.single,
            "DecodeBatchStream": self._streams.batch,
        }
        handlers = {name: self._calls.unary(name, answer) for name, answer in unary.items()}
        handlers |= {name: self._calls.stream(name, talk) for name, talk in streams.items()}
        return grpc.method_handlers_generic_handler(SERVICE_NAME, handlers)


def _options(settings: Settings) -> list[tuple[str, int]]:
    return [
        ("grpc.so_reuseport", settings.processes > 1),
        ("grpc.max_receive_message_length", settings.limits.max_request_bytes),
        ("grpc.enable_channelz", False),  # its counters are not served, and cost every message
        # By default a client that pings more often than every five minutes is thrown out.
        ("grpc.http2.min_ping_interval_without_data_ms", 1000),
        ("grpc.keepalive_permit_without_calls", True),
        # Our own pings find callers that have vanished, and so free their sequences.
        ("grpc.keepalive_time_ms", 60_000),
    ]


def _bind(server: grpc.aio.Server, settings: Settings) -> None:
    try:
        if tls := settings.tls:
            credentials = grpc.ssl_server_credentials(
                [(tls.key, tls.cert)], tls.client_ca, require_client_auth=bool(tls.client_ca)
            )
            server.add_secure_port(settings.listen, credentials)
        else:
            server.add_insecure_port(settings.listen)
    except RuntimeError:
        raise StartError(f"cannot listen on {settings.listen}") from None
