"""Processes the records of one block, so that a bad record does not affect the others."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, TypeVar

from tokenwire.cli.datasets.blocks import RecordBlock
from tokenwire.cli.datasets.chats import ChatRecord
from tokenwire.cli.datasets.faults import Fault, attempt
from tokenwire.cli.datasets.records import content_of

_R = TypeVar("_R")


class BlockResults(NamedTuple, Generic[_R]):
    """The results of a block's good records and the faults of its bad ones, by record number."""

    results: list[tuple[int, _R]]
    faults: list[tuple[int, Fault]]


@dataclass(frozen=True)
class RecordJob(Generic[_R]):
    """What a command does with the texts and the chats in a block.

    The texts are processed as one batch, and again one by one if the batch fails. The first
    argument of `of_texts` and `of_chat` is the worker's backend or plan. A job is pickled, so
    neither function can be a lambda.
    """

    fields: Sequence[str]
    of_texts: Callable[[Any, list[str]], Sequence[_R]]
    of_chat: Callable[[Any, ChatRecord], _R]

    def __call__(self, backend: Any, block: RecordBlock) -> BlockResults[_R]:
        found: dict[int, Any] = {
            number: value if isinstance(value, Fault) else attempt(content_of, value, self.fields)
            for number, value in block.values()
        }
        texts = {number: each for number, each in found.items() if isinstance(each, str)}
        chats = {number: each for number, each in found.items() if isinstance(each, ChatRecord)}
        found |= {number: self._of_chat(backend, chat) for number, chat in chats.items()}
        results: Any = attempt(self.of_texts, backend, [*texts.values()]) if texts else []
        if isinstance(results, Fault):
            results = [attempt(self._of_text, backend, text) for text in texts.values()]
        found.update(zip(texts, results, strict=True))
        return BlockResults(
            [(number, each) for number, each in found.items() if not isinstance(each, Fault)],
            [(number, each) for number, each in found.items() if isinstance(each, Fault)],
        )

    def _of_chat(self, backend: Any, chat: ChatRecord) -> _R | Fault:
        result = attempt(self.of_chat, backend, chat)
        return Fault(chat.with_record_paths(result.cause)) if isinstance(result, Fault) else result

    def _of_text(self, backend: Any, text: str) -> _R:
        return self.of_texts(backend, [text])[0]
