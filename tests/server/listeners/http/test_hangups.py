"""HTTP/1.1 callers who leave before their responses."""

import json
import socket
import struct

import pytest

from tests.serving import free_address, metric, serving, until
from tests.sweeps import sampled
from tests.web import RPC, ask

MESSAGES = [{"role": "user", "content": "hi"}]
SPIN = {"spin": 99999}
RUNAWAYS = {
    "/tokenize": {"messages": MESSAGES, "chat_template_kwargs": SPIN},
    RPC + "EncodeChat": {
        "messagesJson": json.dumps(MESSAGES),
        "templateKwargsJson": json.dumps(SPIN),
    },
}


@pytest.fixture(scope="module")
def server(model, tmp_path_factory):
    metrics, log = free_address(), tmp_path_factory.mktemp("hangups") / "log"
    flags = "--tokenizer", model, "--metrics-listen", metrics, "--chat-timeout", 600
    with serving(*flags, log=log, http=True) as (address, _):
        yield address, lambda *name, **labels: metric(metrics, *name, **labels)
    assert "failed" not in log.read_text()


def send(address, path, padding=0):
    body = json.dumps(RUNAWAYS[path]).encode() + b" " * padding
    head = f"POST {path} HTTP/1.1\r\nhost: a\r\ncontent-type: application/json\r\n"
    link = socket.create_connection(address.split(":"), timeout=60)
    link.sendall(f"{head}content-length: {len(body)}\r\n\r\n".encode() + body)
    return link


def reset(link):
    link.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    link.close()


@pytest.mark.parametrize("path", sampled(RUNAWAYS, every=2))
@pytest.mark.parametrize(
    ("leave", "padding"), sampled([(socket.socket.close, 0), (reset, 25_000)], every=2)
)
async def test_the_work_is_dropped_and_counts_as_cancelled(server, path, leave, padding):
    address, read = server
    cancelled, answered = (read("calls_total", status=each) for each in ("CANCELLED", "OK"))
    staying = send(address, path)
    await until(lambda: read("queue_bytes"))
    leaving = [send(address, path, padding) for _ in range(3)]
    await until(lambda: read("queue_tasks") == 3)
    for link in leaving:
        leave(link)
    await until(lambda: read("queue_tasks") == 0)
    assert read("calls_total", status="CANCELLED") - cancelled == 3
    assert read("queue_bytes") > 0

    leave(staying)
    await until(lambda: read("queue_bytes") == 0)
    assert read("calls_total", status="OK") == answered
    assert ask(address, "/tokenize", {"prompt": "x" * 100_000}).body["count"] == 100_000


def test_a_caller_that_only_stops_sending_is_told_why_it_has_no_result(server):
    with send(server[0], "/tokenize") as link:
        link.shutdown(socket.SHUT_WR)
        assert link.recv(12) == b"HTTP/1.1 499"
