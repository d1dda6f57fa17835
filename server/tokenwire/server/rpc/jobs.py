"""The jobs of tokenwire.v1: each operation with the parser and the serializer of its messages."""

import json
from array import array
from collections.abc import Iterable
from typing import Any

from tokenwire.engine import ChatPrompt
from tokenwire.engine.unstable import column
from tokenwire.server.core import operations
from tokenwire.server.core.json_fields import json_field, tools_field
from tokenwire.server.core.operations import ChatArguments, Encoded, Lookup, ReplyIds, TokenInfo
from tokenwire.server.core.plan import EncodingPlan, Input, Row
from tokenwire.server.core.tasks import Bytes, Job
from tokenwire.server.errors import check_response_size
from tokenwire.server.rpc.messages import optional
from tokenwire.server.rpc.wire import header, packed, parse
from tokenwire.v1 import tokenizer_pb2 as pb

# This field has the same number in every response that holds encodings.
_ENCODINGS = pb.EncodeBatchResponse.ENCODINGS_FIELD_NUMBER
_CHUNKS = pb.ChunkResponse.CHUNKS_FIELD_NUMBER
_NUMBERS = {field.name: field.number for field in pb.Encoding.DESCRIPTOR.fields}
_CHAT_JSON = {"tools_json": list | None, "history_json": list | None, "template_kwargs_json": dict}
_NO_CHAT_OPTIONS = "tokenizer", "fingerprint", "messages_json", "continue_final_field"
_TRUNCATED = pb.Encoding(truncated=True).SerializeToString()


def _read_input(data: Bytes) -> Iterable[Input]:
    return [_sides(parse(pb.EncodeRequest, data).input)]


def _read_inputs(data: Bytes) -> Iterable[Input]:
    return map(_sides, parse(pb.EncodeBatchRequest, data).inputs)


def _read_inputs_to_count(data: Bytes) -> Iterable[Input]:
    return map(_sides, parse(pb.CountTokensRequest, data).inputs)


def _sides(message: pb.Input) -> Input:
    """Return an input's text or words, and its second side if it is a pair."""
    first = message.text or (message.words.words[:] if message.HasField("words") else "")
    match message.WhichOneof("second"):
        case None:
            return first, None
        case "pair":
            return first, message.pair
    return first, message.pair_words.words[:]


def _write_encodings(encoded: Encoded) -> bytes:
    return b"".join(_frame(_ENCODINGS, *encoded))


def _frame(number: int, rows: Iterable[Row], plan: EncodingPlan) -> "list[bytes | array[int]]":
    """Serialize rows as the repeated Encoding field `number`, and return the pieces to join."""
    pieces: list[bytes | array[int]] = []
    total = 0
    for row in rows:
        if isinstance(row, array):
            inner = header(_NUMBERS["ids"], 4 * len(row))
            pieces += header(number, len(inner) + 4 * len(row)), inner, row
            continue
        fields = [packed(_NUMBERS[name], column(row, name)) for name in plan.fields.columns]
        if plan.fields.tokens:
            check_response_size(total + sum(map(len, row.tokens)), plan.max_reply_bytes)
            fields.append(pb.Encoding(tokens=row.tokens).SerializeToString())
        if row.truncated:
            fields.append(_TRUNCATED)
            if plan.overflows:
                fields.append(b"".join(_frame(_NUMBERS["overflowing"], row.overflowing, plan)))
        size = sum(map(len, fields))
        total += size
        pieces += header(number, size), *fields
    return pieces


def _write_counts(counts: list[int]) -> bytes:
    return pb.CountTokensResponse(counts=counts).SerializeToString()


def _read_texts(data: Bytes) -> Iterable[str]:
    return parse(pb.ChunkRequest, data).texts


def _write_chunks(rows: list["array[int]"]) -> bytes:
    """Serialize rows of `start, end, count, ...`, which become fields 1, 2 and 3 of a Chunks."""
    each = (b"".join(packed(n + 1, row[n::3]) for n in range(3)) for row in rows)
    return b"".join(header(_CHUNKS, len(message)) + message for message in each)


def _write_nothing(_: None) -> bytes:
    return b""


def _read_chat(data: Bytes) -> ChatArguments:
    """Parse an EncodeChatRequest, whose fields become the chat options of the same names.

    A field that holds JSON is parsed and loses its suffix, so `tools_json` becomes `tools`.
    """
    request = parse(pb.EncodeChatRequest, data)
    messages = json_field("messages_json", request.messages_json, list)
    options: dict[str, Any] = {"return_text": False}
    for field, value in request.ListFields():
        if kind := _CHAT_JSON.get(field.name):
            options[field.name.removesuffix("_json")] = json_field(field.name, value, kind)
        elif field.name not in _NO_CHAT_OPTIONS:
            options[field.name] = value[:] if field.name == "after_ids" else value
    if key := request.continue_final_field:
        options["continue_final_message"] = key
    return ChatArguments(messages, options)


def _write_prompt(prompt: ChatPrompt) -> bytes:
    rest = pb.EncodeChatResponse(
        text=prompt.text or "",
        omitted=prompt.omitted,
        dropped=prompt.dropped,
        spans=[pb.Span(start=start, end=end) for start, end in prompt.spans or ()],
    ).SerializeToString()
    return packed(pb.EncodeChatResponse.IDS_FIELD_NUMBER, prompt.ids) + rest


def _read_sequence(data: Bytes) -> tuple[list[int], bool]:
    request = parse(pb.DecodeRequest, data)
    return request.ids[:], optional(request, "skip_special_tokens", True)


def _read_sequences(data: Bytes) -> list[list[int]]:
    return [each.ids[:] for each in parse(pb.DecodeBatchRequest, data).sequences]


def _write_text(text: str) -> bytes:
    return pb.DecodeResponse(text=text).SerializeToString()


def _write_texts(texts: list[str]) -> bytes:
    return pb.DecodeBatchResponse(texts=texts).SerializeToString()


def _read_reply(data: Bytes) -> ReplyIds:
    request = parse(pb.DecodeChatRequest, data)
    return ReplyIds(request.ids[:], request.prompt_ids[:], tools_field(request.tools_json))


def _write_message(message: dict[str, Any]) -> bytes:
    text = json.dumps(message, ensure_ascii=False)
    return pb.DecodeChatResponse(message_json=text).SerializeToString()


def _read_lookup(data: Bytes) -> Lookup:
    request = parse(pb.LookupTokensRequest, data)
    return Lookup(request.ids, request.tokens)


def _write_token_infos(answers: tuple[Iterable[TokenInfo], Iterable[TokenInfo]]) -> bytes:
    by_id, by_token = ((pb.TokenInfo(**info._asdict()) for info in each) for each in answers)
    return pb.LookupTokensResponse(by_id=by_id, by_token=by_token).SerializeToString()


ENCODE = Job(_read_input, operations.encode, _write_encodings)
ENCODE_BATCH = Job(_read_inputs, operations.encode, _write_encodings)
MEASURE = Job(_read_inputs, operations.measure, _write_nothing)
COUNT = Job(_read_inputs_to_count, operations.count, _write_counts)
CHUNK = Job(_read_texts, operations.chunk, _write_chunks)
CHAT = Job(_read_chat, operations.chat, _write_prompt)
DECODE = Job(_read_sequence, operations.decode, _write_text)
DECODE_BATCH = Job(_read_sequences, operations.decode_batch, _write_texts)
DECODE_CHAT = Job(_read_reply, operations.decode_chat, _write_message)
LOOK_UP = Job(_read_lookup, operations.look_up, _write_token_infos)
