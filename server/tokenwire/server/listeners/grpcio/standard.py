"""gRPC's health and reflection services, with streams that end when the server drains.

Left open, a balancer's Watch or a tool's reflection stream would hold up every shutdown.
"""

import contextlib
from collections.abc import AsyncIterator
from typing import Any

import grpc
from google.protobuf import descriptor_pool
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection, reflection_pb2_grpc

from tokenwire.server.core.gate import Gate
from tokenwire.server.errors import StatusError
from tokenwire.server.listeners.grpcio.handlers import Context


class Health(health.aio.HealthServicer):
    def __init__(self, gate: Gate) -> None:
        super().__init__()
        self._gate = gate

    async def Watch(self, request: health_pb2.HealthCheckRequest, context: Context) -> None:
        if self._gate.draining:
            await context.write(await self.Check(request, context))
            return
        with contextlib.suppress(StatusError), self._gate.waiting(idles=False):
            await super().Watch(request, context)


class _Reflection(reflection.aio.ReflectionServicer):
    def __init__(self, gate: Gate, services: list[str]) -> None:
        super().__init__(services)
        self._gate = gate

    # The type stubs take this asynchronous generator for a coroutine.
    async def ServerReflectionInfo(  # type: ignore[override]
        self, _: object, context: Context
    ) -> AsyncIterator[Any]:
        async def requests() -> AsyncIterator[Any]:
            with contextlib.suppress(StatusError):
                while not self._gate.draining:
                    with self._gate.waiting():
                        request = await context.read()
                    if request is grpc.aio.EOF:
                        return
                    yield _with_findable_symbol(request)

        async for reply in super().ServerReflectionInfo(requests(), context):  # type: ignore[attr-defined]
            yield reply


def _with_findable_symbol(request: Any) -> Any:
    """Tools such as ghz ask for a method's file, and protobuf finds files only for its service."""
    with contextlib.suppress(KeyError):
        method = descriptor_pool.Default().FindMethodByName(request.file_containing_symbol)
        request.file_containing_symbol = method.containing_service.full_name
    return request


class _Unregistered:
    """A server that takes services only as generic handlers.

    grpc.aio keeps a task waiting for each registered method, and looks at all of them on every
    call to any method. So none is registered.
    """

    def __init__(self, server: grpc.aio.Server) -> None:
        self.add_generic_rpc_handlers = server.add_generic_rpc_handlers

    def add_registered_method_handlers(self, service: str, handlers: object) -> None:
        """Generated code gives the same handlers in both ways."""


async def add_standard_services(server: grpc.aio.Server, gate: Gate, service: str) -> Health:
    status = Health(gate)
    taker: Any = _Unregistered(server)
    await status.set(service, health_pb2.HealthCheckResponse.SERVING)
    health_pb2_grpc.add_HealthServicer_to_server(status, taker)
    services = [service, health.SERVICE_NAME, reflection.SERVICE_NAME]
    reflection_pb2_grpc.add_ServerReflectionServicer_to_server(  # type: ignore[no-untyped-call]
        _Reflection(gate, services), taker
    )
    return status
