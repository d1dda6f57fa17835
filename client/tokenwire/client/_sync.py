"""The blocking client, which runs the scripts of `_calls` and `_streams` on gRPC channels."""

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

from ._calls import ClientCore
from ._channel import TLS, Endpoint
from ._connections import ConnectionLease, Connections
from ._errors import ClientError, error_of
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
        self._outbox: SimpleQueue[Message | None] = SimpleQueue()

    def run(self, script: Script[T]) -> T:
        """Run a script to its end, and return its result."""
        try:
            action = next(script)
            while True:
                try:
                    response = self._perform(action)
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
            self._outbox.put(None)  # gRPC's sending thread waits on this queue
            self._call = None
        self._note_end(StatusCode.CANCELLED)

    def _note_end(self, code: StatusCode) -> None:
        if self._lease:
            self._lease.end(code)

    def _perform(self, action: Action) -> Any:
        try:
            match action:
                case UnaryCall(method, request, timeout, ignores_health):
                    with self.connections.lease(ignores_health) as lease:
                        return lease.start(method, request, timeout)
                case Exchange(requests):
                    for each in requests:
                        self._outbox.put(each)
                    if (response := next(self._call, None)) is None:
                        self._note_end(StatusCode.OK)
                    return response
                case OpenStream(method, timeout, ignores_health):
                    self.cancel_call()
                    self._outbox = SimpleQueue()
                    sent = iter(self._outbox.get, None)
                    self._lease = self.connections.lease(ignores_health)
                    self._call = self._lease.start(method, sent, timeout)
                case Pause(seconds):
                    time.sleep(seconds)
        except grpc.RpcError as error:
            self._note_end(error.code())
            raise error_of(error.code(), error.details()) from None
        return None


def _blocking(
    script: Callable[Concatenate[Any, P], Script[T]],
) -> Callable[Concatenate[Any, P], T]:
    """Return a method that runs a script of its object's `_core` to the end."""

    @functools.wraps(script)
    def method(self: Any, /, *args: P.args, **kwargs: P.kwargs) -> T:
        with self._lock:
            result: T = self._driver.run(script(self._core, *args, **kwargs))
        return result

    method.__signature__ = signature_as_method(script)  # type: ignore[attr-defined]
    return method


class _Stream(Generic[S]):
    """The base of the public streams. It ends the gRPC call when the block is left."""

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
            self._driver.cancel_call()


class DecodeStream(_Stream[TextSequence]):
    """A stream that decodes one sequence as it is generated. Use it in a `with` block.

    `Client.decode_stream` makes one. If its replica is lost, the stream resumes on another, and no
    text is lost or repeated.
    """

    step = _blocking(TextSequence.step)
    close = _blocking(TextSequence.close)

    @property
    def finish(self) -> Finish | None:
        """Why the sequence ended, or None if it has not ended."""
        return self._core.finish


class ChatStream(_Stream[ChatSequence]):
    """A stream that reads one reply as it is generated. Use it in a `with` block.

    `Client.decode_chat_stream` makes one. It separates the content, the reasoning and the tool
    calls.
    """

    step = _blocking(ChatSequence.step)
    close = _blocking(ChatSequence.close)

    @property
    def finish(self) -> Finish | None:
        """Why the reply ended, or None if it has not ended."""
        return self._core.finish


class DecodeBatchStream(_Stream[SequenceBatch]):
    """A stream that decodes many sequences at once. Use it in a `with` block.

    `Client.decode_batch_stream` makes one. Each `step` sends one message, which carries the new ids
    of all the sequences.
    """

    step = _blocking(SequenceBatch.step)
    close = _blocking(SequenceBatch.close)

    def open(self, sequence_id: int, **config: Unpack[DecodeConfig]) -> None:
        """Add a sequence under an id of your choice, with the config of `Client.decode_stream`.

        Nothing is sent until the next `step` or `close`.
        """
        with self._lock:
            self._core.open(sequence_id, config)

    def open_chat(
        self, sequence_id: int, *, tools: Tools | None = None, **config: Unpack[ChatConfig]
    ) -> None:
        """Add a sequence as `open` does, with the options of `Client.decode_chat_stream`."""
        with self._lock:
            self._core.open_chat(sequence_id, tools, config)


class Client:
    """A blocking client of a Tokenwire server, or of several replicas. Threads may share it.

        with Client("127.0.0.1:50051") as client:
            client.encode("Hello").ids  # [15496] with gpt2

    - `address` is HOST:PORT, unix:PATH, or a list of either kind.
    - `tokenizer` is the name of the tokenizer to use. By default it is the server's first.
    - `timeout` is the seconds that a unary call may take, including retries. None is no limit.
    - `retry_for` is the seconds for which a call keeps looking for a replica that answers.
    - `tls` is a `TLS`. Without it, the connection is not encrypted.
    - `token` is a bearer token, or the `Path` of a file that holds one. By default it is the value
      of `TOKENWIRE_TOKEN`.

    A call may give its own `timeout` and `tokenizer`, and a `fingerprint` to insist on one version
    of the tokenizer. A call that fails raises a `ClientError`.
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
        endpoint = Endpoint(address, tls, token)
        self._driver = _Driver(Connections(endpoint, grpc, lambda channel: channel.close()))
        self._lock = nullcontext()  # Unary calls share no state.

    encode = _blocking(ClientCore.encode)
    encode_batch = _blocking(ClientCore.encode_batch)
    encode_padded = _blocking(ClientCore.encode_padded)
    encode_chat = _blocking(ClientCore.encode_chat)
    count_tokens = _blocking(ClientCore.count_tokens)
    chunk = _blocking(ClientCore.chunk)
    chunk_batch = _blocking(ClientCore.chunk_batch)
    decode = _blocking(ClientCore.decode)
    decode_batch = _blocking(ClientCore.decode_batch)
    decode_chat = _blocking(ClientCore.decode_chat)
    lookup_tokens = _blocking(ClientCore.lookup_tokens)
    get_tokenizer = _blocking(ClientCore.get_tokenizer)
    list_tokenizers = _blocking(ClientCore.list_tokenizers)
    is_serving = _blocking(ClientCore.is_serving)

    def encode_stream(
        self,
        batches: Iterable[Iterable[Input]],
        *,
        fields: Collection[Field] = (),
        **options: Unpack[EncodeOptions],
    ) -> Generator[list[Encoding], None, None]:
        """Encode a series of batches, and yield a list of `Encoding` for each batch, in order.

        It reads up to four batches ahead, to keep the server busy. `fields` and the options are
        those of `encode`.
        """
        encoder = self._core.new_encode_stream(fields, options)
        with _Stream(encoder, self._driver.connections) as stream:
            for batch in batches:
                encoder.add(batch)
                if encoder.is_full():
                    yield stream._driver.run(encoder.take())
            while encoder.has_pending():
                yield stream._driver.run(encoder.take())

    def decode_stream(self, **options: Unpack[StreamOptions]) -> DecodeStream:
        """Return a stream that decodes one sequence as a model generates it.

            with client.decode_stream(stop_strings=["!"]) as stream:
                text = stream.step(15496)  # "Hello" with gpt2
                text += stream.close()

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
        return DecodeStream(self._core.new_text_stream(options), self._driver.connections)

    def decode_chat_stream(
        self, *, tools: Tools | None = None, **options: Unpack[ChatStreamOptions]
    ) -> ChatStream:
        """Return a stream that reads one reply into its content, reasoning and tool calls.

        Without `tools`, no text is read as a call. `return_parts=True` fills in each delta's
        `parts`. The other options are those of `decode_stream`, and stop strings match only the
        content. Pass the prompt as `prompt_ids`, since some prompts open the reasoning.
        """
        return ChatStream(self._core.new_chat_stream(tools, options), self._driver.connections)

    def decode_batch_stream(self, **options: Unpack[CallOptions]) -> DecodeBatchStream:
        """Return a stream that decodes many sequences, with one message for each engine step.

        with client.decode_batch_stream() as batch:
            batch.open(1)
            step = batch.step({1: 15496})  # step.texts is {1: "Hello"} with gpt2
        """
        return DecodeBatchStream(self._core.new_batch_stream(options), self._driver.connections)

    def stream_text(
        self, ids: Iterable[Ids], **options: Unpack[StreamOptions]
    ) -> Generator[str, None, None]:
        """Decode ids as they arrive, singly or in lists, and yield each new piece of text.

        With gpt2, `[15496, 995]` yields "Hello" and then " world". A piece never ends in the middle
        of a character. After a stop, no further id is read. The options are those of
        `decode_stream`.
        """
        with self.decode_stream(**options) as stream:
            for step in ids:
                if text := stream.step(step):
                    yield text
                if stream.finish:
                    return
            if text := stream.close():
                yield text

    def close(self) -> None:
        """Close the client's connections, which ends any call in flight."""
        self._driver.connections.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
