"""Spans, as a receiver on loopback gets them."""

import contextlib
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, HTTPServer

import grpc
import pytest
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2, trace_service_pb2_grpc

from tests.server.support import batch, failure, single, stub_for
from tests.serving import free_address, serving
from tests.sweeps import sampled
from tokenwire.server.telemetry.tracing import tracer_from_environment

TRACE, PARENT = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"


@contextlib.contextmanager
def over_http(address, received):
    class Receiver(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["content-length"]))
            received.append(trace_service_pb2.ExportTraceServiceRequest.FromString(body))
            self.send_response(200)
            self.end_headers()

    host, port = address.split(":")
    with HTTPServer((host, int(port)), Receiver) as server:
        threading.Thread(target=server.serve_forever).start()
        try:
            yield {}
        finally:
            server.shutdown()


@contextlib.contextmanager
def over_grpc(address, received):
    class Receiver(trace_service_pb2_grpc.TraceServiceServicer):
        def Export(self, request, context):
            received.append(request)
            return trace_service_pb2.ExportTraceServiceResponse()

    server = grpc.server(ThreadPoolExecutor(1))
    trace_service_pb2_grpc.add_TraceServiceServicer_to_server(Receiver(), server)
    server.add_insecure_port(address)
    server.start()
    try:
        # As deployment templates leave them. The specification allows all of these.
        yield {
            "OTEL_EXPORTER_OTLP_PROTOCOL": "GRPC",
            "OTEL_EXPORTER_OTLP_TRACES_PROTOCOL": "",
            "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT": "",
            "OTEL_EXPORTER_OTLP_COMPRESSION": "",
            "OTEL_TRACES_EXPORTER": "Console, OTLP",
            "OTEL_PROPAGATORS": "TraceContext",
        }
    finally:
        server.stop(0)


@pytest.mark.parametrize("receiving", sampled([over_http, over_grpc], every=2))
async def test_a_calls_span_joins_its_callers_trace_with_queue_and_work(model, receiving):
    receiver, received = free_address(), []
    with receiving(receiver, received) as env:
        env |= {"OTEL_EXPORTER_OTLP_ENDPOINT": f"http://{receiver}", "OTEL_SERVICE_NAME": "kettle"}
        with serving("--tokenizer", model, env=env) as server:
            async with stub_for(server.address) as stub:
                sampled, unsampled = (
                    [("traceparent", f"00-{TRACE}-{PARENT}-0{n}")] for n in (1, 0)
                )
                await stub.EncodeBatch(batch(["secret"] * 500), metadata=sampled)
                await stub.EncodeBatch(batch(["secret"]), metadata=unsampled)
                await failure(stub.Encode(single("secret", "secret")))
    resources = [each for request in received for each in request.resource_spans]
    spans = {span.name: span for each in resources for span in each.scope_spans[0].spans}
    assert sum(len(each.scope_spans[0].spans) for each in resources) == len(spans) == 4
    call, queue, work = (spans[name] for name in ("EncodeBatch", "queue", "work"))
    assert (call.trace_id.hex(), call.parent_span_id.hex()) == (TRACE, PARENT)
    assert queue.parent_span_id == work.parent_span_id == call.span_id
    assert call.start_time_unix_nano <= queue.start_time_unix_nano <= queue.end_time_unix_nano
    assert queue.end_time_unix_nano == work.start_time_unix_nano < work.end_time_unix_nano
    assert "NOT_FOUND" in str(spans["Encode"])
    assert "kettle" in str(resources[0].resource)
    assert "secret" not in str(received)


@pytest.mark.parametrize(
    "switch",
    [{"OTEL_SDK_DISABLED": each} for each in ("true", "TRUE ")]
    + [{"OTEL_TRACES_EXPORTER": each} for each in ("none", "NONE")],
)
def test_there_is_no_tracer_unless_one_is_asked_for(monkeypatch, caplog, switch):
    assert tracer_from_environment() is None
    for name, value in (
        switch | {"OTEL_EXPORTER_OTLP_ENDPOINT": f"http://{free_address()}"}
    ).items():
        monkeypatch.setenv(name, value)
    assert (tracer_from_environment(), caplog.messages) == (None, [])


@pytest.mark.parametrize("name", ["EXPORTER_OTLP_COMPRESSION", "BSP_MAX_QUEUE_SIZE"])
def test_a_wrong_variable_is_a_warning(monkeypatch, caplog, name):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", f"http://{free_address()}")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc")
    monkeypatch.setenv(f"OTEL_{name}", "-1")
    assert tracer_from_environment() is None
    assert "an OTEL_ variable is wrong" in caplog.messages[-1]
