"""The backend that uses a tokenizer in this process."""

import json
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import asdict
from typing import Any

from tokenwire.cli.backend import TokenizedText
from tokenwire.cli.workers import Submit, forked_workers
from tokenwire.engine import Tokenizer

_STAGES = ("normalizer", "pre_tokenizer", "model", "post_processor", "decoder")


class LocalBackend:
    """A `Backend` for a loaded tokenizer. Its workers are forked processes."""

    def __init__(self, name: str, tokenizer: Tokenizer, split_special_tokens: bool | None) -> None:
        self._name, self._tokenizer, self._split_special_tokens = (
            name,
            tokenizer,
            split_special_tokens,
        )

    def ids(self, texts: list[str], special: bool) -> list[list[int]]:
        encode = self._tokenizer.encode_ids
        return [
            encode(
                text, add_special_tokens=special, split_special_tokens=self._split_special_tokens
            ).tolist()
            for text in texts
        ]

    def tokens(self, text: str, special: bool) -> TokenizedText:
        found = self._tokenizer.encode(
            text, add_special_tokens=special, split_special_tokens=self._split_special_tokens
        )
        return TokenizedText(found.ids, found.tokens, found.offsets)

    def counts(self, texts: list[str], special: bool) -> list[int]:
        if len(texts) == 1:
            ids = self._tokenizer.encode_ids(
                texts[0],
                add_special_tokens=special,
                split_special_tokens=self._split_special_tokens,
            )
            return [len(ids)]
        return self._tokenizer.count_tokens(
            texts,
            add_special_tokens=special,
            split_special_tokens=self._split_special_tokens,
            threads=1,
        )

    def chat(self, messages: list[Any], options: Mapping[str, Any]) -> Sequence[int]:
        return self._tokenizer.encode_chat(
            messages,
            add_generation_prompt=False,
            split_special_tokens=self._split_special_tokens,
            **options,
        )

    def chunks(self, text: str, max_tokens: int, overlap: int) -> Sequence[tuple[int, int, int]]:
        return self._tokenizer.chunk(
            text, max_tokens, overlap=overlap, split_special_tokens=self._split_special_tokens
        )

    def workers(self) -> AbstractContextManager[Submit]:
        return forked_workers(self)

    def decode(self, ids: list[int], special: bool) -> str:
        return self._tokenizer.decode(ids, skip_special_tokens=not special)

    def describe(self) -> dict[str, Any]:
        """Return the fields of the protocol's TokenizerInfo, and some that a server omits."""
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
            "chat_features": tokenizer.chat_features and asdict(tokenizer.chat_features),
            "reply_format": tokenizer.reply_format,
            "chat_problems": tokenizer.chat_problems,
            "why_not_compiled": tokenizer.why_not_compiled,
            "pipeline": {stage: file[stage] for stage in _STAGES},
        }
