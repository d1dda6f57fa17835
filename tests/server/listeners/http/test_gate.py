"""The token, TLS, a full queue, the drain and `--processes`, as plain HTTP meets them."""

import asyncio
import json
import socket
import ssl
from concurrent.futures import ThreadPoolExecutor

import pytest
import trustme

from tests.server.listeners.certificates import AUTHORITY, credentials, pem_files
from tests.serving import free_address, metric, serving, until
from tests.web import RENDER, RPC, ask

CHAT = {"messages": [{"role": "user", "content": "hi"}]}
RUNAWAY = CHAT | {"chat_template_kwargs": {"spin": 99999}}


def test_all_but_health_and_the_page_need_the_token(model):
    calls = [("/tokenize", CHAT), ("/v1/models", None), (RENDER, CHAT), (RPC + "Encode", {})]
    with serving("--tokenizer", model, env={"TOKENWIRE_TOKEN": "s3"}, http=True) as (address, _):
        for path, body in calls:
            refused = ask(address, path, body, authorization="Bearer s")
            assert (refused.status, refused.headers["www-authenticate"]) == (401, "Bearer")
            assert ask(address, path, body, authorization="Bearer s3").status == 200
        assert ask(address, "/health")[:2] == (200, b"")
        assert ask(address, "/", verb="HEAD")[:2] == (200, b"")
        assert "default-src 'none'" in ask(address, "/").headers["content-security-policy"]


def test_mutual_tls_holds_for_http_1_with_files_as_windows_saves_them(model, tmp_path):
    def context(signer):
        made = ssl.create_default_context()
        AUTHORITY.configure_trust(made)
        if signer:
            signer.issue_cert("client").configure_cert(made)
        return made

    cert, key, ca = pem_files(tmp_path, "127.0.0.1")
    for path in cert, key, ca:
        path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    flags = "--tokenizer", model, "--tls-cert", cert, "--tls-key", key, "--tls-client-ca", ca
    with serving(*flags, credentials=credentials(AUTHORITY), http=True) as (address, _):
        assert ask(address, "/tokenize", CHAT, tls=context(AUTHORITY)).status == 200
        for signer in None, trustme.CA():
            with pytest.raises(OSError):
                ask(address, "/health", tls=context(signer))


@pytest.mark.sweep
async def test_a_full_queue_is_a_429_for_large_requests_alone(model):
    metrics = free_address()
    flags = "--tokenizer", model, "--max-queue-bytes", 1, "--metrics-listen", metrics
    with (
        serving(*flags, "--chat-timeout", 2, http=True) as (address, _),
        ThreadPoolExecutor() as pool,
    ):
        pool.submit(ask, address, RENDER, RUNAWAY)
        await until(lambda: metric(metrics, "queue_bytes"))
        busy = ask(address, "/tokenize", {"prompt": "x" * 100_000})
        assert (busy.status, busy.body["error"]["code"]) == (429, 429)
        assert ask(address, RENDER, CHAT).status == 200


async def test_a_drain_says_503_and_lets_a_call_finish(model, tmp_path):
    metrics = free_address()
    flags = "--tokenizer", model, "--metrics-listen", metrics, "--chat-timeout", 2
    with (
        serving(*flags, "--log-format", "json", log=tmp_path / "log", http=True) as (
            address,
            process,
        ),
        ThreadPoolExecutor() as pool,
    ):
        slow = pool.submit(ask, address, RENDER, RUNAWAY)
        await until(lambda: metric(metrics, "queue_bytes"))
        process.terminate()
        await until(lambda: ask(address, "/health").status == 503)
        assert ask(address, RENDER, CHAT).body["error"]["code"] == 503
        assert "--chat-timeout" in slow.result().body["error"]["message"]
        assert process.wait(30) == 0
    lines = [json.loads(line) for line in (tmp_path / "log").read_text().splitlines()]
    assert [line["http"] for line in lines if line["message"] == "serving"] == [
        f"http://{address}/"
    ]


@pytest.mark.sweep
async def test_a_call_that_outlasts_the_drain_is_told_to_go_elsewhere(model, tmp_path):
    metrics, log = free_address(), tmp_path / "log"
    flags = "--tokenizer", model, "--metrics-listen", metrics, "--drain-timeout", 0.1
    with serving(*flags, log=log, http=True) as (address, process), ThreadPoolExecutor() as pool:
        slow = pool.submit(ask, address, RENDER, RUNAWAY)
        await until(lambda: metric(metrics, "queue_bytes"))
        process.terminate()
        assert (slow.result().status, process.wait(30)) == (503, 0)
    assert "Traceback" not in log.read_text()


@pytest.mark.sweep
async def test_a_caller_that_never_reads_cannot_hold_the_exit_past_the_drain(model):
    body = json.dumps({"prompt": "x" * 8_000_000}).encode()
    head = b"POST /tokenize HTTP/1.1\r\nhost: a\r\ncontent-length: %d\r\n\r\n" % len(body)
    with (
        serving("--tokenizer", model, "--drain-timeout", 1, http=True) as (address, process),
        socket.create_connection(address.split(":")) as link,
    ):
        await asyncio.to_thread(link.sendall, head + body)
        assert link.recv(12) == b"HTTP/1.1 200"
        process.terminate()
        assert process.wait(30) == 0


@pytest.mark.sweep
def test_processes_share_the_port(model):
    metrics = free_address()
    flags = "--tokenizer", model, "--processes", 2, "--metrics-listen", metrics
    with serving(*flags, http=True) as (address, _):
        assert {ask(address, "/tokenize", CHAT).status for _ in range(20)} == {200}
        assert metric(metrics, "calls_total", method="/tokenize") == 20
