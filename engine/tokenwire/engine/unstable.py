"""What the server and the command need of the engine, beyond what a library's user does.

Any release may change or remove anything here. Outside the engine, nothing else may be used but
the public names.
"""

from array import array
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, Unpack

import msgspec

from tokenwire.engine import (
    ChatStream,
    Chunk,
    DecodeStream,
    Encoding,
    Tokenizer,
)
from tokenwire.engine._budget import Budget, OverBudget, is_limited, spend
from tokenwire.engine._chat.values import ChatOptions
from tokenwire.engine._conversation import anthropic, responses
from tokenwire.engine._conversation.anthropic import BILLING_LINE
from tokenwire.engine._conversation.call_ids import fresh_call_id
from tokenwire.engine._conversation.openai import (
    each_tool,
    parse_arguments,
    parse_message,
    parse_tool,
)
from tokenwire.engine._conversation.values import (
    TEXT_KEYS,
    Conversation,
    Data,
    Message,
    Part,
    PathError,
    Tool,
    ToolCall,
)
from tokenwire.engine._cores import usable_cores
from tokenwire.engine._encoding import chunking
from tokenwire.engine._encoding.encoder import Encoder
from tokenwire.engine._encoding.factory import EncodeOptions
from tokenwire.engine._encoding.loops import decimals, positions
from tokenwire.engine._encoding.runs import Column
from tokenwire.engine._encoding.side import Text
from tokenwire.engine._forking import IMPORTING
from tokenwire.engine._formats.files import digest
from tokenwire.engine._formats.sources import DEFAULT_SOURCE
from tokenwire.engine._layout import Layout
from tokenwire.engine._options import OffsetUnit
from tokenwire.engine._replies.deltas import join_deltas
from tokenwire.engine._replies.lazy_json import lazy_tools
from tokenwire.engine._replies.lockstep import Lockstep, Release
from tokenwire.engine._replies.schemas import ToolSchemas
from tokenwire.engine._replies.stream import PROMPT_FOLLOWS, REASONING
from tokenwire.engine._rollouts import continuing
from tokenwire.engine._rollouts.continuing import Origin, RecordedTurn, TurnPrompt
from tokenwire.engine._rollouts.keys import ReplyKeys
from tokenwire.engine._rollouts.samples import TurnIds, leaves, sample_of
from tokenwire.engine._spec.config import MISTRAL_FORMAT, ModelConfig, ModelNotes
from tokenwire.engine._template.dialect import Dialect
from tokenwire.engine._template.spelling import spell_messages
from tokenwire.engine._text.byte_level import spell as spell_bytes
from tokenwire.engine.models import Canine

if TYPE_CHECKING:
    from jinja2 import nodes

    from tokenwire.engine._chat.profile import Profile
    from tokenwire.engine._chat.templates import Profiles
    from tokenwire.engine._chat.verbatim import Verbatim

__all__ = [
    "BILLING_LINE",
    "DEFAULT_SOURCE",
    "MISTRAL_FORMAT",
    "PROMPT_FOLLOWS",
    "REASONING",
    "TEXT_KEYS",
    "Budget",
    "Column",
    "Conversation",
    "Data",
    "Dialect",
    "Encoder",
    "Layout",
    "Lockstep",
    "Message",
    "Origin",
    "OverBudget",
    "Part",
    "PathError",
    "RecordedTurn",
    "Release",
    "ReplyKeys",
    "Text",
    "Tool",
    "ToolCall",
    "ToolSchemas",
    "TurnIds",
    "TurnPrompt",
    "anthropic",
    "backlog_of",
    "cache_prompts",
    "chat_profile",
    "chunks",
    "column",
    "complete_calls",
    "conversation_ids",
    "decimals",
    "decoding_digest",
    "each_tool",
    "encoder",
    "fresh_call_id",
    "is_limited",
    "join_deltas",
    "lazy_tools",
    "learn_profiles",
    "leaves",
    "model_config",
    "model_notes",
    "overflow_size",
    "packed_ids",
    "parse_arguments",
    "parse_message",
    "parse_tool",
    "prime",
    "responses",
    "run_template",
    "sample_of",
    "set_profiles",
    "size_of",
    "special_layout",
    "spell_bytes",
    "spell_messages",
    "spend",
    "spend_on_text",
    "template_tree",
    "turn_prompt",
    "usable_cores",
    "verbatim",
]


def decoding_digest(tokenizer: Tokenizer) -> str:
    """A hash of all that `decode` depends on: the vocabulary and the decoder."""
    spec, vocabulary = tokenizer._spec, tokenizer._spec.vocabulary
    model = spec.model if isinstance(spec.model, Canine) else spec.model._tokens
    added = vocabulary.added_texts, sorted(vocabulary.special.values())
    return digest(msgspec.json.encode([model, *added]), msgspec.json.encode(spec.decoder))


def encoder(tokenizer: Tokenizer, *, aligned: bool, **options: Unpack[EncodeOptions]) -> Encoder:
    """`encode`'s options, checked once. `aligned` says that more than ids will be read."""
    return tokenizer._encoder(aligned=aligned, **options)


def chunks(
    tokenizer: Tokenizer,
    text: str,
    max_tokens: int,
    overlap: int,
    unit: OffsetUnit,
    split_special_tokens: bool | None,
) -> Iterator[Chunk]:
    """Those of `Tokenizer.chunk`, one by one, with their places in any unit."""
    found = chunking.chunks(
        tokenizer._id_encoder(True, split_special_tokens), text, max_tokens, overlap
    )
    if unit == "char" or text.isascii():
        return found
    at = positions(text, unit == "utf16")
    return (Chunk(at[start], at[end], count) for start, end, count in found)


def packed_ids(
    tokenizer: Tokenizer, utf8: memoryview, offsets: memoryview
) -> tuple["array[int]", "array[int]"] | None:
    """Return what `encode_flat` gives with `split_special_tokens`, for an Arrow array's buffers.

    The texts must be valid UTF-8, and the offsets of 32 bits. None means that the kernel cannot
    encode these texts by itself.
    """
    ends = tokenizer._id_encoder(True, True).single.ends
    return tokenizer._pipeline.packed_ids(utf8, offsets, *ends) if ends else None


def column(encoding: Encoding, name: Column) -> "array[int]":
    """A field, with no object made for each token."""
    return encoding._column(name)


def overflow_size(encoding: Encoding) -> tuple[int, int]:
    """How many overflow windows there are, and how many tokens in them, without building any."""
    return encoding._overflow_size()


def prime(stream: DecodeStream | ChatStream, slices: Iterable[list[int]]) -> Iterator[None]:
    """Give a new stream the slices of its prompt, with a pause after each one's worth of work."""
    return stream._prime(slices) if isinstance(stream, ChatStream) else map(stream._prime, slices)


def size_of(stream: ChatStream) -> int:
    """Roughly the bytes that it keeps. Of a Lockstep's releases, only a delta can add to them."""
    return stream._size


def backlog_of(stream: ChatStream) -> int:
    """Roughly how many characters' worth of work its next id may set off."""
    return stream._reader.backlog


def complete_calls(stream: ChatStream) -> int:
    return stream._deltas.complete_calls


def chat_profile(tokenizer: Tokenizer, *, has_tools: bool) -> "Profile":
    """Return what was learnt about the template that such a chat gets."""
    return tokenizer._prompter.templates.choose(None, has_tools=has_tools).profile


def conversation_ids(
    tokenizer: Tokenizer, conversation: Conversation, options: ChatOptions
) -> "array[int]":
    """Return what `encode_chat` would for parsed messages and tools, without any empty reply."""
    return tokenizer._prompter.ids(conversation, options)


def turn_prompt(
    tokenizer: Tokenizer,
    conversation: Conversation,
    options: ChatOptions,
    find: continuing.Find[int],
) -> TurnPrompt[int]:
    """Return the prompt for a rollout's next turn, given a way to find its recorded turns."""
    return continuing.turn_prompt(tokenizer._prompter, conversation, options, find)


def learn_profiles(tokenizer: Tokenizer) -> "Profiles":
    """Learn each chat template's profile, which runs the template with no limit on its time."""
    return {name: each.learnt() for name, each in tokenizer._prompter.templates.by_name.items()}


def set_profiles(tokenizer: Tokenizer, profiles: "Profiles") -> None:
    """Give it what `learn_profiles` returned elsewhere. A pickle of it has those too."""
    tokenizer._profiles.update(profiles)


def cache_prompts(tokenizer: Tokenizer, size: int) -> None:
    """Let its chats keep `size` bytes of recent text and ids, which need not be encoded again."""
    tokenizer._pipeline.prompt_cache_bytes = size


def model_config(tokenizer: Tokenizer) -> ModelConfig:
    return tokenizer._spec.config


def model_notes(tokenizer: Tokenizer) -> ModelNotes:
    return tokenizer._spec.notes


def verbatim(tokenizer: Tokenizer) -> "Verbatim":
    return tokenizer._prompter.verbatim


def special_layout(tokenizer: Tokenizer, add_special_tokens: bool) -> Layout:
    """Return where its post-processor puts special tokens around one text."""
    return tokenizer._id_encoder(add_special_tokens, None).single


def template_tree(source: str) -> "nodes.Template":
    with IMPORTING:
        from tokenwire.engine._template.jinja.running import syntax_tree

    return syntax_tree(source)


def run_template(source: str, variables: Mapping[str, Any]) -> str:
    """Run a template with just these variables. It raises InputError if it fails."""
    with IMPORTING:
        from tokenwire.engine._template.jinja.running import run

    return run(source, variables).text


def spend_on_text(tokenizer: Tokenizer, text: str) -> None:
    """Pay from the Budget for encoding it."""
    spend(len(text) * tokenizer._pipeline.character_cost)
