"""The blocking client: it carries out scripts on a gRPC channel."""

import functools
import threading
import time
from collections.abc import Callable, Collection, Generator, Iterable, Sequence
from contextlib import nullcontext
from pathlib import Path
from queue import SimpleQueue
from typing import Any, Concatenate, Generic, ParamSpec, Self, TypeVar, Unpack

import grpc
from google.protobuf.message import Message
from grpc import StatusCode

from ._calls import Calls
from ._channel import TLS, Endpoint
from ._connections import Connections, Place
from ._errors import ClientError, error_of_rpc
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
        self._outbox: SimpleQueue[Message | None] = SimpleQueue()

    def run(self, script: Script[T]) -> T:
        try:
            action = next(script)
            while True:
                try:
                    reply = self._perform(action)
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
            self._outbox.put(None)  # gRPC's sending thread waits on this queue
            self._call = None
        self._note_end(StatusCode.CANCELLED)

    def _note_end(self, code: StatusCode) -> None:
        if self._place:
            self._place.end(code)

    def _perform(self, action: Action) -> Any:
        try:
            match action:
                case Unary(method, request, timeout, anywhere):
                    with self.connections.take(anywhere) as place:
                        return place.start(method, request, timeout)
                case Turn(requests):
                    for each in requests:
                        self._outbox.put(each)
                    if (reply := next(self._call, None)) is None:
                        self._note_end(StatusCode.OK)
                    return reply
                case Dial(method, timeout, anywhere):
                    self.hang_up()
                    self._outbox = SimpleQueue()
                    sent = iter(self._outbox.get, None)
                    self._place = self.connections.take(anywhere)
                    self._call = self._place.start(method, sent, timeout)
                case Pause(seconds):
                    time.sleep(seconds)
        except grpc.RpcError as error:
            self._note_end(error.code())
            raise error_of_rpc(error) from None
        return None


def _blocking(
    script: Callable[Concatenate[Any, P], Script[T]],
) -> Callable[Concatenate[Any, P], T]:
    """A method that runs one of its object's scripts to the end."""

    @functools.wraps(script)
    def method(self: Any, /, *args: P.args, **kwargs: P.kwargs) -> T:
        with self._lock:
            result: T = self._driver.run(script(self._core, *args, **kwargs))
        return result

    return method


class _Stream(Generic[S]):
    def __init__(self, core: S, connections: Connections) -> None:
        self._core = core
        self._driver = _Driver(connections)
        self._lock = threading.Lock()

    def __enter__(self) -> Self:
        self._core.enter()
        return self

    def __exit__(self, *_: object) -> None:
        try:
            self._driver.run(self._core.leave())
        finally:
            self._driver.hang_up()


class DecodeStream(_Stream[Single]):
    """One sequence being decoded. Use it in a `with` block."""

    step = _blocking(Single.step)
    close = _blocking(Single.close)

    @property
    def finish(self) -> Finish | None:
        """None, or why the sequence ended."""
        return self._core.finish


class ChatStream(_Stream[Reply]):
    """One reply being read. Use it in a `with` block."""

    step = _blocking(Reply.step)
    close = _blocking(Reply.close)

    @property
    def finish(self) -> Finish | None:
        """None, or why the reply ended."""
        return self._core.finish


class DecodeBatchStream(_Stream[Batch]):
    """Many sequences being decoded, a whole engine step a message. Use it in a `with` block."""

    step = _blocking(Batch.step)
    close = _blocking(Batch.close)

    def open(self, sequence_id: int, **config: Unpack[DecodeConfig]) -> None:
        """Add a sequence. Nothing is sent yet: it travels with the next `step` or `close`."""
        with self._lock:
            self._core.open(sequence_id, config)

    def open_chat(
        self, sequence_id: int, *, tools: Tools | None = None, **config: Unpack[ChatConfig]
    ) -> None:
        """As `open`, for a sequence that is read as a reply."""
        with self._lock:
            self._core.open_chat(sequence_id, tools, config)


class Client:
    """A connection to a server, or to several replicas. Threads may share it.

    `address` is HOST:PORT, unix:PATH or a list of either. `tokenizer` and `timeout` (seconds, for a
    unary call) are defaults that each call may replace. A call that finds no replica keeps trying
    for `retry_for` seconds. `token` is a bearer token or the Path of a file that holds one, and by
    default $TOKENWIRE_TOKEN.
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
        self._core = Calls(tokenizer, timeout, retry_for)
        endpoint = Endpoint(address, tls, token)
        self._driver = _Driver(Connections(endpoint, grpc, lambda channel: channel.close()))
        self._lock = nullcontext()  # unary calls share no state

    encode = _blocking(Calls.encode)
    encode_batch = _blocking(Calls.encode_batch)
    encode_padded = _blocking(Calls.encode_padded)
    encode_chat = _blocking(Calls.encode_chat)
    count_tokens = _blocking(Calls.count_tokens)
    chunk = _blocking(Calls.chunk)
    chunk_batch = _blocking(Calls.chunk_batch)
    decode = _blocking(Calls.decode)
    decode_batch = _blocking(Calls.decode_batch)
    decode_chat = _blocking(Calls.decode_chat)
    lookup_tokens = _blocking(Calls.lookup_tokens)
    get_tokenizer = _blocking(Calls.get_tokenizer)
    list_tokenizers = _blocking(Calls.list_tokenizers)
    is_serving = _blocking(Calls.is_serving)

    def encode_stream(
        self,
        batches: Iterable[Iterable[Input]],
        *,
        fields: Collection[Field] = (),
        **options: Unpack[EncodeOptions],
    ) -> Generator[list[Encoding], None, None]:
        """Encode batch after batch, in order, reading a few ahead to keep the server busy."""
        encoder = self._core.encoder(fields, options)
        with _Stream(encoder, self._driver.connections) as stream:
            for batch in batches:
                encoder.add(batch)
                if encoder.full():
                    yield stream._driver.run(encoder.take())
            while encoder.pending():
                yield stream._driver.run(encoder.take())

    def decode_stream(self, **options: Unpack[StreamOptions]) -> DecodeStream:
        """Start decoding one sequence."""
        return DecodeStream(self._core.single(options), self._driver.connections)

    def decode_chat_stream(
        self, *, tools: Tools | None = None, **options: Unpack[ChatStreamOptions]
    ) -> ChatStream:
        """Start reading one reply: its content, reasoning and calls."""
        return ChatStream(self._core.reply(tools, options), self._driver.connections)

    def decode_batch_stream(self, **options: Unpack[CallOptions]) -> DecodeBatchStream:
        """Start a stream that sequences join and leave."""
        return DecodeBatchStream(self._core.batch(options), self._driver.connections)

    def stream_text(
        self, ids: Iterable[Ids], **options: Unpack[StreamOptions]
    ) -> Generator[str, None, None]:
        """Turn ids into pieces of text as they come. After a stop, no further id is drawn."""
        with self.decode_stream(**options) as stream:
            for step in ids:
                if text := stream.step(step):
                    yield text
                if stream.finish:
                    return
            if text := stream.close():
                yield text

    def close(self) -> None:
        """Close the connections, and with them any call in flight."""
        self._driver.connections.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
