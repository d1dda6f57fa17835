"""Serving a unary method with its messages in protobuf's JSON mapping, as Connect sends them."""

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

# Converting a response makes a Python object of each value, which takes about this many times the
# response's size in memory.
_GROWTH = 10
# The start of protobuf's error message, which names the field. The rest may repeat the caller's
# text, so we put it in quotes, which keeps it out of the log.
_PLACE = re.compile(r"((?:Failed to parse \w+ field: )*)")


@dataclass(frozen=True)
class JsonCall:
    """A unary method that converts its request from JSON, and its response to JSON.

    Each conversion is a task of its own, because it can be too slow for the event loop.
    """

    method: str
    answer: Answer
    catalog: Catalog
    scheduler: Scheduler

    async def __call__(self, call: RpcCall, raw: bytes) -> bytes:
        response = await self.answer(call, await self._convert(call, _READ, raw))
        check_response_size(len(response) * _GROWTH, call.gate.settings.max_reply_bytes)
        return await self._convert(call, _WRITE, response)

    async def _convert(self, call: RpcCall, job: Job[Any, Any], data: bytes) -> bytes:
        with QueueSlot(self.scheduler, len(data), call.trace) as slot:
            task = Task(job, self.catalog.find(""), data, (self.method,))
            ((converted, _),) = await slot.run([task], costs.TRANSCODING.of(len(data), 1))
        return bytes(converted)


def _read_object(data: Bytes) -> dict[str, Any]:
    fields: dict[str, Any] = read_json(data, dict[str, Any])
    return fields


def _to_message(_: Entry, fields: dict[str, Any], method: str) -> tuple[bytes, None]:
    """Return the method's serialized request that a JSON object stands for."""
    message = getattr(pb, f"{method}Request")()
    _check_fields(fields, message.DESCRIPTOR, "the body")
    try:
        json_format.ParseDict(fields, message)
    except (json_format.ParseError, OverflowError) as error:
        place, problem = _PLACE.split(str(error), maxsplit=1)[1:]
        raise InputError(f"the body is no {method}Request: {place}{problem!r}") from None
    return message.SerializeToString(), None


def _check_fields(value: object, kind: Any, name: str) -> None:
    """Check that a JSON value is an object with only a message's fields, and count its cost.

    Connect lets a server ignore unknown fields, but then a caller who wrote `tools` for `toolsJson`
    would silently lose the tools. protobuf's own check is not enough: it accepts a string as an
    empty message, and lets `toolsJson` and `tools_json` overwrite each other.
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
    """Return the JSON object for the method's serialized response."""
    message = getattr(pb, f"{method}Response").FromString(data)
    if is_limited():  # A worker has no limit to keep to, so it skips this walk.
        _pay_for_writing(message)
    return json_format.MessageToDict(message), None


def _pay_for_writing(message: Message) -> None:
    """Count the cost of converting a message to JSON against the event loop's budget."""
    spend(costs.TO_JSON_MESSAGE)
    for field, value in message.ListFields():
        values = value if field.is_repeated else [value]
        spend(costs.TO_JSON_VALUE * len(values))
        if field.message_type and not field.message_type.GetOptions().map_entry:
            for each in values:
                _pay_for_writing(each)


_READ = Job(_read_object, _to_message, bytes)
_WRITE = Job(bytes, _to_fields, msgspec.json.encode)
