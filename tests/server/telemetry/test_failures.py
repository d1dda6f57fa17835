import json
import logging

import pytest

from tests.server.support import chat, exchange, failure, single
from tests.serving import metric, until
from tests.web import ask
from tokenwire.server.errors import Code
from tokenwire.server.telemetry import failures
from tokenwire.v1 import tokenizer_pb2 as pb

TRACE = "4bf92f3577b34da6a3ce929d0e0e4736"


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        ("no tokenizer is named 'secret'; there is m", "no tokenizer is named ..."),
        ('it is "secret\'s"\nsecret', "it is ..."),
        ("not b'secret'", "not ..."),
        ("the chat template failed at line 3: secret", "the chat template failed at line 3: ..."),
        ("send the server's token", "send the server's token"),
    ],
)
def test_a_cause_ends_where_a_callers_text_may_start(message, cause):
    assert failures.cause_of(message) == cause


def test_lines_are_limited_for_each_method_and_status_and_say_how_many_were_skipped(
    caplog, monkeypatch
):
    log, now = failures.FailureLog(), 1000.0
    monkeypatch.setattr(failures, "monotonic", lambda: now)
    with caplog.at_level(logging.WARNING):
        for code in [Code.NOT_FOUND] * 100 + [Code.INTERNAL]:
            log.log("Encode", code, "m", "no", lambda _: (), None)
        now += 1
        for _ in range(2):
            log.log("Encode", Code.NOT_FOUND, "m", "no", lambda _: (), None)
    lines = [(each.status, getattr(each, "skipped", 0)) for each in caplog.records]
    assert lines == [("NOT_FOUND", 0)] * 5 + [("INTERNAL", 0), ("NOT_FOUND", 95)]


async def test_a_failed_call_or_sequence_is_a_line_with_its_ids(server, stub):
    def logged(request_id):
        lines = map(json.loads, server.log.read_text().splitlines())
        (line,) = (each for each in lines if each.get("request_id") == request_id)
        return [line.get(key) for key in ("method", "tokenizer", "status", "cause", "trace_id")]

    metadata = [("x-request-id", 'cup" 1'), ("traceparent", f"00-{TRACE}-00f067aa0ba902b7-01")]
    await failure(stub.EncodeChat(chat(tokenizer="gpt2", fingerprint="0"), metadata=metadata))
    method, tokenizer, status, cause, trace = logged('cup" 1')
    assert (method, tokenizer, status, trace) == (
        "EncodeChat",
        "gpt2",
        "FAILED_PRECONDITION",
        TRACE,
    )
    assert "other files" in cause
    call = stub.DecodeStream(metadata=[("x-request-id", "cup 2")])
    await exchange(call, pb.DecodeStreamRequest(config={"fingerprint": "0"}))
    assert logged("cup 2")[:3] == ["DecodeStream", "bytes", "FAILED_PRECONDITION"]


@pytest.mark.parametrize(("half_closes", "reason"), [(False, "abandoned"), (True, "closed")])
async def test_hanging_up_abandons_only_an_unfinished_sequence(server, stub, half_closes, reason):
    def read():
        return metric(server.metrics, "finishes_total", tokenizer="minilm", reason=reason)

    before = read()
    for _ in range(100):
        call = stub.DecodeStream()
        await exchange(call, pb.DecodeStreamRequest(tokenizer="minilm", ids=[5]))
        if half_closes:
            await call.done_writing()
            assert (await call.read()).HasField("finish")
        call.cancel()
    await until(lambda: read() - before == 100)


async def test_metrics_tell_tokenizers_and_finishes_apart_and_start_at_zero(server, stub):
    def read():
        names = [("calls_total", {"method": "Encode"}), ("tokens_total", {"direction": "encode"})]
        names += [("finishes_total", {"reason": each}) for each in ("stop_id", "abandoned")]
        return [
            metric(server.metrics, name, tokenizer="minilm", **labels) for name, labels in names
        ]

    before = read()
    await stub.Encode(single("tea", "minilm"))
    await stub.Encode(single("tea", "gpt2"))
    call = stub.DecodeBatchStream()
    opens = [{"sequence_id": key, "config": {"stop_ids": [5]}} for key in range(3)]
    await exchange(
        call,
        pb.DecodeBatchStreamRequest(tokenizer="minilm", opens=opens, sequence_ids=[0], ids=[5]),
    )
    call.cancel()
    await until(
        lambda: [new - old for new, old in zip(read(), before, strict=True)] == [1, 3, 1, 2]
    )
    page = ask(server.metrics, "/metrics").body.decode()
    assert 'calls_total{method="DecodeChat",status="INTERNAL",tokenizer="minilm"} 0.0' in page
    assert 1e7 < metric(server.metrics, "process_resident_memory_bytes") < 1e10
    assert metric(server.metrics, "process_cpu_seconds_total") > 0.1
