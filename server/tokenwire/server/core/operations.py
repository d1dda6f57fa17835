"""The server's operations, in the engine's terms. Each runs the same on the loop and in a worker.

An operation takes an entry, the request as a protocol has parsed it, and any further arguments. It
returns the value that the protocol is to serialize, and a small *summary* for the event loop.
Unless an operation says otherwise, the summary is the number of tokens that it encoded or decoded.

For a part of a batch, `first` is the index of the part's first item, which error messages need.
"""

from array import array
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from tokenwire.engine import ChatPrompt, InputError, OffsetUnit
from tokenwire.engine.unstable import chunks
from tokenwire.server.core.catalog import Entry
from tokenwire.server.core.plan import EncodingPlan, Input, PlanOptions, Row, RowSizes
from tokenwire.server.errors import check_response_size

# Up to this many ids decode to so little text that its size is not checked in advance.
_MANY_IDS = 2**16
# The bytes that one look-up's answer and one chunk count as, against `--max-reply-bytes`. With the
# default limit, the largest vocabularies can be looked up in one call.
_LOOKUP_BYTES = 128
_CHUNK_BYTES = 12

# Encoded inputs, and the plan that says which of their fields the response holds.
Encoded = tuple[list[Row], EncodingPlan]


class ChatArguments(NamedTuple):
    """The messages of a chat to encode, and the options to encode it with."""

    messages: Any
    # The keywords of `Tokenizer.render_chat`.
    options: dict[str, Any]


class ChunkOptions(NamedTuple):
    """How to split texts into chunks, in the order of the engine's `chunks` arguments."""

    max_tokens: int
    overlap: int
    unit: OffsetUnit
    split_special_tokens: bool | None


class ReplyIds(NamedTuple):
    """The ids that a model generated, with the prompt and the tools that they answer."""

    ids: list[int]
    prompt_ids: list[int]
    tools: Any


class Lookup(NamedTuple):
    """The ids and the tokens to look up in a vocabulary."""

    ids: Sequence[int]
    tokens: Sequence[str]


class TokenInfo(NamedTuple):
    """One answer to a look-up. If nothing was found, it has only the id or token that was asked."""

    id: int | None
    token: str | None
    raw_bytes: bytes = b""
    special: bool = False
    found: bool = False


def encode(
    entry: Entry, inputs: Iterable[Input], first: int | None, options: PlanOptions, longest: int
) -> tuple[Encoded, int]:
    """Encode and pad the inputs. The count of tokens excludes padding.

    `longest` is the length of the longest row in the whole batch if that was measured, or else 0.
    """
    plan = entry.plan(options)
    rows = plan.encode(inputs, first)
    return (rows, plan), plan.finish(rows, longest)


def measure(
    entry: Entry, inputs: Iterable[Input], first: int, options: PlanOptions
) -> tuple[None, RowSizes]:
    """Encode a part of a batch only to find its sizes, which are returned as the summary."""
    plan = entry.plan(options)
    return None, plan.measure(plan.encode(inputs, first))


def count(
    entry: Entry, inputs: Iterable[Input], first: int, options: PlanOptions
) -> tuple[list[int], int]:
    """Return the number of tokens in each input."""
    counts = list(map(len, entry.plan(options).encode(inputs, first)))
    return counts, sum(counts)


def chunk(
    entry: Entry, texts: Iterable[str], first: int, options: ChunkOptions
) -> tuple[list["array[int]"], int]:
    """Split each text into chunks, and return a row of `start, end, count, start, ...` for each."""
    # Check the options first, so that a wrong one is not reported as an error in some text.
    chunks(entry.tokenizer, "", *options)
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


def chat(entry: Entry, request: ChatArguments) -> tuple[ChatPrompt, int]:
    """Return a chat's prompt. The count of tokens excludes `after_ids`, which came encoded."""
    prompt = entry.tokenizer.render_chat(request.messages, **request.options)
    return prompt, len(prompt.ids) - len(request.options.get("after_ids", ()))


def decode(entry: Entry, request: tuple[list[int], bool]) -> tuple[str, int]:
    """Return the text of some ids. The request's flag says whether to skip special tokens."""
    ids, skip = request
    return _text(entry, ids, skip), len(ids)


def decode_batch(entry: Entry, sequences: Sequence[list[int]], skip: bool) -> tuple[list[str], int]:
    """Return the text of each sequence, without special tokens if `skip` is set."""
    return [_text(entry, ids, skip) for ids in sequences], sum(map(len, sequences))


def decode_chat(entry: Entry, request: ReplyIds) -> tuple[dict[str, Any], int]:
    """Return the assistant's message that a model's generated ids stand for."""
    for ids in request.ids, request.prompt_ids:
        _check_text_size(entry, ids, False)
    tokenizer = entry.tokenizer
    message = tokenizer.decode_chat(request.ids, prompt_ids=request.prompt_ids, tools=request.tools)
    return message, len(request.ids)


def _text(entry: Entry, ids: list[int], skip: bool) -> str:
    _check_text_size(entry, ids, skip)
    return entry.tokenizer.decode(ids, skip_special_tokens=skip)


def _check_text_size(entry: Entry, ids: list[int], skip: bool) -> None:
    """Refuse ids whose text would exceed `--max-reply-bytes`, before that text is built."""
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
    """Return the answers for the ids, and the answers for the tokens. There is no summary."""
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
