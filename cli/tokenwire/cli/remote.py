"""The text commands' questions, put to a server."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

from tokenwire.cli.backend import Backend, Tokens
from tokenwire.client import TLS, Client, ClientError
from tokenwire.engine import TokenwireError


@contextmanager
def connected(address: str, name: str, tls: TLS | None, token: Path | None) -> Iterator[Backend]:
    try:
        client = Client(address, tokenizer=name, tls=tls, token=token, retry_for=1)
    except ClientError as error:  # it is about a file of ours, and not about the server
        raise TokenwireError(str(error)) from None
    try:
        with client:
            yield _Remote(client)
    except ClientError as error:
        raise TokenwireError(f"{address}: {error}") from None


class _Remote:
    def __init__(self, client: Client) -> None:
        self._client = client

    def ids(self, text: str, special: bool) -> Sequence[int]:
        return self._client.encode(text, add_special_tokens=special).ids

    def tokens(self, text: str, special: bool) -> Tokens:
        found = self._client.encode(text, add_special_tokens=special, fields=("tokens", "offsets"))
        return Tokens(found.ids, found.tokens or [], found.offsets or [])

    def count(self, text: str, special: bool) -> int:
        return self._client.count_tokens([text], add_special_tokens=special)[0]

    def decode(self, ids: list[int], special: bool) -> str:
        return self._client.decode(ids, skip_special_tokens=not special)

    def describe(self) -> dict[str, Any]:
        return asdict(self._client.get_tokenizer())
