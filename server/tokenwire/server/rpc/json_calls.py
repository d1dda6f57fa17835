"""A unary call in protobuf's JSON mapping. Each conversion is a task, since it is slow."""

import re
from dataclasses import dataclass
from typing import Any

import msgspec
from google.protobuf import json_format

from tokenwire.engine import InputError
from tokenwire.server.core import costs
from tokenwire.server.core.call import Answer, Call
from tokenwire.server.core.catalog import Catalog, Entry
from tokenwire.server.core.json_fields import read_json
from tokenwire.server.core.scheduler import Scheduler, Ticket
from tokenwire.server.core.tasks import Bytes, Job, Task
from tokenwire.server.errors import check_reply_size, refusal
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

    async def __call__(self, call: Call, raw: bytes) -> bytes:
        reply = await self.answer(call, await self._convert(call, _READ, raw))
        check_reply_size(len(reply) * _GROWTH, call.gate.settings.max_reply_bytes)
        return await self._convert(call, _WRITE, reply)

    async def _convert(self, call: Call, job: Job[Any, Any], data: bytes) -> bytes:
        with Ticket(self.scheduler, len(data), call.trace) as ticket:
            task = Task(job, self.catalog.find(""), data, (self.method,))
            ((converted, _),) = await ticket.run([task], costs.TRANSCODING.of(len(data), 1))
        return bytes(converted)


def _read_object(data: Bytes) -> dict[str, Any]:
    fields: dict[str, Any] = read_json(data, dict[str, Any])
    return fields


def _to_message(_: Entry, fields: dict[str, Any], method: str) -> tuple[bytes, None]:
    message = getattr(pb, f"{method}Request")()
    try:
        json_format.ParseDict(_known(fields, message.DESCRIPTOR, "the body"), message)
    except (json_format.ParseError, OverflowError) as error:
        place, problem = _PLACE.split(str(error), maxsplit=1)[1:]
        raise InputError(f"the body is no {method}Request: {place}{problem!r}") from None
    return message.SerializeToString(), None


def _known(value: object, kind: Any, name: str) -> dict[str, Any]:
    """A message without the fields of a newer client, which Connect asks us to pass over.

    Left to do that, protobuf also drops misspelt enums, and takes a string for an empty message.
    """
    if not isinstance(value, dict):
        raise refusal(name, f"must be a JSON object with the fields of {kind.name}")
    known = {}
    for key, given in value.items():
        if not (field := kind.fields_by_camelcase_name.get(key) or kind.fields_by_name.get(key)):
            continue
        if given is None or not field.message_type:
            known[key] = given
        elif field.is_repeated and isinstance(given, list):
            known[key] = [_known(each, field.message_type, f"each of {key}") for each in given]
        else:
            known[key] = _known(given, field.message_type, key)
    return known


def _to_fields(_: Entry, data: bytes, method: str) -> tuple[dict[str, Any], None]:
    return json_format.MessageToDict(getattr(pb, f"{method}Response").FromString(data)), None


_READ = Job(_read_object, _to_message, bytes)
_WRITE = Job(bytes, _to_fields, msgspec.json.encode)
