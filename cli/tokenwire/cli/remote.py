"""The backend that uses a tokenizer on a server."""

from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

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


@contextmanager
def _as_input_errors() -> Iterator[None]:
    """Raise `InputError` for a refusal that concerns one input, so that other inputs can go on."""
    try:
        yield
    except (InvalidArgumentError, FailedPreconditionError) as error:
        raise InputError(str(error)) from None
    except ResourceExhaustedError as error:
        if not error.too_large:
            raise
        raise InputError("it is over the server's --max-request-bytes") from None


class _RemoteBackend:
    """A `Backend` that calls a server. Its workers are threads, since they only wait."""

    def __init__(self, client: Client, split_special_tokens: bool | None) -> None:
        self._client, self._split_special_tokens = client, split_special_tokens

    @_as_input_errors()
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

    @_as_input_errors()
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

    @_as_input_errors()
    def chat(self, messages: list[Any], options: Mapping[str, Any]) -> Sequence[int]:
        return self._client.encode_chat(
            messages,
            add_generation_prompt=False,
            split_special_tokens=self._split_special_tokens,
            **options,
        ).ids

    @_as_input_errors()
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
