"""A unary call in protobuf's JSON mapping. Each conversion is a task, since it is slow."""

from dataclasses import dataclass
from typing import Any

import msgspec
from google.protobuf import json_format

from tokenwire.engine import InputError
from tokenwire.server.core import costs
from tokenwire.server.core.call import Call
from tokenwire.server.core.catalog import Catalog, Entry
from tokenwire.server.core.json_fields import read_json
from tokenwire.server.core.scheduler import Scheduler, Ticket
from tokenwire.server.core.tasks import Bytes, Job, Task
from tokenwire.server.errors import check_reply_size
from tokenwire.server.rpc.unary import Answer
from tokenwire.v1 import tokenizer_pb2 as pb

# Each value of a reply becomes an object on the way, which takes this many times its own bytes.
_GROWTH = 10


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
        # Connect asks that a newer client's fields be passed over, as they are in protobuf.
        json_format.ParseDict(fields, message, ignore_unknown_fields=True)
    except (json_format.ParseError, OverflowError) as error:
        raise InputError(f"the body is no {method}Request: {str(error)!r}") from None
    return message.SerializeToString(), None


def _to_fields(_: Entry, data: bytes, method: str) -> tuple[dict[str, Any], None]:
    return json_format.MessageToDict(getattr(pb, f"{method}Response").FromString(data)), None


_READ = Job(_read_object, _to_message, bytes)
_WRITE = Job(bytes, _to_fields, msgspec.json.encode)
