"""The text commands' questions, put to a tokenizer in this process."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from tokenwire.cli.backend import Tokens
from tokenwire.engine import Tokenizer
from tokenwire.engine.unstable import reply_format

_STAGES = ("normalizer", "pre_tokenizer", "model", "post_processor", "decoder")


class Local:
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
        """The fields of the protocol's TokenizerInfo, and some that a server keeps to itself."""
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
            "reply_format": reply_format(tokenizer),
            "why_not_compiled": tokenizer.why_not_compiled,
            "pipeline": {stage: file[stage] for stage in _STAGES},
        }
