"""The backend that uses a tokenizer on a server."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import asdict
from functools import cached_property
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeVar

from tokenwire.cli.backend import Backend, TokenizedText
from tokenwire.cli.workers import Submit
from tokenwire.client import (
    TLS,
    Client,
    ClientError,
    FailedPreconditionError,
    InvalidArgumentError,
    ResourceExhaustedError,
)
from tokenwire.engine import InputError, TokenwireError

_CALLS_AT_ONCE = 8
_P = ParamSpec("_P")
_R = TypeVar("_R")


@contextmanager
def connect(
    address: str, name: str, tls: TLS | None, token: Path | None, split_special_tokens: bool | None
) -> Iterator[Backend]:
    """Give a backend for the server's tokenizer `name`, and put the address in its errors."""
    try:
        client = Client(address, tokenizer=name, tls=tls, token=token, retry_for=1)
    except ClientError as error:  # This is about a local file or flag, and not about the server.
        raise TokenwireError(str(error)) from None
    try:
        with client:
            yield _RemoteBackend(client, split_special_tokens)
    except ClientError as error:
        raise TokenwireError(f"{address}: {error}") from None


def _with_input_errors(
    method: Callable[Concatenate["_RemoteBackend", _P], _R],
) -> Callable[Concatenate["_RemoteBackend", _P], _R]:
    """Make a method raise `InputError` if one input is refused, so that the others can go on."""

    def call(backend: "_RemoteBackend", /, *args: _P.args, **kwargs: _P.kwargs) -> _R:
        try:
            return method(backend, *args, **kwargs)
        except (InvalidArgumentError, FailedPreconditionError) as error:
            raise InputError(str(error)) from None
        except ResourceExhaustedError as error:
            # A busy server has the same status, and that is no fault of the input's.
            if not 0 < backend.max_request_bytes < error.request_bytes:
                raise
            raise InputError("it is over the server's --max-request-bytes") from None

    return call


class _RemoteBackend:
    """A `Backend` that calls a server. Its workers are threads, since they only wait."""

    def __init__(self, client: Client, split_special_tokens: bool | None) -> None:
        self._client, self._split_special_tokens = client, split_special_tokens

    @cached_property
    def max_request_bytes(self) -> int:
        """The server's limit on a request, or 0 if it does not say."""
        return self._client.get_tokenizer().max_request_bytes

    @_with_input_errors
    def ids(self, texts: list[str], special: bool) -> list[list[int]]:
        if len(texts) == 1:
            return [self._ids_of_one(texts[0], special)]
        encodings = self._client.encode_batch(
            texts, add_special_tokens=special, split_special_tokens=self._split_special_tokens
        )
        return [each.ids for each in encodings]

    def _ids_of_one(self, text: str, special: bool) -> list[int]:
        return self._client.encode(
            text, add_special_tokens=special, split_special_tokens=self._split_special_tokens
        ).ids

    def tokens(self, text: str, special: bool) -> TokenizedText:
        found = self._client.encode(
            text,
            add_special_tokens=special,
            split_special_tokens=self._split_special_tokens,
            fields=("tokens", "offsets"),
        )
        return TokenizedText(found.ids, found.tokens or [], found.offsets or [])

    @_with_input_errors
    def counts(self, texts: list[str], special: bool) -> list[int]:
        try:
            return self._client.count_tokens(
                texts, add_special_tokens=special, split_special_tokens=self._split_special_tokens
            )
        except InvalidArgumentError:
            if len(texts) != 1:
                raise
        # Encode gives the same error without an index. It is not tried first, as it sends the ids.
        return [len(self._ids_of_one(texts[0], special))]

    @_with_input_errors
    def chat(self, messages: list[Any], options: Mapping[str, Any]) -> Sequence[int]:
        return self._client.encode_chat(
            messages,
            add_generation_prompt=False,
            split_special_tokens=self._split_special_tokens,
            **options,
        ).ids

    @_with_input_errors
    def chunks(self, text: str, max_tokens: int, overlap: int) -> Sequence[tuple[int, int, int]]:
        return self._client.chunk(
            text, max_tokens, overlap=overlap, split_special_tokens=self._split_special_tokens
        )

    @contextmanager
    def workers(self) -> Iterator[Submit]:
        pool = ThreadPoolExecutor(_CALLS_AT_ONCE)
        try:
            yield lambda work, argument: pool.submit(work, self, argument)
        finally:
            pool.shutdown(cancel_futures=True)

    def decode(self, ids: list[int], special: bool) -> str:
        return self._client.decode(ids, skip_special_tokens=not special)

    def describe(self) -> dict[str, Any]:
        return asdict(self._client.get_tokenizer())
