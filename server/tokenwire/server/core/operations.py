"""What the server can do, in the engine's terms. Each runs alike on the loop and in a worker.

An operation takes an entry, what a protocol has parsed, and any further arguments. It returns what
the protocol is to serialize, and a small tally for the loop: mostly a count of tokens.
"""

from array import array
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from tokenwire.engine import ChatPrompt, InputError, OffsetUnit
from tokenwire.engine.unstable import chunks
from tokenwire.server.core.catalog import Entry
from tokenwire.server.core.plan import Extent, Input, Plan, PlanOptions, Row
from tokenwire.server.errors import check_response_size

# Fewer ids than this decode to too little text to be worth weighing first.
_MANY_IDS = 2**16
# What an answer to a look-up takes to build. By default the largest vocabularies fit in one call.
_LOOKUP_BYTES = 128
_CHUNK_BYTES = 12

# Rows, and the plan that says what a reply holds of them.
Encoded = tuple[list[Row], Plan]


class Chat(NamedTuple):
    messages: Any
    # The keywords of `Tokenizer.render_chat`.
    options: dict[str, Any]


class ChunkOptions(NamedTuple):
    max_tokens: int
    overlap: int
    unit: OffsetUnit
    split_special_tokens: bool | None


class Reply(NamedTuple):
    ids: list[int]
    prompt_ids: list[int]
    tools: Any


class Lookup(NamedTuple):
    ids: Sequence[int]
    tokens: Sequence[str]


class TokenInfo(NamedTuple):
    """If it is not found, it has only what was asked."""

    id: int | None
    token: str | None
    raw_bytes: bytes = b""
    special: bool = False
    found: bool = False


def encode(
    entry: Entry, inputs: Iterable[Input], first: int | None, options: PlanOptions, longest: int
) -> tuple[Encoded, int]:
    """`longest` is the whole batch's, if it was measured. The tally leaves out padding."""
    plan = entry.plan(options)
    rows = plan.encode(inputs, first)
    return (rows, plan), plan.finish(rows, longest)


def measure(
    entry: Entry, inputs: Iterable[Input], first: int, options: PlanOptions
) -> tuple[None, Extent]:
    plan = entry.plan(options)
    return None, plan.measure(plan.encode(inputs, first))


def count(
    entry: Entry, inputs: Iterable[Input], first: int, options: PlanOptions
) -> tuple[list[int], int]:
    counts = list(map(len, entry.plan(options).encode(inputs, first)))
    return counts, sum(counts)


def chunk(
    entry: Entry, texts: Iterable[str], first: int, options: ChunkOptions
) -> tuple[list["array[int]"], int]:
    """For each text, every chunk's start, end and count in turn."""
    chunks(entry.tokenizer, "", *options)  # a wrong option is no text's fault
    rows, size = [], 0
    for index, text in enumerate(texts, first):
        rows.append(row := array("i"))
        try:
            for each in chunks(entry.tokenizer, text, *options):
                row.extend(each)
                check_response_size(size := size + _CHUNK_BYTES, entry.max_reply_bytes)
        except InputError as error:
            raise InputError(f"texts[{index}]: {error}") from None
    return rows, sum(sum(row[2::3]) for row in rows)


def chat(entry: Entry, request: Chat) -> tuple[ChatPrompt, int]:
    """The tally leaves out `after_ids`, which were not encoded here."""
    prompt = entry.tokenizer.render_chat(request.messages, **request.options)
    return prompt, len(prompt.ids) - len(request.options.get("after_ids", ()))


def decode(entry: Entry, request: tuple[list[int], bool]) -> tuple[str, int]:
    ids, skip = request
    return _text(entry, ids, skip), len(ids)


def decode_batch(entry: Entry, sequences: Sequence[list[int]], skip: bool) -> tuple[list[str], int]:
    return [_text(entry, ids, skip) for ids in sequences], sum(map(len, sequences))


def decode_chat(entry: Entry, reply: Reply) -> tuple[dict[str, Any], int]:
    for ids in reply.ids, reply.prompt_ids:
        _check_text_size(entry, ids, False)
    tokenizer = entry.tokenizer
    message = tokenizer.decode_chat(reply.ids, prompt_ids=reply.prompt_ids, tools=reply.tools)
    return message, len(reply.ids)


def _text(entry: Entry, ids: list[int], skip: bool) -> str:
    _check_text_size(entry, ids, skip)
    return entry.tokenizer.decode(ids, skip_special_tokens=skip)


def _check_text_size(entry: Entry, ids: list[int], skip: bool) -> None:
    tokenizer = entry.tokenizer
    if len(ids) > _MANY_IDS:
        # Four bytes of request can ask for hundreds of bytes of text.
        skipped = set(tokenizer.special_tokens.values() if skip else ())
        counts = Counter(ids)
        sizes = (
            counts[id] * len(tokenizer.token_bytes(id) or b"") for id in counts.keys() - skipped
        )
        check_response_size(sum(sizes), entry.max_reply_bytes)


def look_up(
    entry: Entry, asked: Lookup
) -> tuple[tuple[Iterator[TokenInfo], Iterator[TokenInfo]], None]:
    """The answers by id, and by token."""
    check_response_size((len(asked.ids) + len(asked.tokens)) * _LOOKUP_BYTES, entry.max_reply_bytes)
    tokenizer = entry.tokenizer
    special = set(tokenizer.special_tokens.values())

    def info(id: int | None, token: str | None) -> TokenInfo:
        if id is None or token is None:
            return TokenInfo(id, token)
        return TokenInfo(id, token, tokenizer.token_bytes(id) or b"", id in special, found=True)

    by_id = (info(id, tokenizer.id_to_token(id)) for id in asked.ids)
    by_token = (info(tokenizer.token_to_id(token), token) for token in asked.tokens)
    return (by_id, by_token), None
