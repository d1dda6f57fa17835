"""The work behind each call, as functions that run alike on the loop and in a worker.

A job takes the catalog, a serialized request or a run of its items, and any further arguments. It
returns serialized reply bytes, and a small value for the loop: mostly a count of tokens.
"""

import json
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from tokenwire.engine import InputError, Tokenizer
from tokenwire.server.core.catalog import Catalog
from tokenwire.server.core.plan import Extent
from tokenwire.server.errors import check_reply_size
from tokenwire.server.rpc.messages import optional
from tokenwire.server.rpc.wire import packed
from tokenwire.v1 import tokenizer_pb2 as pb

Bytes = bytes | memoryview
Result = tuple[Bytes, Any]

# Fewer ids than this decode to too little text to be worth weighing first.
_MANY_IDS = 2**16
# What a TokenInfo takes to build. By default the largest vocabularies fit in one call.
_LOOKUP_BYTES = 128


class Task(NamedTuple):
    job: Callable[..., Result]
    data: Bytes
    arguments: tuple[Any, ...] = ()

    def run(self, catalog: Catalog) -> Result:
        return self.job(catalog, self.data, *self.arguments)


def encode_one(catalog: Catalog, data: bytes, name: str, options: bytes) -> Result:
    return catalog.plan(name, options).reply([pb.EncodeRequest.FromString(data).input], None)


def encode(
    catalog: Catalog, data: bytes, first: int, name: str, options: bytes, longest: int
) -> Result:
    return catalog.plan(name, options).reply(_inputs(data), first, longest)


def measure(
    catalog: Catalog, data: bytes, first: int, name: str, options: bytes
) -> tuple[bytes, Extent]:
    plan = catalog.plan(name, options)
    return b"", plan.measure(plan.encode(_inputs(data), first))


def count(catalog: Catalog, data: bytes, first: int, name: str, options: bytes) -> Result:
    inputs = pb.CountTokensRequest.FromString(data).inputs
    counts = list(map(len, catalog.plan(name, options).encode(inputs, first)))
    return pb.CountTokensResponse(counts=counts).SerializeToString(), sum(counts)


def _inputs(data: bytes) -> Sequence[pb.Input]:
    return pb.EncodeBatchRequest.FromString(data).inputs


def chat(catalog: Catalog, data: bytes) -> Result:
    request = pb.EncodeChatRequest.FromString(data)
    prompt = catalog.find(request.tokenizer).render_chat(
        _json("messages_json", request.messages_json, list),
        tools=_json("tools_json", request.tools_json or "null", list | None),
        template_kwargs=_json("template_kwargs_json", request.template_kwargs_json or "{}", dict),
        add_generation_prompt=optional(request, "add_generation_prompt"),
        continue_final_message=request.continue_final_message,
        sanitize_control_tokens=request.sanitize_control_tokens,
    )
    rest = pb.EncodeChatResponse(
        text=prompt.text if request.return_text else ""
    ).SerializeToString()
    return packed(pb.EncodeChatResponse.IDS_FIELD_NUMBER, prompt.ids) + rest, len(prompt.ids)


def _json(field: str, text: str, kind: Any) -> Any:
    try:
        value = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{field} is not JSON: {error}") from None
    if not isinstance(value, kind):
        raise InputError(f"{field} must be a JSON {'object' if kind is dict else 'array'}")
    return value


def decode_one(catalog: Catalog, data: bytes) -> Result:
    request = pb.DecodeRequest.FromString(data)
    skip = optional(request, "skip_special_tokens", True)
    text = _text(catalog, catalog.find(request.tokenizer), request.ids[:], skip)
    return pb.DecodeResponse(text=text).SerializeToString(), len(request.ids)


def decode(catalog: Catalog, data: bytes, _first: int, name: str, skip: bool) -> Result:
    tokenizer = catalog.find(name)
    sequences = [each.ids[:] for each in pb.DecodeBatchRequest.FromString(data).sequences]
    texts = [_text(catalog, tokenizer, ids, skip) for ids in sequences]
    return pb.DecodeBatchResponse(texts=texts).SerializeToString(), sum(map(len, sequences))


def _text(catalog: Catalog, tokenizer: Tokenizer, ids: list[int], skip: bool) -> str:
    if len(ids) > _MANY_IDS:
        # Four bytes of request can ask for hundreds of bytes of text.
        skipped = set(tokenizer.special_tokens.values() if skip else ())
        counts = Counter(ids)
        sizes = (
            counts[id] * len(tokenizer.token_bytes(id) or b"") for id in counts.keys() - skipped
        )
        check_reply_size(sum(sizes), catalog.limits.max_reply_bytes)
    return tokenizer.decode(ids, skip_special_tokens=skip)


def look_up(catalog: Catalog, data: bytes) -> Result:
    request = pb.LookupTokensRequest.FromString(data)
    tokenizer = catalog.find(request.tokenizer)
    asked = len(request.ids) + len(request.tokens)
    check_reply_size(asked * _LOOKUP_BYTES, catalog.limits.max_reply_bytes)
    special = set(tokenizer.special_tokens.values())

    def info(id: int | None, token: str | None) -> pb.TokenInfo:
        if id is None or token is None:
            return pb.TokenInfo(id=id or 0, token=token or "")
        raw = tokenizer.token_bytes(id) or b""
        return pb.TokenInfo(id=id, token=token, raw_bytes=raw, special=id in special, found=True)

    reply = pb.LookupTokensResponse(
        by_id=(info(id, tokenizer.id_to_token(id)) for id in request.ids),
        by_token=(info(tokenizer.token_to_id(token), token) for token in request.tokens),
    )
    return reply.SerializeToString(), 0
