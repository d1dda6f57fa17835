"""The asyncio client, which runs the scripts of `_calls` and `_streams` on grpc.aio channels."""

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

from ._calls import ClientCore
from ._channel import TLS, Endpoint
from ._connections import ConnectionLease, Connections
from ._errors import ClientError, UnavailableError, error_of
from ._multiplexer import Multiplexer
from ._script import Action, Exchange, OpenStream, Pause, Script, T, UnaryCall, signature_as_method
from ._streams import ChatSequence, ResumableStream, SequenceBatch, TextSequence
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
S = TypeVar("S", bound=ResumableStream)


class _Driver:
    """Performs the actions of scripts. It holds at most one streaming call."""

    def __init__(self, connections: Connections) -> None:
        self.connections = connections
        self._call: Any = None
        self._lease: ConnectionLease | None = None
        self._outbox: asyncio.Queue[Message | None] = asyncio.Queue()

    async def run(self, script: Script[T]) -> T:
        """Run a script to its end, and return its result."""
        try:
            action = next(script)
            while True:
                try:
                    response = await self._perform(action)
                except ClientError as error:
                    action = script.throw(error)
                else:
                    action = script.send(response)
        except StopIteration as end:
            result: T = end.value
            return result

    def cancel_call(self) -> None:
        """Cancel the streaming call, if there is one, and release its connection."""
        if self._call is not None:
            self._call.cancel()
            self._outbox.put_nowait(None)  # gRPC's sending task waits on this queue
            self._call = None
        self._note_end(StatusCode.CANCELLED)

    def _note_end(self, code: StatusCode) -> None:
        if self._lease:
            self._lease.end(code)

    async def _perform(self, action: Action) -> Any:
        try:
            match action:
                case UnaryCall(method, request, timeout, ignores_health):
                    with self.connections.lease(ignores_health) as lease:
                        return await lease.start(method, request, timeout)
                case Exchange(requests):
                    for each in requests:
                        self._outbox.put_nowait(each)
                    if isinstance(response := await self._call.read(), Message):
                        return response
                    self._note_end(StatusCode.OK)
                case OpenStream(method, timeout, ignores_health):
                    self.cancel_call()
                    self._outbox = asyncio.Queue()
                    sent = _until_none(self._outbox)
                    self._lease = self.connections.lease(ignores_health)
                    self._call = self._lease.start(method, sent, timeout)
                case Pause(seconds):
                    await asyncio.sleep(seconds)
        except aio.AioRpcError as error:
            self._note_end(error.code())
            raise error_of(error.code(), error.details()) from None
        except asyncio.CancelledError:
            # grpc.aio also raises this for a call whose channel was closed. It is passed on only if
            # the caller's own task is being cancelled.
            if (task := asyncio.current_task()) and task.cancelling():
                raise
            raise UnavailableError("the call was cancelled") from None
        return None


async def _until_none(queue: asyncio.Queue[Message | None]) -> AsyncIterator[Message]:
    while (request := await queue.get()) is not None:
        yield request


async def _each(values: Iterable[T] | AsyncIterable[T]) -> AsyncIterator[T]:
    """Yield the items of an iterable, whether or not it is asynchronous."""
    if isinstance(values, AsyncIterable):
        async for value in values:
            yield value
    else:
        for value in values:
            yield value


def _awaitable(
    script: Callable[Concatenate[Any, P], Script[T]],
) -> Callable[Concatenate[Any, P], Coroutine[Any, Any, T]]:
    """Return a coroutine method that runs a script of its object's `_core` to the end."""

    @functools.wraps(script)
    async def method(self: Any, /, *args: P.args, **kwargs: P.kwargs) -> T:
        async with self._lock:
            result: T = await self._driver.run(script(self._core, *args, **kwargs))
        return result

    method.__signature__ = signature_as_method(script)  # type: ignore[attr-defined]
    return method


class _Stream(Generic[S]):
    """The base of the public streams. It ends the gRPC call when the block is left."""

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
            self._driver.cancel_call()


class AsyncDecodeStream(_Stream[TextSequence]):
    """A stream that decodes one sequence as it is generated. Use it in an `async with` block.

    `AsyncClient.decode_stream` makes one. If its replica is lost, the stream resumes on another,
    and no text is lost or repeated.
    """

    step = _awaitable(TextSequence.step)
    close = _awaitable(TextSequence.close)

    @property
    def finish(self) -> Finish | None:
        """Why the sequence ended, or None if it has not ended."""
        return self._core.finish


class AsyncChatStream(_Stream[ChatSequence]):
    """A stream that reads one reply as it is generated. Use it in an `async with` block.

    `AsyncClient.decode_chat_stream` makes one. It separates the content, the reasoning and the tool
    calls.
    """

    step = _awaitable(ChatSequence.step)
    close = _awaitable(ChatSequence.close)

    @property
    def finish(self) -> Finish | None:
        """Why the reply ended, or None if it has not ended."""
        return self._core.finish


class AsyncDecodeBatchStream(_Stream[SequenceBatch]):
    """A stream that decodes many sequences at once. Use it in an `async with` block.

    `AsyncClient.decode_batch_stream` makes one. Each `step` sends one message, which carries the
    new ids of all the sequences.
    """

    step = _awaitable(SequenceBatch.step)
    close = _awaitable(SequenceBatch.close)

    def open(self, sequence_id: int, **config: Unpack[DecodeConfig]) -> None:
        """Add a sequence under an id of your choice, with the config of `Client.decode_stream`.

        Nothing is sent until the next `step` or `close`. Do not await this method.
        """
        self._core.open(sequence_id, config)

    def open_chat(
        self, sequence_id: int, *, tools: Tools | None = None, **config: Unpack[ChatConfig]
    ) -> None:
        """Add a sequence as `open` does, with the options of `Client.decode_chat_stream`."""
        self._core.open_chat(sequence_id, tools, config)


class AsyncClient:
    """An asyncio client of a Tokenwire server. The tasks of one event loop may share it.

        async with AsyncClient("127.0.0.1:50051") as client:
            encoding = await client.encode("Hello")

    It takes the same arguments as `Client`, and has the same methods, and also `multiplexer`.
    """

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
        self._core = ClientCore(tokenizer, timeout, retry_for)
        self._driver = _Driver(Connections(Endpoint(address, tls, token), aio, self._close_channel))
        self._closing: set[asyncio.Task[None]] = set()
        self._lock = nullcontext()  # Unary calls share no state.

    encode = _awaitable(ClientCore.encode)
    encode_batch = _awaitable(ClientCore.encode_batch)
    encode_padded = _awaitable(ClientCore.encode_padded)
    encode_chat = _awaitable(ClientCore.encode_chat)
    count_tokens = _awaitable(ClientCore.count_tokens)
    chunk = _awaitable(ClientCore.chunk)
    chunk_batch = _awaitable(ClientCore.chunk_batch)
    decode = _awaitable(ClientCore.decode)
    decode_batch = _awaitable(ClientCore.decode_batch)
    decode_chat = _awaitable(ClientCore.decode_chat)
    lookup_tokens = _awaitable(ClientCore.lookup_tokens)
    get_tokenizer = _awaitable(ClientCore.get_tokenizer)
    list_tokenizers = _awaitable(ClientCore.list_tokenizers)
    is_serving = _awaitable(ClientCore.is_serving)

    async def encode_stream(
        self,
        batches: Iterable[Iterable[Input]] | AsyncIterable[Iterable[Input]],
        *,
        fields: Collection[Field] = (),
        **options: Unpack[EncodeOptions],
    ) -> AsyncGenerator[list[Encoding], None]:
        """Encode a series of batches, and yield a list of `Encoding` for each batch, in order.

        It reads up to four batches ahead, to keep the server busy. `fields` and the options are
        those of `encode`.
        """
        encoder = self._core.new_encode_stream(fields, options)
        async with _Stream(encoder, self._driver.connections) as stream:
            async for batch in _each(batches):
                encoder.add(batch)
                if encoder.is_full():
                    yield await stream._driver.run(encoder.take())
            while encoder.has_pending():
                yield await stream._driver.run(encoder.take())

    def decode_stream(self, **options: Unpack[StreamOptions]) -> AsyncDecodeStream:
        """Return a stream that decodes one sequence as a model generates it.

            async with client.decode_stream(stop_strings=["!"]) as stream:
                text = await stream.step(15496)  # "Hello" with gpt2
                text += await stream.close()

        The options are:

        - `prompt_ids` is what came before the sequence, so that a leading space comes out right.
        - `stop_strings` and `stop_ids` end the sequence. By default nothing does, not even the
          end-of-sequence token.
        - `include_stop=True` keeps the text of the stop.
        - `min_tokens` ignores any stop within that many generated ids.
        - `skip_special_tokens=False` keeps the text of special tokens.
        - `resume_ids` has generated ids whose text you already have, from an earlier stream.
        - `timeout` covers the stream's whole life, and by default there is none.
        """
        return AsyncDecodeStream(self._core.new_text_stream(options), self._driver.connections)

    def decode_chat_stream(
        self, *, tools: Tools | None = None, **options: Unpack[ChatStreamOptions]
    ) -> AsyncChatStream:
        """Return a stream that reads one reply into its content, reasoning and tool calls.

        Without `tools`, no text is read as a call. `return_parts=True` fills in each delta's
        `parts`. The other options are those of `decode_stream`, and stop strings match only the
        content. Pass the prompt as `prompt_ids`, since some prompts open the reasoning.
        """
        return AsyncChatStream(self._core.new_chat_stream(tools, options), self._driver.connections)

    def decode_batch_stream(self, **options: Unpack[CallOptions]) -> AsyncDecodeBatchStream:
        """Return a stream that decodes many sequences, with one message for each engine step.

        async with client.decode_batch_stream() as batch:
            batch.open(1)
            step = await batch.step({1: 15496})  # step.texts is {1: "Hello"} with gpt2
        """
        return AsyncDecodeBatchStream(
            self._core.new_batch_stream(options), self._driver.connections
        )

    def multiplexer(self, **options: Unpack[CallOptions]) -> Multiplexer:
        """Return a `Multiplexer`, through which many tasks share one batch stream."""
        driver = _Driver(self._driver.connections)
        return Multiplexer(self._core.new_batch_stream(options), driver.run, driver.cancel_call)

    async def stream_text(
        self, ids: Iterable[Ids] | AsyncIterable[Ids], **options: Unpack[StreamOptions]
    ) -> AsyncGenerator[str, None]:
        """Decode ids as they arrive, singly or in lists, and yield each new piece of text.

        With gpt2, `[15496, 995]` yields "Hello" and then " world". A piece never ends in the middle
        of a character. After a stop, no further id is read. The options are those of
        `decode_stream`.
        """
        async with self.decode_stream(**options) as stream:
            async for step in _each(ids):
                if text := await stream.step(step):
                    yield text
                if stream.finish:
                    return
            if text := await stream.close():
                yield text

    async def close(self) -> None:
        """Close the client's connections, which ends any call in flight."""
        self._driver.connections.close()
        await asyncio.gather(*self._closing)

    def _close_channel(self, channel: aio.Channel) -> None:
        self._closing.add(task := asyncio.create_task(channel.close()))
        task.add_done_callback(self._closing.discard)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()
