"""Bodies as they come: compressed, unmeasured, malformed, too large and too slow."""

import asyncio
import contextlib
import gzip
import json
import socket
import zlib

import psutil
import pytest

from tests.serving import serving, until
from tests.web import RENDER, RPC, ask

BODY = b'{"prompt": "xy"}'
LARGE = json.dumps({"prompt": "x" * 10**6}).encode()


@pytest.mark.parametrize(
    ("body", "encoding"),
    [
        (b"\xef\xbb\xbf" + BODY.replace(b" ", b"\r\n") + b"\r\n\r\n", "identity"),
        (gzip.compress(BODY, mtime=0), "gzip"),
        (zlib.compress(BODY), "deflate"),
        (gzip.compress(BODY[:-1] + b" " * 900_000 + b"}", mtime=0), "GZIP"),
        (gzip.compress(BODY[:-1] + b" " * 900_000 + b"}", 0, mtime=0), "gzip"),
    ],
    ids=["as saved", "gzip", "deflate", "dense", "stored"],
)
def test_a_body_means_the_same_however_it_is_sent(web, body, encoding):
    for sent in body, iter([body[:5], body[5:]]):
        assert web.ask("/tokenize", sent, content_encoding=encoding).body["tokens"] == [120, 121]


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (b"", "not JSON"),
        (b'{"prompt": "a",}', "not JSON"),
        (b'{"prompt": "\xff"}', "UTF-8"),
        (rb'{"prompt": "\ud83c"}', "lone surrogate"),
        (rb'{"prompt": "\udf75"}', "lone surrogate"),
        (rb'{"prompt": "\ud83c and then a good deal more of the text"}', "lone surrogate"),
        (rb'{"prompt": "\\ud83c \ud83c\udf75', "truncated"),
        (b'{"chat_template_kwargs": {"a": ' + b"[" * 5000, "nested too deeply"),
        (b'{"other": ' + b"[" * 500_000, "nested too deeply"),
    ],
    ids=lambda value: str(value)[:30],
)
@pytest.mark.parametrize("path", ["/tokenize", RPC + "Encode"])
def test_bad_json_is_a_400_that_names_the_cause(web, path, body, cause):
    response = web.ask(path, body)
    assert response.status == 400
    assert cause in response.body.get("error", response.body)["message"]


@pytest.mark.parametrize(
    ("body", "encoding", "status", "cause"),
    [
        (gzip.compress(LARGE, mtime=0), "gzip", 413, "--max-request-bytes"),
        (gzip.compress(BODY, mtime=0)[:-4], "gzip", 400, "cut short"),
        (gzip.compress(BODY, mtime=0) + b"x", "gzip", 400, "after its end"),
        (BODY, "gzip", 400, "corrupt"),
        (BODY, "br", 415, "gzip"),
    ],
    ids=lambda value: str(value)[:12],
)
def test_bad_compression_is_refused(web, body, encoding, status, cause):
    response = web.ask("/tokenize", body, content_encoding=encoding)
    assert (response.status, response.body["error"]["code"]) == (status, status)
    assert cause in response.body["error"]["message"]


async def answer_to(address, sent):
    """The status line that comes back for a request that is never finished, if any does."""
    reader, writer = await asyncio.open_connection(*address.split(":"))
    writer.write(b"POST /tokenize HTTP/1.1\r\nhost: a\r\n" + sent)
    with contextlib.closing(writer):
        return (await asyncio.wait_for(reader.readline(), 30))[9:12]


async def test_a_large_body_is_refused_before_it_has_arrived(web):
    chunks = b"transfer-encoding: chunked\r\n\r\n" + (b"10000\r\n" + b" " * 2**16 + b"\r\n") * 16
    assert await answer_to(web.address, b"content-length: 1000001\r\n\r\n") == b"413"
    assert await answer_to(web.address, chunks) == b"413"


def test_a_caller_that_sends_all_of_a_large_body_still_reads_the_refusal(web):
    assert web.ask("/tokenize", LARGE * 8).body["error"]["code"] == 413


@pytest.mark.sweep
async def test_slow_headers_and_bodies_time_out(model):
    async def dripping():
        reader, writer = await asyncio.open_connection(*address.split(":"))
        writer.write(b"POST /tokenize HTTP/1.1\r\nhost: a\r\ncontent-length: 9999\r\n\r\n")
        line = asyncio.create_task(reader.readline())
        while not line.done():
            writer.write(b" ")
            await asyncio.sleep(0.05)
        writer.close()
        return line.result()[9:12]

    with serving("--tokenizer", model, "--idle-timeout", 0.5, http=True) as (address, _):
        silent = answer_to(address, b"x-"), answer_to(address, b"content-length: 9\r\n\r\n{")
        async with asyncio.timeout(30):
            statuses = await asyncio.gather(*silent, dripping())
        assert set(statuses) <= {b"", b"408", b"503"}
        assert ask(address, "/health").status == 200


async def test_bodies_that_are_still_arriving_share_the_queues_room(model):
    unfinished = gzip.compress(b" " * 600_000)
    head = b"content-encoding: gzip\r\ncontent-length: %d\r\n\r\n" % len(unfinished)
    with serving("--tokenizer", model, "--max-queue-bytes", "1MB", http=True) as (address, _):
        calls = [asyncio.create_task(answer_to(address, head + unfinished[:-1])) for _ in range(2)]
        (refused,), (waiting,) = await asyncio.wait(calls, return_when=asyncio.FIRST_COMPLETED)
        assert refused.result() == b"429"
        assert ask(address, "/tokenize", BODY).status == 200
        waiting.cancel()
        await until(lambda: ask(address, "/tokenize", LARGE).status == 200)


@pytest.mark.sweep
async def test_a_caller_that_stops_reading_is_cut_off(model):
    body = json.dumps({"prompt": "x" * 8_000_000}).encode()
    with (
        serving("--tokenizer", model, "--idle-timeout", 1, http=True) as (address, process),
        socket.create_connection(address.split(":")) as link,
    ):
        head = b"POST /tokenize HTTP/1.1\r\nhost: a\r\ncontent-length: %d\r\n\r\n" % len(body)
        link.sendall(head + body)
        assert link.recv(12) == b"HTTP/1.1 200"
        connections = psutil.Process(process.pid).net_connections
        await until(lambda: all(each.raddr != link.getsockname() for each in connections()))


def test_one_header_may_take_nearly_all_of_their_room(web):
    assert web.ask("/health", cookie="x" * 60_000).status == 200


@pytest.mark.sweep
def test_times_may_be_endless(model):
    flags = [f"--{name}-timeout=inf" for name in ("idle", "drain", "task", "chat")]
    with serving("--tokenizer", model, *flags, http=True) as (address, process):
        assert ask(address, "/tokenize", LARGE).status == 200
    assert process.returncode == 0


def test_no_other_site_is_let_in(web):
    origin = {"origin": "https://example.com", "access_control_request_method": "POST"}
    responses = web.ask(RENDER, verb="OPTIONS", **origin), web.ask("/v1/models", **origin)
    assert [response.status for response in responses] == [405, 200]
    assert not [
        name for response in responses for name in response.headers if "access-control" in name
    ]
