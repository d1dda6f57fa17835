"""HAProxy hides the restarts of three replicas, and carries streams and generations."""

import asyncio
import os
import resource
import socket
import statistics
import subprocess
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import (
    AsyncExitStack,
    ExitStack,
    asynccontextmanager,
    closing,
    contextmanager,
    suppress,
)

import grpc
import pytest
import tokenizers

from benchmarks.frontend.engine import scripted
from tests.client.generations import decode_alone, decode_together, generation
from tests.hub import tokenizer_file
from tests.integration.checkout import ROOT
from tests.integration.frontend import ids_of, openai_client, qwen3_folder, user
from tests.server.support import exchange, stub_for
from tests.serving import free_address, is_serving, metric, serving, until
from tests.web import ask
from tokenwire.client import AsyncClient
from tokenwire.v1 import tokenizer_pb2 as pb
from tokenwire.v1.tokenizer_pb2_grpc import TokenizerServiceStub

CHAT = "/v1/chat/completions"
STREAM_HEAD = b"HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n"


@contextmanager
def proxying(env):
    command = ["haproxy", "-db", "-f", ROOT / "deploy/haproxy.cfg"]
    with subprocess.Popen(command, env=os.environ | env) as proxy:
        try:
            yield
        finally:
            proxy.terminate()


def addresses():
    names = [f"{kind}_{number}" for kind in ("REPLICA", "HTTP") for number in (1, 2, 3)]
    return {name: free_address() for name in ["LISTEN", "HTTP_LISTEN", *names]}


def replica(env, number, *flags):
    return serving("--http-listen", env[f"HTTP_{number}"], *flags, address=env[f"REPLICA_{number}"])


@pytest.mark.parametrize("front", ["LISTEN", "HTTP_LISTEN"])
async def test_a_rolling_restart_fails_no_call_and_changes_no_text(front):
    reference = tokenizers.Tokenizer.from_file(str(tokenizer_file("gpt2")))
    generations = [generation(reference, seed) for seed in range(16)]
    texts = [text * 50 for _, _, text in generations]
    encoded = [encoding.ids for encoding in reference.encode_batch(texts)]
    done = Counter()

    async def unary():
        assert [encoding.ids for encoding in await client.encode_batch(texts)] == encoded

    async def pipelined():
        replies = client.encode_stream([text] for text in texts)
        assert [encoding.ids async for (encoding,) in replies] == encoded

    async def alone():
        ids, config, text = generations[done[alone] % len(generations)]
        assert await decode_alone(client, ids, config) == text

    async def together():
        assert await decode_together(client, generations) == [text for _, _, text in generations]

    async def over_http():
        reply = await asyncio.to_thread(ask, env["HTTP_LISTEN"], "/tokenize", {"prompt": texts[0]})
        assert reply.body["tokens"] == encoded[0]

    async def repeat(load):
        while not finished.is_set():
            await load()
            done[load] += 1
            progress.set()

    async def until_every_load_has_run_again():
        before = done.copy()
        async with asyncio.timeout(120):
            while len(done - before) < 5:
                await progress.wait()
                progress.clear()

    def start(number):
        return stack.enter_context(replica(env, number, "--drain-delay", 1))

    def restart(index):
        replicas[index].process.terminate()
        assert replicas[index].process.wait(60) == 0
        replicas[index] = start(index + 1)

    with ExitStack() as stack:
        env = addresses()
        replicas = [start(number) for number in (1, 2, 3)]
        stack.enter_context(proxying(env))
        await until(lambda: is_serving(env["HTTP_LISTEN"]))

        progress, finished = asyncio.Event(), asyncio.Event()
        async with AsyncClient(env[front], retry_for=30) as client, asyncio.TaskGroup() as group:
            for load in [unary, pipelined, over_http, *[alone] * 6, *[together] * 3]:
                group.create_task(repeat(load))
            await until_every_load_has_run_again()
            for index in range(3):
                await asyncio.to_thread(restart, index)
                await until_every_load_has_run_again()
            finished.set()


def test_haproxy_has_no_warning_about_the_config():
    command = ["haproxy", "-c", "-dW", "-f", ROOT / "deploy/haproxy.cfg"]
    subprocess.run(command, env=os.environ | addresses(), check=True)


async def test_a_client_has_many_streams_and_a_replica_that_is_not_serving_gets_no_more():
    def share():
        before = metric(metrics, "calls_total", method="Decode")
        with grpc.insecure_channel(env["LISTEN"]) as channel:
            for _ in range(6):
                TokenizerServiceStub(channel).Decode(pb.DecodeRequest(), wait_for_ready=True)
        return metric(metrics, "calls_total", method="Decode") - before

    metrics = free_address()
    with (
        serving("--drain-delay", 600, "--metrics-listen", metrics) as leaving,
        serving() as staying,
    ):
        env = {"LISTEN": free_address(), "REPLICA_1": leaving.address}
        env |= {"REPLICA_2": staying.address, "REPLICA_3": staying.address}
        with proxying(env):
            await until(share)
            async with stub_for(env["LISTEN"]) as stub, asyncio.timeout(60):
                calls = [stub.DecodeStream() for _ in range(300)]
                await asyncio.gather(*(exchange(call, pb.DecodeStreamRequest()) for call in calls))
            leaving.process.terminate()
            await until(lambda: not share())
        leaving.process.kill()


async def test_small_calls_survive_a_drain_that_gives_the_proxy_no_notice():
    def body():
        time.sleep(0.005)  # so that it reaches the proxy after its headers
        yield b'{"prompt": "tea"}'

    def keep_calling():
        statuses = Counter()
        while leaving[-1].process.poll() is None:
            statuses[ask(env["HTTP_LISTEN"], "/tokenize", body(), content_length=17).status] += 1
        return statuses

    env, flags = addresses(), ("--drain-timeout", 2)
    with ExitStack() as stack:
        _, *leaving = (stack.enter_context(replica(env, each, *flags)) for each in (1, 2, 3))
        stack.enter_context(proxying(env))
        await until(lambda: is_serving(env["HTTP_LISTEN"]))
        with ThreadPoolExecutor(8) as threads:
            callers = [threads.submit(keep_calling) for _ in range(8)]
            for number, (_, process) in enumerate(leaving, 2):
                # A request that is still arriving holds the drain open for a while.
                with socket.create_connection(env[f"HTTP_{number}"].split(":")) as slow:
                    slow.sendall(b"POST /tokenize HTTP/1.1\r\nhost: a\r\ncontent-length: 9\r\n\r\n")
                    await asyncio.sleep(0.3)
                    process.terminate()
                    process.wait(60)
        assert set(sum((caller.result() for caller in callers), Counter())) == {200}


async def test_the_proxy_ends_headers_that_trickle_in_but_not_a_quiet_stream():
    env = addresses()
    with replica(env, 1), proxying(env):
        await until(lambda: is_serving(env["HTTP_LISTEN"]) and is_serving(env["LISTEN"]))
        async with stub_for(env["LISTEN"]) as one, stub_for(env["HTTP_LISTEN"]) as other:
            streams = one.DecodeStream(), other.DecodeStream()
            for stream in streams:
                await exchange(stream, pb.DecodeStreamRequest())
            with socket.create_connection(env["HTTP_LISTEN"].split(":"), timeout=1) as slow:
                slow.sendall(b"GET /health HTTP/1.1\r\nx-slow: ")
                answer = b""
                for _ in range(60):
                    slow.sendall(b"x")
                    with suppress(TimeoutError):
                        answer = slow.recv(100)
                        break
            assert answer.startswith(b"HTTP/1.1 408 ")
            for stream in streams:
                assert (await exchange(stream, pb.DecodeStreamRequest(ids=[15496]))).text == "Hello"


async def test_a_generation_streams_through_real_replicas_until_its_caller_hangs_up():
    env = addresses()
    with scripted([ids_of("tea " * 3000)], pace=0.02) as engine, ExitStack() as stack:
        flags = "--tokenizer", f"m={qwen3_folder()}", "--upstream", engine.http_url
        for number in (1, 2):
            stack.enter_context(replica(env, number, *flags, "--upstream-api", "vllm"))
        stack.enter_context(proxying(env))
        await until(lambda: is_serving(env["HTTP_LISTEN"]))
        client = stack.enter_context(openai_client(env["HTTP_LISTEN"]))
        with client.chat.completions.stream(model="m", messages=user("Some tea?")) as stream:
            assert any(
                each.type == "content.delta" and "tea tea" in each.snapshot for each in stream
            )
            [request] = engine.requests
            assert not request.ended.is_set()
        assert request.ended.wait(60)
        assert request.cancelled


@asynccontextmanager
async def scripted_replicas():
    """Run the proxy in front of three replicas whose part in a generation the test plays.

    Yields `call(path)`, which posts to the proxy and returns the caller's reader and writer, and a
    queue that gets the reader and writer of each replica that receives such a request.
    """

    async def relay(reader, writer):
        with suppress(ConnectionError), closing(writer):
            while data := await reader.read(65536):
                writer.write(data)

    async def accept(reader, writer):
        stack.callback(writer.close)
        with suppress(ConnectionError, asyncio.IncompleteReadError):
            head = await reader.readuntil(b"\r\n\r\n")
            if head.startswith(b"POST "):
                await reader.readexactly(2)
                arrivals.put_nowait((reader, writer))
            else:
                # The health checks speak HTTP/2, so a real server answers them.
                back_reader, back_writer = await asyncio.open_connection(*real.address.split(":"))
                back_writer.write(head)
                await asyncio.gather(relay(reader, back_writer), relay(back_reader, writer))

    async def call(path=CHAT):
        reader, writer = await asyncio.open_connection(*env["HTTP_LISTEN"].split(":"))
        stack.callback(writer.close)
        writer.write(b"POST %s HTTP/1.1\r\nhost: a\r\ncontent-length: 2\r\n\r\n{}" % path.encode())
        return reader, writer

    env, arrivals = addresses(), asyncio.Queue()
    async with AsyncExitStack() as stack:
        real = stack.enter_context(serving(http=True))
        for number in (1, 2, 3):
            listener = await asyncio.start_server(accept, *env[f"HTTP_{number}"].split(":"))
            stack.callback(listener.close)
        stack.enter_context(proxying(env))
        async with asyncio.timeout(60):
            while not await asyncio.to_thread(is_serving, env["HTTP_LISTEN"]):  # noqa: ASYNC110
                await asyncio.sleep(0.05)
            yield call, arrivals


async def test_a_generation_is_retried_after_a_503_but_not_after_a_lost_connection():
    async with scripted_replicas() as (call, arrivals):
        for path in CHAT, "/v1/messages?beta=true", "/v1/responses":
            caller, _ = await call(path)
            _, refusing = await arrivals.get()
            refusing.write(b"HTTP/1.1 503 Draining\r\ncontent-length: 0\r\n\r\n")
            _, dying = await arrivals.get()
            assert dying.get_extra_info("sockname") != refusing.get_extra_info("sockname")
            dying.close()
            assert (await caller.readline()).startswith(b"HTTP/1.1 502 ")
            assert arrivals.empty()


async def test_a_rollout_stays_on_one_replica_and_is_never_recorded_on_another(tmp_path):
    def take_a_turn(id):
        return ask(front, f"/rollouts/{id}{CHAT}", {"messages": user("Tea?")}).status

    env, ids = addresses(), [f"episode-{number}" for number in range(12)]
    front = env["HTTP_LISTEN"]
    with scripted([ids_of("Yes.")] * 100) as engine, ExitStack() as stack:
        flags = "--tokenizer", f"m={qwen3_folder()}", "--upstream", engine.http_url
        flags += "--upstream-api", "vllm"
        first, *_ = [
            stack.enter_context(replica(env, n, *flags, "--rollout-db", tmp_path / f"{n}.db"))
            for n in (1, 2, 3)
        ]
        stack.enter_context(proxying(env))
        await until(lambda: is_serving(front))
        assert {take_a_turn(id) for id in ids for _ in range(2)} == {200}
        assert {ask(front, f"/rollouts/{id}").body["turn_count"] for id in ids} == {2}
        lists = [ask(env[f"HTTP_{n}"], "/rollouts").body["rollouts"] for n in (1, 2, 3)]
        assert all(lists) and sum(map(len, lists)) == len(ids)
        assert ask(front, "/rollouts").status == 404

        first.process.terminate()
        first.process.wait(60)
        assert (take_a_turn(lists[0][0]["id"]), take_a_turn(lists[1][0]["id"])) == (503, 200)


async def test_each_event_of_a_generation_is_passed_on_at_once():
    async with scripted_replicas() as (call, arrivals):
        caller, _ = await call()
        _, generating = await arrivals.get()
        generating.write(STREAM_HEAD)
        delays = []
        for _ in range(21):
            start = time.monotonic()
            generating.write(b"9\r\ndata: a\n\n\r\n")
            await caller.readuntil(b"data: a\n\n")
            delays.append(time.monotonic() - start)
        # The kernel holds back a part of a packet for 200 ms, if the proxy lets it.
        assert statistics.median(delays) < 0.1


@pytest.mark.parametrize("streamed", [False, True])
async def test_a_replica_learns_that_the_caller_of_a_silent_generation_hung_up(streamed):
    async with scripted_replicas() as (call, arrivals):
        caller, hanging_up = await call()
        request, generating = await arrivals.get()
        if streamed:
            generating.write(STREAM_HEAD)
            await caller.readuntil(b"\r\n\r\n")
        hanging_up.close()
        with suppress(ConnectionResetError):
            await asyncio.wait_for(request.read(), 5)
        assert request.at_eof() or request.exception()


async def test_the_proxy_carries_two_thousand_generations_at_once():
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if hard < 8192:
        pytest.skip("this needs 8,192 file descriptors")
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
    async with scripted_replicas() as (call, arrivals):
        generations = [(await call(), await arrivals.get()) for _ in range(2000)]
        for (caller, _), (_, generating) in generations:
            generating.write(STREAM_HEAD + b"0\r\n\r\n")
            assert (await caller.readline()).startswith(b"HTTP/1.1 200 ")
