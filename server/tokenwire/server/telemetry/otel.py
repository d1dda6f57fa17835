"""Tracing with OpenTelemetry's SDK, which reads the `OTEL_*` variables for sampling and export."""

import os
from collections.abc import Callable, Iterable
from importlib import import_module

from opentelemetry import propagate, trace
from opentelemetry.sdk.resources import SERVICE_NAME, OTELResourceDetector, Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

from tokenwire.server.errors import Code

# Only these statuses mark a span as an error. OpenTelemetry's conventions for servers treat the
# others as the caller's fault.
_FAULTS = Code.DEADLINE_EXCEEDED, Code.UNIMPLEMENTED, Code.INTERNAL, Code.UNAVAILABLE


class OtelTracer:
    """A `Tracer` that exports spans over OTLP."""

    def __init__(self) -> None:
        general = os.environ.get("OTEL_EXPORTER_OTLP_PROTOCOL")
        is_grpc = os.environ.get("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL", general) == "grpc"
        transport = "grpc" if is_grpc else "http"
        exporter = import_module(f"opentelemetry.exporter.otlp.proto.{transport}.trace_exporter")
        resource = Resource.create({SERVICE_NAME: "tokenwire"}).merge(
            OTELResourceDetector().detect()
        )
        self._provider = TracerProvider(resource=resource, shutdown_on_exit=False)
        self._provider.add_span_processor(BatchSpanProcessor(exporter.OTLPSpanExporter()))
        self._tracer = self._provider.get_tracer("tokenwire")
        self._fields = propagate.get_global_textmap().fields

    def start(self, method: str, headers: Callable[[str], Iterable[str]]) -> "_Trace":
        """Start a call's span, as a child of the span that the caller's headers name, if any."""
        parent = propagate.extract({name: list(headers(name)) for name in self._fields})
        return _Trace(self._tracer, self._tracer.start_span(method, parent, trace.SpanKind.SERVER))

    def close(self) -> None:
        """Export the remaining spans. This blocks."""
        self._provider.shutdown()


class _Trace:
    """A `Trace` that is an OpenTelemetry span."""

    def __init__(self, tracer: trace.Tracer, span: trace.Span) -> None:
        self._tracer, self._span = tracer, span
        self.id = trace.format_trace_id(span.get_span_context().trace_id)

    def add(self, name: str, start: int, end: int, place: str) -> None:
        within, attributes = trace.set_span_in_context(self._span), {"tokenwire.place": place}
        self._tracer.start_span(name, within, attributes=attributes, start_time=start).end(end)

    def end(self, code: Code, tokenizer: str) -> None:
        self._span.set_attributes({"tokenwire.status": code.name, "tokenwire.tokenizer": tokenizer})
        if code in _FAULTS:
            self._span.set_status(trace.StatusCode.ERROR)
        self._span.end()
