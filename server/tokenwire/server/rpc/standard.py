"""gRPC's health and reflection services.

They need no token, are not counted, and answer during a drain. Their streams end with it, or a
balancer's Watch would hold up every shutdown.
"""

import contextlib
from collections.abc import Iterator
from functools import cache
from typing import Any

from google.protobuf import descriptor_pool, text_format
from google.protobuf.descriptor_pb2 import FileDescriptorProto
from grpc_health.v1 import health_pb2
from grpc_reflection.v1alpha import reflection_pb2

from tokenwire.server.core.gate import Caller, Gate, Stream, Unary
from tokenwire.server.core.health import Health
from tokenwire.server.errors import Code, StatusError
from tokenwire.server.rpc.wire import SERVICE, header, parse
from tokenwire.v1 import tokenizer_pb2 as pb

_HEALTH = "grpc.health.v1.Health"
_REFLECTIONS = "grpc.reflection.v1.ServerReflection", "grpc.reflection.v1alpha.ServerReflection"
# The whole server, and its one service.
_CHECKED = "", SERVICE
_Status = health_pb2.HealthCheckResponse


class StandardServices:
    def __init__(self, gate: Gate, health: Health) -> None:
        self._gate, self._health = gate, health
        self.unary: dict[str, Unary] = {
            f"/{_HEALTH}/Check": self._check,
            f"/{_HEALTH}/List": self._list,
        }
        self.streams: dict[str, Stream] = {f"/{_HEALTH}/Watch": self._watch}
        self.streams |= {f"/{name}/ServerReflectionInfo": self._reflect for name in _REFLECTIONS}

    async def _check(self, caller: Caller) -> bytes:
        name = parse(health_pb2.HealthCheckRequest, await self._request(caller)).service
        if name not in _CHECKED:
            raise StatusError(Code.NOT_FOUND, f"the only service is {SERVICE}")
        return self._status(name).SerializeToString()

    async def _list(self, caller: Caller) -> bytes:
        await self._request(caller)
        # A map, written by hand since the oldest grpcio that we take has no message for it.
        pairs = ((name.encode(), self._status(name).SerializeToString()) for name in _CHECKED)
        entries = (
            header(1, len(key)) + key + header(2, len(value)) + value for key, value in pairs
        )
        return b"".join(header(1, len(entry)) + entry for entry in entries)

    async def _watch(self, caller: Caller) -> None:
        name = parse(health_pb2.HealthCheckRequest, await self._request(caller)).service
        told = None
        while True:
            serving, status = self._health.serving, self._status(name)
            if status != told:
                with self._gate.waiting(drains=False):
                    await caller.write((told := status).SerializeToString())
            elif self._gate.draining:
                return
            else:
                with contextlib.suppress(StatusError), self._gate.waiting(idles=False):
                    await self._health.differs_from(serving)

    async def _reflect(self, caller: Caller) -> None:
        try:
            while not self._gate.draining:
                with self._gate.waiting():
                    if (raw := await caller.read()) is None:
                        return
                    reply = _describe(parse(reflection_pb2.ServerReflectionRequest, raw))
                    await caller.write(reply.SerializeToString())
        except StatusError as error:
            if error.code is not Code.UNAVAILABLE:
                raise

    async def _request(self, caller: Caller) -> bytes:
        """Not through `Gate.receive`, since health must answer a server that is draining."""
        with self._gate.waiting(drains=False):
            return await caller.read() or b""

    def _status(self, name: str) -> _Status:
        if name not in _CHECKED:
            return _Status(status=_Status.SERVICE_UNKNOWN)
        return _Status(status=_Status.SERVING if self._health.serving else _Status.NOT_SERVING)


def _describe(request: Any) -> Any:
    pool, reply = _pool(), reflection_pb2.ServerReflectionResponse(original_request=request)
    files = reply.file_descriptor_response.file_descriptor_proto
    try:
        match request.WhichOneof("message_request"):
            case "list_services":
                for name in SERVICE, _HEALTH, *_REFLECTIONS:
                    reply.list_services_response.service.add(name=name)
            case "file_by_filename":
                files.extend(_with_imports(pool.FindFileByName(request.file_by_filename)))
            case "file_containing_symbol":
                files.extend(_with_imports(_file_of(request.file_containing_symbol)))
            case "all_extension_numbers_of_type":  # no message of ours can be extended
                message = pool.FindMessageTypeByName(request.all_extension_numbers_of_type)
                reply.all_extension_numbers_response.base_type_name = message.full_name
            case _:
                raise KeyError
    except KeyError:
        reply.error_response.error_code = Code.NOT_FOUND
        reply.error_response.error_message = "not found"
    return reply


def _file_of(symbol: str) -> Any:
    """Tools such as ghz ask for a method's file, and protobuf finds files only for its service."""
    with contextlib.suppress(KeyError):
        return _pool().FindMethodByName(symbol).containing_service.file
    return _pool().FindFileContainingSymbol(symbol)


def _with_imports(file: Any) -> Iterator[bytes]:
    yield file.serialized_pb
    for each in file.dependencies:
        yield from _with_imports(each)


@cache
def _pool() -> Any:
    """Reflection's v1 is its v1alpha under another name, and grpcio has only the older."""
    pool = descriptor_pool.DescriptorPool()
    for module in pb, health_pb2, reflection_pb2:
        pool.AddSerializedFile(module.DESCRIPTOR.serialized_pb)
    older = FileDescriptorProto.FromString(reflection_pb2.DESCRIPTOR.serialized_pb)
    pool.Add(text_format.Parse(str(older).replace("v1alpha", "v1"), FileDescriptorProto()))
    return pool
