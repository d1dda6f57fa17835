"""No failure looks like a success, and generation stops once nobody is waiting for it."""

import asyncio
import contextlib
import json
import signal
import socket
from http.client import HTTPConnection
from types import SimpleNamespace

import aiohttp
import psutil
import pytest

from tests.server.frontend.support import (
    CHAT,
    EOS,
    HI,
    LENGTH,
    MESSAGES,
    PATHS,
    RESPONSES,
    body_for,
    each_path,
    each_upstream,
    each_way,
    post,
    said,
)
from tests.server.frontend.upstream import DROP, END, PAUSE, WAIT, Refusal
from tests.serving import metric, serving, until
from tests.sweeps import sweeping
from tests.web import ask

LAST_EVENTS = {CHAT: [None], MESSAGES: ["error"], RESPONSES: ["error", "response.failed"]}


@contextlib.contextmanager
def sent(front, path=CHAT, **fields):
    """Send a request, and hang up at the end of the block."""
    with contextlib.closing(HTTPConnection(front.address, timeout=60)) as connection:
        connection.request("POST", path, json.dumps(body_for(path, **fields)))
        yield connection


@contextlib.contextmanager
def by_flags(qwen, upstream, *flags, **options):
    flags += "--tokenizer", qwen, "--upstream", upstream.url, "--upstream-api", "vllm"
    with serving(*flags, http=True, **options) as server:
        yield SimpleNamespace(address=server.address, process=server.process)


@each_path
def test_a_prompt_that_is_too_long_gets_the_error_that_agents_act_on(front, upstream, path):
    upstream.play(Refusal(400, "request exceeds the available context size"))
    for text in "Hi", "a" * LENGTH:
        status, body, _ = post(front, path, [{"role": "user", "content": text}], stream=True)
        assert (status, body["error"]["message"][:18]) == (400, "prompt is too long")
        assert path == MESSAGES or body["error"]["code"] == "context_length_exceeded"


@each_upstream
@each_way
@pytest.mark.parametrize("is_event", [False, True])
def test_a_refusal_before_the_first_id_keeps_its_meaning(front, upstream, model, stream, is_event):
    statuses = {400: 400, 429: 429, 503: 503, 500: 502, 401: 502, 404: 502, 307: 502}
    for given, expected in statuses.items():
        runs = upstream.play(Refusal(given, f"No {upstream.url} or 10.0.0.1:80", is_event))
        reply = post(front, CHAT, model=model, stream=stream)
        assert (reply.status, len(runs)) == (expected, 1)
        assert ".0.0.1" not in reply.body["error"]["message"]


def test_a_refusal_shows_no_secret_and_may_be_long(front, upstream):
    upstream.play(Refusal(400, "Bad schema; secret gpu-7.internal:8000 fe80::1 " + "a" * 50_000))
    message = post(front, CHAT, model="keyed").body["error"]["message"]
    assert message.startswith("the upstream refused it: 'Bad schema; ... ... ... aaa")


@pytest.mark.parametrize(
    ("model", "event", "fields"),
    [
        ("vllm", '{"choices": [{"token_ids": [1]}]}', {"logprobs": True}),
        ("vllm", '{"a": ' + "[" * 10**5, {}),
        ("sglang", '{"output_ids": [1]}', {}),
        ("sglang", '{"output_ids": [1], "meta_info": {"completion_tokens": 2}}', {}),
        ("llama.cpp", '{"tokens": [1], "tokens_predicted": -5}', {}),
        ("llama.cpp", '{"stop": true, "stop_type": "eos", "tokens_predicted": 999}', {}),
    ],
    ids=range(6),
)
def test_an_event_that_makes_no_sense_is_a_failure(front, upstream, model, event, fields):
    upstream.play([f"data: {event}\n\n".encode(), EOS])
    assert post(front, CHAT, model=model, **fields).status == 502


def test_an_upstream_that_is_down_is_a_502_and_is_counted(front):
    before = metric(front.metrics, "upstream_failures_total", cause="unreachable")
    assert [post(front, path, model="down", stream=True).status for path in PATHS] == [502] * 3
    assert metric(front.metrics, "upstream_failures_total", cause="unreachable") == before + 3


ABORTS = {
    "vllm": {"choices": [{"finish_reason": "abort"}]},
    "sglang": {"meta_info": {"finish_reason": {"type": "abort", "status_code": 400}}},
    "llama.cpp": {"stop": True, "stop_type": "none"},
}


@each_path
@each_upstream
def test_a_failure_in_mid_reply_never_has_a_finish(front, upstream, path, model):
    abort = f"data: {json.dumps(ABORTS[model])}\n\n".encode()
    for fault in Refusal(429, is_event=True), DROP, END, abort, b"data: [1\n\n":
        upstream.play(["Tea", fault])
        assert post(front, path, model=model).status == 502

        upstream.play(["Tea", WAIT, fault])
        with sent(front, path, model=model, stream=True) as connection:
            response = connection.getresponse()
            upstream.go.set()
            lines = [line for line in response.read().splitlines() if line.startswith(b"data:")]
        events = [json.loads(line[5:]) for line in lines][-len(LAST_EVENTS[path]) :]
        assert [event.get("type") for event in events] == LAST_EVENTS[path]
        assert events[0]["error"]["message"].startswith("the upstream")


def test_events_may_be_split_anywhere_and_have_any_line_ends(front, upstream):
    event = json.dumps({"choices": [{"token_ids": [*upstream.tokenizer.encode_ids("Tea")]}]})
    raw = f": hello\r\n\r\nevent: x\r\ndata:{event}\r\n\r\n".encode()
    upstream.play([*(raw[at : at + 1] for at in range(len(raw))), EOS])
    assert said(front, CHAT).content == "Tea"


@each_way
@pytest.mark.parametrize("begun", ["", "Tea"])
async def test_a_caller_who_hangs_up_stops_every_choice(front, upstream, stream, begun):
    runs = upstream.play([begun, WAIT])
    with sent(front, stream=stream, n=2):
        await until(lambda: len(runs) == 2)
    await until(lambda: all(run.hung_up for run in runs))
    await until(lambda: metric(front.metrics, "open_sequences") == 0)


async def test_a_caller_who_hangs_up_on_a_busy_stream_stops_it(front, upstream):
    runs = upstream.play(["a", PAUSE] * 10**4)
    with sent(front, model="long", stream=True) as connection, connection.getresponse() as events:
        assert events.readline()
    await until(lambda: runs[0].hung_up)


@pytest.mark.sweep
async def test_an_upstream_that_reads_nothing_is_hung_up_on_too(qwen, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as deaf:
        port = deaf.getsockname()[1]
        table = f'source = "{qwen}", upstream = "http://127.0.0.1:{port}", upstream_api = "vllm"'
        (tmp_path / "config").write_text(f"tokenizers.m = {{{table}, max_model_len = 9999999}}")
        with serving("--config", tmp_path / "config", http=True) as front:

            def connections():
                own = psutil.Process(front.process.pid).net_connections()
                return [each for each in own if each.raddr and each.raddr.port == port]

            # This prompt is more than the sockets' buffers take.
            with sent(front, messages=[{"role": "user", "content": "tea " * 10**6}]):
                await until(connections)
            await until(lambda: not connections())


async def test_a_stop_string_or_one_choices_failure_stops_the_upstream(front, upstream):
    runs = upstream.play(["Tea", WAIT])
    assert said(front, CHAT, stop="a").content == "Te"
    await until(lambda: runs[0].hung_up)
    runs = upstream.play(["Tea", WAIT], ["Tea", DROP])
    assert post(front, CHAT, n=2).status == 502
    await until(lambda: runs[0].hung_up)


@pytest.mark.parametrize("count", sweeping([200, 1000], when=lambda count: count > 200))
async def test_many_generations_all_reach_the_upstream_at_once(front, upstream, count):
    runs, before = upstream.play(["T", WAIT, "ea" + EOS]), _first_tokens(front)
    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:

        async def generate():
            async with session.post(
                f"http://{front.address}{CHAT}", json={"messages": HI}
            ) as reply:
                return (await reply.json())["choices"][0]["message"]["content"]

        replies = asyncio.gather(*(generate() for _ in range(count)))
        await until(lambda: len(runs) == count)
        assert ask(front.address, "/health").status == 200
        upstream.go.set()
        assert set(await replies) == {"Tea"}
    assert _first_tokens(front) == before + count


def _first_tokens(front):
    return metric(front.metrics, "first_token_seconds_count", tokenizer="vllm")


@pytest.mark.sweep
async def test_a_caller_who_does_not_read_holds_up_only_its_own_generation(front, upstream):
    most = 10**6
    runs = upstream.play("a" * most, "a" * most, "Tea" + EOS)
    with sent(front, model="long", stream=True, n=2, logprobs=True, top_logprobs=2):
        counts = None
        while counts != (counts := [len(run.sent) for run in runs]) or len(runs) < 2:  # noqa: ASYNC110
            await asyncio.sleep(1)
        assert max(counts) < most / 2
        assert said(front, CHAT).content == "Tea"
    await until(lambda: runs[0].hung_up and runs[1].hung_up)


@pytest.mark.sweep
def test_a_quiet_stream_is_kept_alive(front, upstream):
    upstream.play(["Tea", WAIT, EOS])
    signs = {CHAT: b": keep-alive\n", MESSAGES: b"event: ping\n"}
    signs[RESPONSES] = b"event: response.in_progress\n"
    with contextlib.ExitStack() as stack:
        streams = [stack.enter_context(sent(front, path, stream=True)) for path in signs]
        for connection, sign in zip(streams, signs.values(), strict=True):
            response = connection.getresponse()
            assert any(b'"T"' in line for line in response)
            assert sign in response


async def test_the_flags_the_token_a_timeout_and_a_drain(qwen, upstream):
    flags = "--upstream-timeout", 0.5, "--drain-timeout", 0.5
    proxy = {"http_proxy": "http://127.0.0.1:1", "no_proxy": ""}
    with by_flags(qwen, upstream, *flags, env=proxy | {"TOKENWIRE_TOKEN": "key"}) as front:
        runs, body = upstream.play([b": ping\n\n", PAUSE] * 10**4), {"messages": HI}
        refused = ask(front.address, MESSAGES, body, x_api_key="other")
        assert (refused.status, refused.body["error"]["type"]) == (401, "authentication_error")
        silent = ask(front.address, MESSAGES, body, x_api_key="key")
        assert (silent.status, len(runs)) == (502, 1)
        assert "--upstream-timeout" in silent.body["error"]["message"]

    with by_flags(qwen, upstream, "--drain-timeout", 3) as front:
        runs = upstream.play(["T", WAIT, "ea" + EOS])
        with sent(front) as finishing:
            await until(lambda: runs)
            go, runs = upstream.go, upstream.play(["T", WAIT])
            with sent(front, stream=True) as endless:
                events = endless.getresponse()
                front.process.send_signal(signal.SIGTERM)
                await until(lambda: ask(front.address, "/health").status == 503)
                go.set()
                assert b'"content":"Tea"' in finishing.getresponse().read()
                assert b"shutting down" in events.read().splitlines()[-2]


@pytest.mark.sweep
async def test_callers_who_do_not_read_cannot_hold_the_exit_past_the_drain(qwen, upstream):
    runs = upstream.play(["T", WAIT])
    with (
        by_flags(qwen, upstream, "--drain-timeout", 2) as front,
        sent(front, RESPONSES, stream=True, metadata={"note": "x" * 10**7}),
    ):
        await until(lambda: runs)
        front.process.terminate()
        assert await asyncio.to_thread(front.process.wait, 30) == 0


async def test_an_upstream_and_its_token_reload_and_a_generation_goes_on(qwen, upstream, tmp_path):
    def configure(api, token):
        (tmp_path / "key").write_text(token)
        table = f'source = "{qwen}"\nupstream = "{upstream.url}"\nupstream-api = "{api}"\n'
        (tmp_path / "config").write_text(f'[tokenizers.m]\n{table}upstream-token-file = "key"')

    configure("vllm", "old")
    with serving("--config", tmp_path / "config", http=True) as front:
        runs = upstream.play([WAIT, "Tea"], "{}" + EOS)
        with sent(front, response_format={"type": "json_object"}) as connection:
            await until(lambda: runs)
            configure("sglang", "new")
            await until(lambda: said(front, CHAT) and runs[-1].api == "sglang")
            assert runs[-1].headers["authorization"] == "Bearer new"
            upstream.go.set()
            assert b'"content":"{}"' in connection.getresponse().read()
            assert runs[-1].headers["authorization"] == "Bearer old"
