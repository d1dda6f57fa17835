"""A unary call in protobuf's JSON mapping. Each conversion is a task, since it can be slow."""

import re
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any

import msgspec
from google.protobuf import json_format
from google.protobuf.message import Message

from tokenwire.engine import InputError
from tokenwire.engine.unstable import is_limited, spend
from tokenwire.server.core import costs
from tokenwire.server.core.call import Answer, RpcCall
from tokenwire.server.core.catalog import Catalog, Entry
from tokenwire.server.core.json_fields import read_json
from tokenwire.server.core.scheduler import QueueSlot, Scheduler
from tokenwire.server.core.tasks import Bytes, Job, Task
from tokenwire.server.errors import StatusError, check_response_size, refusal
from tokenwire.v1 import tokenizer_pb2 as pb

# Each value of a reply becomes an object on the way, which takes this many times its own bytes.
_GROWTH = 10
# How protobuf's complaints begin. What follows may repeat the caller's text, with no quotes.
_PLACE = re.compile(r"((?:Failed to parse \w+ field: )*)")


@dataclass(frozen=True)
class JsonCall:
    method: str
    answer: Answer
    catalog: Catalog
    scheduler: Scheduler

    async def __call__(self, call: RpcCall, raw: bytes) -> bytes:
        reply = await self.answer(call, await self._convert(call, _READ, raw))
        check_response_size(len(reply) * _GROWTH, call.gate.settings.max_reply_bytes)
        return await self._convert(call, _WRITE, reply)

    async def _convert(self, call: RpcCall, job: Job[Any, Any], data: bytes) -> bytes:
        with QueueSlot(self.scheduler, len(data), call.trace) as slot:
            task = Task(job, self.catalog.find(""), data, (self.method,))
            ((converted, _),) = await slot.run([task], costs.TRANSCODING.of(len(data), 1))
        return bytes(converted)


def _read_object(data: Bytes) -> dict[str, Any]:
    fields: dict[str, Any] = read_json(data, dict[str, Any])
    return fields


def _to_message(_: Entry, fields: dict[str, Any], method: str) -> tuple[bytes, None]:
    message = getattr(pb, f"{method}Request")()
    _check_fields(fields, message.DESCRIPTOR, "the body")
    try:
        json_format.ParseDict(fields, message)
    except (json_format.ParseError, OverflowError) as error:
        place, problem = _PLACE.split(str(error), maxsplit=1)[1:]
        raise InputError(f"the body is no {method}Request: {place}{problem!r}") from None
    return message.SerializeToString(), None


def _check_fields(value: object, kind: Any, name: str) -> None:
    """Check that a JSON value is an object with only the fields of a message, and pay for it.

    Connect lets a server ignore unknown fields, but then `tools` for `toolsJson` would lose the
    tools in silence. protobuf's own check takes a string for an empty message, and lets one
    spelling of a field overwrite the other.
    """
    if not isinstance(value, dict):
        raise refusal(name, f"must be a JSON object with the fields of {kind.name}")
    spend(costs.FROM_JSON_MESSAGE)
    for key, given in value.items():
        if not (field := kind.fields_by_camelcase_name.get(key) or kind.fields_by_name.get(key)):
            raise _unknown_field(key, kind, name)
        if key != field.name and field.name in value:
            raise refusal(name, f"has both {key} and {field.name}, which are one field")
        is_list = field.is_repeated and isinstance(given, list)
        if given is None or not field.message_type:
            spend(costs.FROM_JSON_VALUE * (len(given) if is_list else 1))
        elif is_list:
            for each in given:
                _check_fields(each, field.message_type, f"each of {key}")
        else:
            _check_fields(given, field.message_type, key)


def _unknown_field(key: str, kind: Any, name: str) -> StatusError:
    shown = key[:100]
    nearest = get_close_matches(shown, kind.fields_by_camelcase_name, n=1, cutoff=0)
    advice = f"the nearest in {kind.name} is {nearest[0]}" if nearest else f"{kind.name} has none"
    return refusal(name, f"has the unknown field {shown!r}; {advice}")


def _to_fields(_: Entry, data: bytes, method: str) -> tuple[dict[str, Any], None]:
    message = getattr(pb, f"{method}Response").FromString(data)
    if is_limited():  # A worker has no limit to keep to, so it skips this walk.
        _pay_for_writing(message)
    return json_format.MessageToDict(message), None


def _pay_for_writing(message: Message) -> None:
    spend(costs.TO_JSON_MESSAGE)
    for field, value in message.ListFields():
        values = value if field.is_repeated else [value]
        spend(costs.TO_JSON_VALUE * len(values))
        if field.message_type and not field.message_type.GetOptions().map_entry:
            for each in values:
                _pay_for_writing(each)


_READ = Job(_read_object, _to_message, bytes)
_WRITE = Job(bytes, _to_fields, msgspec.json.encode)
