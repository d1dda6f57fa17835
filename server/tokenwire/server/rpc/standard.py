"""gRPC's standard health and reflection services.

They need no token and are not counted in the metrics. Health also answers during a drain. The drain
ends their streams, because a load balancer's Watch would otherwise hold up every shutdown.
"""

import contextlib
from collections.abc import Iterator
from functools import cache
from typing import Any

from google.protobuf import descriptor_pool, text_format
from google.protobuf.descriptor_pb2 import FileDescriptorProto
from grpc_health.v1 import health_pb2
from grpc_reflection.v1alpha import reflection_pb2

from tokenwire.server.core.gate import Caller, Gate, StreamMethod, UnaryMethod
from tokenwire.server.core.health import Health
from tokenwire.server.errors import Code, StatusError
from tokenwire.server.rpc.wire import SERVICE, header, parse
from tokenwire.v1 import tokenizer_pb2 as pb

_HEALTH = "grpc.health.v1.Health"
_REFLECTIONS = "grpc.reflection.v1.ServerReflection", "grpc.reflection.v1alpha.ServerReflection"
# The names whose health can be checked: "" for the whole server, and its one service.
_CHECKED = "", SERVICE
_Status = health_pb2.HealthCheckResponse


class StandardServices:
    """The health and reflection methods by their paths, in `unary` and `streams`."""

    def __init__(self, gate: Gate, health: Health) -> None:
        self._gate, self._health = gate, health
        self.unary: dict[str, UnaryMethod] = {
            f"/{_HEALTH}/Check": self._check,
            f"/{_HEALTH}/List": self._list,
        }
        self.streams: dict[str, StreamMethod] = {f"/{_HEALTH}/Watch": self._watch}
        self.streams |= {f"/{name}/ServerReflectionInfo": self._reflect for name in _REFLECTIONS}

    async def _check(self, caller: Caller) -> bytes:
        name = parse(health_pb2.HealthCheckRequest, await self._request(caller)).service
        if name not in _CHECKED:
            raise StatusError(Code.NOT_FOUND, f"the only service is {SERVICE}")
        return self._status(name).SerializeToString()

    async def _list(self, caller: Caller) -> bytes:
        await self._request(caller)
        # The response is a map. It is serialized by hand, because the oldest grpcio that we support
        # has no message class for it.
        pairs = ((name.encode(), self._status(name).SerializeToString()) for name in _CHECKED)
        entries = (
            header(1, len(key)) + key + header(2, len(value)) + value for key, value in pairs
        )
        return b"".join(header(1, len(entry)) + entry for entry in entries)

    async def _watch(self, caller: Caller) -> None:
        """Send the status, and then each change of it, until the server drains."""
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
                    response = _describe(parse(reflection_pb2.ServerReflectionRequest, raw))
                    await caller.write(response.SerializeToString())
        except StatusError as error:
            if error.code is not Code.UNAVAILABLE:
                raise

    async def _request(self, caller: Caller) -> bytes:
        """Read a health request. Unlike `Gate.receive`, this keeps waiting during a drain."""
        with self._gate.waiting(drains=False):
            return await caller.read() or b""

    def _status(self, name: str) -> _Status:
        if name not in _CHECKED:
            return _Status(status=_Status.SERVICE_UNKNOWN)
        return _Status(status=_Status.SERVING if self._health.serving else _Status.NOT_SERVING)


def _describe(request: Any) -> Any:
    """Return the response to one reflection request."""
    pool, response = _pool(), reflection_pb2.ServerReflectionResponse(original_request=request)
    files = response.file_descriptor_response.file_descriptor_proto
    try:
        match request.WhichOneof("message_request"):
            case "list_services":
                for name in SERVICE, _HEALTH, *_REFLECTIONS:
                    response.list_services_response.service.add(name=name)
            case "file_by_filename":
                files.extend(_with_imports(pool.FindFileByName(request.file_by_filename)))
            case "file_containing_symbol":
                files.extend(_with_imports(_file_of(request.file_containing_symbol)))
            case "all_extension_numbers_of_type":  # None of our messages can be extended.
                message = pool.FindMessageTypeByName(request.all_extension_numbers_of_type)
                response.all_extension_numbers_response.base_type_name = message.full_name
            case _:
                raise KeyError
    except KeyError:
        response.error_response.error_code = Code.NOT_FOUND
        response.error_response.error_message = "not found"
    return response


def _file_of(symbol: str) -> Any:
    """Return the proto file that defines a symbol.

    Tools such as ghz ask for a method's file, but protobuf finds only the file of its service.
    """
    with contextlib.suppress(KeyError):
        return _pool().FindMethodByName(symbol).containing_service.file
    return _pool().FindFileContainingSymbol(symbol)


def _with_imports(file: Any) -> Iterator[bytes]:
    yield file.serialized_pb
    for each in file.dependencies:
        yield from _with_imports(each)


@cache
def _pool() -> Any:
    """Return the descriptors that reflection describes.

    grpcio has only reflection's v1alpha, so v1 is made by renaming it. The two are otherwise equal.
    """
    pool = descriptor_pool.DescriptorPool()
    for module in pb, health_pb2, reflection_pb2:
        pool.AddSerializedFile(module.DESCRIPTOR.serialized_pb)
    older = FileDescriptorProto.FromString(reflection_pb2.DESCRIPTOR.serialized_pb)
    pool.Add(text_format.Parse(str(older).replace("v1alpha", "v1"), FileDescriptorProto()))
    return pool
