"""The text commands' questions, put to a tokenizer in this process."""

import json
import os
import signal
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import asdict
from multiprocessing import get_context, parent_process
from multiprocessing.connection import wait
from typing import Any

from tokenwire.cli.backend import Submit, Tokens
from tokenwire.engine import Tokenizer
from tokenwire.engine.unstable import chat_problems, reply_format, usable_cores

_STAGES = ("normalizer", "pre_tokenizer", "model", "post_processor", "decoder")
# In a worker, the backend that it was forked with.
_inherited: list["Local"] = []


def _become_worker(backend: "Local") -> None:
    def leave_with_parent() -> None:
        wait([parent_process().sentinel])  # type: ignore[union-attr]  # a worker has one
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent to handle
    threading.Thread(target=leave_with_parent, daemon=True).start()
    _inherited.append(backend)


def _work(work: Callable[["Local", Any], Any], argument: Any) -> Any:
    return work(_inherited[0], argument)


class Local:
    def __init__(self, name: str, tokenizer: Tokenizer, split_special_tokens: bool | None) -> None:
        self._name, self._tokenizer, self._splits = name, tokenizer, split_special_tokens

    def ids(self, texts: list[str], special: bool) -> list[list[int]]:
        encode = self._tokenizer.encode_ids
        return [
            encode(text, add_special_tokens=special, split_special_tokens=self._splits).tolist()
            for text in texts
        ]

    def tokens(self, text: str, special: bool) -> Tokens:
        found = self._tokenizer.encode(
            text, add_special_tokens=special, split_special_tokens=self._splits
        )
        return Tokens(found.ids, found.tokens, found.offsets)

    def counts(self, texts: list[str], special: bool) -> list[int]:
        return self._tokenizer.count_tokens(
            texts, add_special_tokens=special, split_special_tokens=self._splits, threads=1
        )

    def chat(self, messages: list[Any], options: Mapping[str, Any]) -> Sequence[int]:
        return self._tokenizer.encode_chat(
            messages, add_generation_prompt=False, split_special_tokens=self._splits, **options
        )

    def chunks(self, text: str, most: int, overlap: int) -> Sequence[tuple[int, int, int]]:
        return self._tokenizer.chunk(text, most, overlap=overlap, split_special_tokens=self._splits)

    @contextmanager
    def workers(self) -> Iterator[Submit]:
        """Processes, since JSON and templates hold the GIL. They share the tokenizer by forking."""
        pool = ProcessPoolExecutor(usable_cores(), get_context("fork"), _become_worker, (self,))
        try:
            pool.submit(int).result()  # they fork now, before a progress bar starts its thread
            yield lambda work, argument: pool.submit(_work, work, argument)
        finally:
            pool.shutdown(cancel_futures=True)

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
            "chat_problems": chat_problems(tokenizer),
            "why_not_compiled": tokenizer.why_not_compiled,
            "pipeline": {stage: file[stage] for stage in _STAGES},
        }
