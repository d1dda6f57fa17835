"""The engine's internals that the server and the command need, and a library's user does not.

Outside the engine, only this module and the public names may be imported. Any release may change
or remove anything here.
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
    """Return a hash of all that `decode` depends on: the vocabulary and the decoder."""
    spec, vocabulary = tokenizer._spec, tokenizer._spec.vocabulary
    model = spec.model if isinstance(spec.model, Canine) else spec.model._tokens
    added = vocabulary.added_texts, sorted(vocabulary.special.values())
    return digest(msgspec.json.encode([model, *added]), msgspec.json.encode(spec.decoder))


def encoder(tokenizer: Tokenizer, *, aligned: bool, **options: Unpack[EncodeOptions]) -> Encoder:
    """Check the options of `encode` once, and return an encoder that applies them to many texts.

    `aligned` says that the caller will read more than the ids, such as offsets.
    """
    return tokenizer._encoder(aligned=aligned, **options)


def chunks(
    tokenizer: Tokenizer,
    text: str,
    max_tokens: int,
    overlap: int,
    unit: OffsetUnit,
    split_special_tokens: bool | None,
) -> Iterator[Chunk]:
    """Yield the chunks of `Tokenizer.chunk` one at a time, with their offsets in any unit."""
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
    """Encode the texts in an Arrow array's buffers, as `encode_flat` with `split_special_tokens`.

    The texts must be valid UTF-8, and the offsets must have 32 bits. The result is None if the
    kernel cannot encode these texts by itself.
    """
    ends = tokenizer._id_encoder(True, True).single.ends
    return tokenizer._pipeline.packed_ids(utf8, offsets, *ends) if ends else None


def column(encoding: Encoding, name: Column) -> "array[int]":
    """Return one field of an encoding as an array, without making an object for each token."""
    return encoding._column(name)


def overflow_size(encoding: Encoding) -> tuple[int, int]:
    """Count an encoding's overflow windows and their tokens, without building any."""
    return encoding._overflow_size()


def prime(stream: DecodeStream | ChatStream, slices: Iterable[list[int]]) -> Iterator[None]:
    """Give a new stream its prompt slice by slice, and yield after each so that others can run."""
    return stream._prime(slices) if isinstance(stream, ChatStream) else map(stream._prime, slices)


def size_of(stream: ChatStream) -> int:
    """Return roughly how many bytes a stream holds.

    In a `Lockstep`, that number can grow only in a step that releases a delta for the stream.
    """
    return stream._size


def backlog_of(stream: ChatStream) -> int:
    """Return roughly how many held-back characters the stream's next id may have to process."""
    return stream._reader.backlog


def complete_calls(stream: ChatStream) -> int:
    """Return how many complete tool calls a stream has read so far."""
    return stream._deltas.complete_calls


def chat_profile(tokenizer: Tokenizer, *, has_tools: bool) -> "Profile":
    """Return what was learnt about the template that a chat with or without tools gets."""
    return tokenizer._prompter.templates.choose(None, has_tools=has_tools).profile


def conversation_ids(
    tokenizer: Tokenizer, conversation: Conversation, options: ChatOptions
) -> "array[int]":
    """Return the ids of `encode_chat` for a conversation that is already parsed.

    Any empty message of the assistant's is left out.
    """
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
    """Learn each chat template's profile. This runs the templates with no time limit."""
    return {name: each.learnt() for name, each in tokenizer._prompter.templates.by_name.items()}


def set_profiles(tokenizer: Tokenizer, profiles: "Profiles") -> None:
    """Give a tokenizer the profiles that `learn_profiles` returned in another process."""
    tokenizer._profiles.update(profiles)


def cache_prompts(tokenizer: Tokenizer, size: int) -> None:
    """Let the tokenizer cache up to `size` bytes of recent prompt text with its ids."""
    tokenizer._pipeline.prompt_cache_bytes = size


def model_config(tokenizer: Tokenizer) -> ModelConfig:
    """Return the settings from the model's configuration, such as its chat templates."""
    return tokenizer._spec.config


def model_notes(tokenizer: Tokenizer) -> ModelNotes:
    """Return the other facts in the model's folder, such as its type and context length."""
    return tokenizer._spec.notes


def verbatim(tokenizer: Tokenizer) -> "Verbatim":
    """Return an object that runs the chat templates without adapting or sanitizing a chat."""
    return tokenizer._prompter.verbatim


def special_layout(tokenizer: Tokenizer, add_special_tokens: bool) -> Layout:
    """Return where the post-processor puts special tokens around one text."""
    return tokenizer._id_encoder(add_special_tokens, None).single


def template_tree(source: str) -> "nodes.Template":
    """Parse a chat template, and return Jinja's syntax tree for it."""
    with IMPORTING:
        from tokenwire.engine._template.jinja.running import syntax_tree

    return syntax_tree(source)


def run_template(source: str, variables: Mapping[str, Any]) -> str:
    """Run a template with only these variables. Raise InputError if it fails."""
    with IMPORTING:
        from tokenwire.engine._template.jinja.running import run

    return run(source, variables).text


def spend_on_text(tokenizer: Tokenizer, text: str) -> None:
    """Charge the current `Budget` for encoding a text."""
    spend(len(text) * tokenizer._pipeline.character_cost)
