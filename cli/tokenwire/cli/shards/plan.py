"""Works out everything that decides what the shards of one run hold."""

from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from enum import StrEnum
from itertools import islice
from pathlib import Path
from typing import Any

from tokenwire.cli.datasets.blocks import read_blocks
from tokenwire.cli.datasets.chats import ChatRecord
from tokenwire.cli.datasets.faults import UnreadableError, attempt
from tokenwire.cli.datasets.records import content_of
from tokenwire.engine import InputError, Tokenizer

# The first records of each input show whether it has chats.
_FIRST_BYTES, _FIRST_RECORDS = 1 << 18, 100
# Megatron-LM stores ids in two bytes if the vocabulary is smaller than this.
_SHORT_VOCABULARY = 65_500


class ShardFormat(StrEnum):
    """The values of `--format`."""

    PARQUET = "parquet"
    MEGATRON = "megatron"

    @property
    def suffixes(self) -> tuple[str, ...]:
        """The suffixes of the files that make up one shard."""
        return (".parquet",) if self is ShardFormat.PARQUET else (".bin", ".idx")


@dataclass(frozen=True)
class ShardPlan:
    """The tokenizer and the options with which every shard of a run is made."""

    tokenizer: Tokenizer
    fields: tuple[str, ...]
    format: ShardFormat
    template_kwargs: dict[str, Any]
    # Either every shard has labels or none has, since readers take the columns from the first.
    has_labels: bool
    # Whether Megatron's files take two bytes for an id, and not four.
    has_short_ids: bool

    def settings(self) -> dict[str, Any]:
        """Return what must stay the same for a run to resume, under the names that errors show."""
        return {
            "--tokenizer": [self.tokenizer.fingerprint, self.tokenizer.eos_token_id],
            "--field": [*self.fields],
            "--format": self.format,
            "--template-kwargs": self.template_kwargs,
            "kind of record": "chat" if self.has_labels else "text",
        }

    def check_text(self) -> None:
        """Raise an error if this plan cannot write a text."""
        if self.tokenizer.eos_token_id is None:
            raise InputError(
                "the tokenizer has no eos_token to end a text with; use a model folder whose "
                "tokenizer_config.json names one"
            )

    def check_chat(self) -> None:
        """Raise an error if this plan cannot write a chat."""
        if self.format is ShardFormat.MEGATRON:
            raise InputError("--format megatron has no place for a chat's labels; use parquet")
        if not self.tokenizer.has_chat_template:
            raise InputError("the tokenizer has no chat template; use a model that has one")
        if not self.has_labels:
            raise InputError("it is a chat, and every input starts with text; put a chat first")


def plan_for(
    names: Sequence[str],
    tokenizer: Tokenizer,
    fields: tuple[str, ...],
    format: ShardFormat,
    template_kwargs: dict[str, Any],
) -> ShardPlan:
    """Return the plan for these inputs, after looking at the first records of each.

    A problem that would make every record fail is raised here, before any work is done.
    """
    for name in names:
        if not Path(name).is_file():
            problem = "is not a regular file" if Path(name).exists() else "does not exist"
            raise InputError(f"{name} {problem}")
    kinds = {kind for name in names for kind in _first_kinds(name, fields)}
    has_short_ids = format is ShardFormat.MEGATRON and _has_short_ids(tokenizer)
    plan = ShardPlan(tokenizer, fields, format, template_kwargs, ChatRecord in kinds, has_short_ids)
    if ChatRecord in kinds:
        plan.check_chat()
    elif str in kinds:
        plan.check_text()
        if template_kwargs:
            raise InputError("--template-kwargs applies only to chats, and the inputs have text")
    return plan


def _first_kinds(name: str, fields: Sequence[str]) -> Iterator[type]:
    """Yield the type of each of an input's first records: `str`, `ChatRecord` or `Fault`."""
    with suppress(UnreadableError), closing(read_blocks(name, fields, _FIRST_BYTES)) as blocks:
        values = (value for block, _ in blocks for _, value in block.values())
        for value in islice(values, _FIRST_RECORDS):
            content = attempt(content_of, value, fields)
            # A text beside a chat is usually that chat in some template, and not what is meant.
            if isinstance(content, str) and content and _has_chat(value, fields):
                raise InputError(f"{name} has records with a text and a chat; choose with --field")
            yield type(content)


def _has_chat(record: Any, fields: Sequence[str]) -> bool:
    found = (attempt(content_of, record, [field]) for field in fields)
    return any(isinstance(each, ChatRecord) and each.messages for each in found)


def _has_short_ids(tokenizer: Tokenizer) -> bool:
    """Whether ids fit in two bytes. A vocabulary may have gaps, so its size alone does not say."""
    return tokenizer.vocab_size < _SHORT_VOCABULARY and all(
        id < 1 << 16 for id in (*tokenizer.get_vocab().values(), *tokenizer.encode_ids(""))
    )
