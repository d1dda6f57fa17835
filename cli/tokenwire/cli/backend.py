"""What the text commands ask of a tokenizer, and the answers of one in this process."""

import json
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import asdict
from typing import Any, NamedTuple, Protocol

from tokenwire.cli.connection import Connection
from tokenwire.engine import Tokenizer
from tokenwire.engine.unstable import DEFAULT_SOURCE, load

_STAGES = ("normalizer", "pre_tokenizer", "model", "post_processor", "decoder")


class Tokens(NamedTuple):
    ids: list[int]
    tokens: list[str]
    offsets: list[tuple[int, int]]


class Backend(Protocol):
    """Neither kind applies a file's truncation or padding: a count must be of the whole text."""

    def ids(self, text: str, special: bool) -> Sequence[int]: ...
    def tokens(self, text: str, special: bool) -> Tokens: ...
    def count(self, text: str, special: bool) -> int: ...
    def decode(self, ids: list[int], special: bool) -> str: ...
    def describe(self) -> dict[str, Any]: ...


def opened(source: str | None, where: Connection) -> AbstractContextManager[Backend]:
    if where.server is None:
        source = source or DEFAULT_SOURCE
        return nullcontext(_Local(source, load(source)))

    from tokenwire.cli.remote import connected
    from tokenwire.client import TLS

    tls = TLS(where.tls_ca, where.client_cert, where.client_key, where.tls_server_name)
    return connected(where.server, source or "", None if tls == TLS() else tls, where.token_file)


class _Local:
    def __init__(self, name: str, tokenizer: Tokenizer) -> None:
        self._name, self._tokenizer = name, tokenizer

    def ids(self, text: str, special: bool) -> Sequence[int]:
        return self._tokenizer.encode_ids(text, add_special_tokens=special)

    def tokens(self, text: str, special: bool) -> Tokens:
        found = self._tokenizer.encode(text, add_special_tokens=special, use_file_settings=False)
        return Tokens(found.ids, found.tokens, found.offsets)

    def count(self, text: str, special: bool) -> int:
        return len(self.ids(text, special))

    def decode(self, ids: list[int], special: bool) -> str:
        return self._tokenizer.decode(ids, skip_special_tokens=not special)

    def describe(self) -> dict[str, Any]:
        """The fields of the protocol's TokenizerInfo, and two that a server keeps to itself."""
        tokenizer = self._tokenizer
        file = json.loads(tokenizer.to_json())
        file["model"] = {k: v for k, v in file["model"].items() if k not in ("vocab", "merges")}
        return {
            "name": self._name,
            "fingerprint": tokenizer.fingerprint,
            "model_type": type(tokenizer.model).__name__,
            "vocab_size": tokenizer.vocab_size,
            "special_tokens": tokenizer.special_tokens,
            "eos_ids": tokenizer.eos_ids,
            "max_length": tokenizer.max_length,
            "truncation": tokenizer.truncation and asdict(tokenizer.truncation),
            "padding": tokenizer.padding and asdict(tokenizer.padding),
            "has_chat_template": tokenizer.has_chat_template,
            "compiled": tokenizer.compiled,
            "why_not_compiled": tokenizer.why_not_compiled,
            "pipeline": {stage: file[stage] for stage in _STAGES},
        }
