"""Working on one block's records, so that a bad record spoils no other."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, TypeVar

from tokenwire.cli.datasets.blocks import Block
from tokenwire.cli.datasets.chats import Chat
from tokenwire.cli.datasets.faults import Fault, attempt
from tokenwire.cli.datasets.records import content_of

_R = TypeVar("_R")


class Outcomes(NamedTuple, Generic[_R]):
    """For one block, the number and the result of each good record, and likewise the faults."""

    results: list[tuple[int, _R]]
    faults: list[tuple[int, Fault]]


@dataclass(frozen=True)
class Job(Generic[_R]):
    """What to do with a block's records. It is pickled, so its functions have names.

    Their first argument is whatever tokenizes in the worker that runs the job.
    """

    fields: Sequence[str]
    of_texts: Callable[[Any, list[str]], Sequence[_R]]
    of_chat: Callable[[Any, Chat], _R]

    def __call__(self, backend: Any, block: Block) -> Outcomes[_R]:
        found: dict[int, Any] = {
            number: value if isinstance(value, Fault) else attempt(content_of, value, self.fields)
            for number, value in block.values()
        }
        texts = {number: each for number, each in found.items() if isinstance(each, str)}
        chats = {number: each for number, each in found.items() if isinstance(each, Chat)}
        found |= {number: self._of_chat(backend, chat) for number, chat in chats.items()}
        results: Any = attempt(self.of_texts, backend, [*texts.values()]) if texts else []
        if isinstance(results, Fault):
            results = [attempt(self._of_text, backend, text) for text in texts.values()]
        found.update(zip(texts, results, strict=True))
        return Outcomes(
            [(number, each) for number, each in found.items() if not isinstance(each, Fault)],
            [(number, each) for number, each in found.items() if isinstance(each, Fault)],
        )

    def _of_chat(self, backend: Any, chat: Chat) -> _R | Fault:
        result = attempt(self.of_chat, backend, chat)
        return Fault(chat.in_own_terms(result.cause)) if isinstance(result, Fault) else result

    def _of_text(self, backend: Any, text: str) -> _R:
        return self.of_texts(backend, [text])[0]
