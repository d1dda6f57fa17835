"""The asyncio client: it carries out scripts on a grpc.aio channel."""

import asyncio
import functools
from collections.abc import (
    AsyncGenerator,
    AsyncIterable,
    AsyncIterator,
    Callable,
    Collection,
    Coroutine,
    Iterable,
    Sequence,
)
from contextlib import nullcontext
from pathlib import Path
from typing import Any, Concatenate, Generic, ParamSpec, Self, TypeVar, Unpack

from google.protobuf.message import Message
from grpc import StatusCode, aio

from ._calls import Calls
from ._channel import TLS, Endpoint
from ._connections import Connections, Place
from ._errors import ClientError, UnavailableError, error_of_rpc
from ._multiplexer import Multiplexer
from ._script import Action, Dial, Pause, Script, T, Turn, Unary
from ._streams import Batch, Reply, Single, Stream
from ._values import (
    CallOptions,
    ChatConfig,
    ChatStreamOptions,
    DecodeConfig,
    EncodeOptions,
    Encoding,
    Field,
    Finish,
    Ids,
    Input,
    StreamOptions,
    Tools,
)

P = ParamSpec("P")
S = TypeVar("S", bound=Stream)


class _Driver:
    """Runs scripts. It holds at most one streaming call."""

    def __init__(self, connections: Connections) -> None:
        self.connections = connections
        self._call: Any = None
        self._place: Place | None = None
        self._outbox: asyncio.Queue[Message | None] = asyncio.Queue()

    async def run(self, script: Script[T]) -> T:
        try:
            action = next(script)
            while True:
                try:
                    reply = await self._perform(action)
                except ClientError as error:
                    action = script.throw(error)
                else:
                    action = script.send(reply)
        except StopIteration as end:
            result: T = end.value
            return result

    def hang_up(self) -> None:
        if self._call is not None:
            self._call.cancel()
            self._outbox.put_nowait(None)  # gRPC's sending task waits on this queue
            self._call = None
        self._note_end(StatusCode.CANCELLED)

    def _note_end(self, code: StatusCode) -> None:
        if self._place:
            self._place.end(code)

    async def _perform(self, action: Action) -> Any:
        try:
            match action:
                case Unary(method, request, timeout, anywhere):
                    with self.connections.take(anywhere) as place:
                        return await place.start(method, request, timeout)
                case Turn(requests):
                    for each in requests:
                        self._outbox.put_nowait(each)
                    if isinstance(reply := await self._call.read(), Message):
                        return reply
                    self._note_end(StatusCode.OK)
                case Dial(method, timeout, anywhere):
                    self.hang_up()
                    self._outbox = asyncio.Queue()
                    sent = _until_none(self._outbox)
                    self._place = self.connections.take(anywhere)
                    self._call = self._place.start(method, sent, timeout)
                case Pause(seconds):
                    await asyncio.sleep(seconds)
        except aio.AioRpcError as error:
            self._note_end(error.code())
            raise error_of_rpc(error) from None
        except asyncio.CancelledError:
            # grpc.aio raises this for a call whose channel was closed, too. Only the cancellation
            # of the caller's own task may pass as one.
            if (task := asyncio.current_task()) and task.cancelling():
                raise
            raise UnavailableError("the call was cancelled") from None
        return None


async def _until_none(queue: asyncio.Queue[Message | None]) -> AsyncIterator[Message]:
    while (request := await queue.get()) is not None:
        yield request


async def _each(values: Iterable[T] | AsyncIterable[T]) -> AsyncIterator[T]:
    if isinstance(values, AsyncIterable):
        async for value in values:
            yield value
    else:
        for value in values:
            yield value


def _awaitable(
    script: Callable[Concatenate[Any, P], Script[T]],
) -> Callable[Concatenate[Any, P], Coroutine[Any, Any, T]]:
    """A coroutine method that runs one of its object's scripts to the end."""

    @functools.wraps(script)
    async def method(self: Any, /, *args: P.args, **kwargs: P.kwargs) -> T:
        async with self._lock:
            result: T = await self._driver.run(script(self._core, *args, **kwargs))
        return result

    return method


class _Stream(Generic[S]):
    def __init__(self, core: S, connections: Connections) -> None:
        self._core = core
        self._driver = _Driver(connections)
        self._lock = asyncio.Lock()

    async def __aenter__(self) -> Self:
        self._core.enter()
        return self

    async def __aexit__(self, *_: object) -> None:
        try:
            await self._driver.run(self._core.leave())
        finally:
            self._driver.hang_up()


class AsyncDecodeStream(_Stream[Single]):
    """One sequence being decoded. Use it in an `async with` block."""

    step = _awaitable(Single.step)
    close = _awaitable(Single.close)

    @property
    def finish(self) -> Finish | None:
        """None, or why the sequence ended."""
        return self._core.finish


class AsyncChatStream(_Stream[Reply]):
    """One reply being read. Use it in an `async with` block."""

    step = _awaitable(Reply.step)
    close = _awaitable(Reply.close)

    @property
    def finish(self) -> Finish | None:
        """None, or why the reply ended."""
        return self._core.finish


class AsyncDecodeBatchStream(_Stream[Batch]):
    """Many sequences being decoded, a whole engine step a message. Use it in `async with`."""

    step = _awaitable(Batch.step)
    close = _awaitable(Batch.close)

    def open(self, sequence_id: int, **config: Unpack[DecodeConfig]) -> None:
        """Add a sequence. Nothing is sent yet: it travels with the next `step` or `close`."""
        self._core.open(sequence_id, config)

    def open_chat(
        self, sequence_id: int, *, tools: Tools | None = None, **config: Unpack[ChatConfig]
    ) -> None:
        """As `open`, for a sequence that is read as a reply."""
        self._core.open_chat(sequence_id, tools, config)


class AsyncClient:
    """`Client` for asyncio, with a multiplexer besides. The tasks of one loop share it."""

    def __init__(
        self,
        address: str | Sequence[str] = "127.0.0.1:50051",
        *,
        tokenizer: str = "",
        timeout: float | None = 60,
        retry_for: float = 5,
        tls: TLS | None = None,
        token: str | Path | None = None,
    ) -> None:
        self._core = Calls(tokenizer, timeout, retry_for)
        self._driver = _Driver(Connections(Endpoint(address, tls, token), aio, self._close_channel))
        self._closing: set[asyncio.Task[None]] = set()
        self._lock = nullcontext()  # unary calls share no state

    encode = _awaitable(Calls.encode)
    encode_batch = _awaitable(Calls.encode_batch)
    encode_padded = _awaitable(Calls.encode_padded)
    encode_chat = _awaitable(Calls.encode_chat)
    count_tokens = _awaitable(Calls.count_tokens)
    chunk = _awaitable(Calls.chunk)
    chunk_batch = _awaitable(Calls.chunk_batch)
    decode = _awaitable(Calls.decode)
    decode_batch = _awaitable(Calls.decode_batch)
    decode_chat = _awaitable(Calls.decode_chat)
    lookup_tokens = _awaitable(Calls.lookup_tokens)
    get_tokenizer = _awaitable(Calls.get_tokenizer)
    list_tokenizers = _awaitable(Calls.list_tokenizers)
    is_serving = _awaitable(Calls.is_serving)

    async def encode_stream(
        self,
        batches: Iterable[Iterable[Input]] | AsyncIterable[Iterable[Input]],
        *,
        fields: Collection[Field] = (),
        **options: Unpack[EncodeOptions],
    ) -> AsyncGenerator[list[Encoding], None]:
        """Encode batch after batch, in order, reading a few ahead to keep the server busy."""
        encoder = self._core.encoder(fields, options)
        async with _Stream(encoder, self._driver.connections) as stream:
            async for batch in _each(batches):
                encoder.add(batch)
                if encoder.full():
                    yield await stream._driver.run(encoder.take())
            while encoder.pending():
                yield await stream._driver.run(encoder.take())

    def decode_stream(self, **options: Unpack[StreamOptions]) -> AsyncDecodeStream:
        """Start decoding one sequence."""
        return AsyncDecodeStream(self._core.single(options), self._driver.connections)

    def decode_chat_stream(
        self, *, tools: Tools | None = None, **options: Unpack[ChatStreamOptions]
    ) -> AsyncChatStream:
        """Start reading one reply: its content, reasoning and calls."""
        return AsyncChatStream(self._core.reply(tools, options), self._driver.connections)

    def decode_batch_stream(self, **options: Unpack[CallOptions]) -> AsyncDecodeBatchStream:
        """Start a stream that sequences join and leave."""
        return AsyncDecodeBatchStream(self._core.batch(options), self._driver.connections)

    def multiplexer(self, **options: Unpack[CallOptions]) -> Multiplexer:
        """Start a batch stream that many tasks share, each with a stream of its own."""
        driver = _Driver(self._driver.connections)
        return Multiplexer(self._core.batch(options), driver.run, driver.hang_up)

    async def stream_text(
        self, ids: Iterable[Ids] | AsyncIterable[Ids], **options: Unpack[StreamOptions]
    ) -> AsyncGenerator[str, None]:
        """Turn ids into pieces of text as they come. After a stop, no further id is drawn."""
        async with self.decode_stream(**options) as stream:
            async for step in _each(ids):
                if text := await stream.step(step):
                    yield text
                if stream.finish:
                    return
            if text := await stream.close():
                yield text

    async def close(self) -> None:
        """Close the connections, and with them any call in flight."""
        self._driver.connections.close()
        await asyncio.gather(*self._closing)

    def _close_channel(self, channel: aio.Channel) -> None:
        self._closing.add(task := asyncio.create_task(channel.close()))
        task.add_done_callback(self._closing.discard)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()
