"""The server under ghz: the ready configurations, and more than it can take."""

import json
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor, wait

import psutil
import pytest

from benchmarks.load.ghz import ghz
from tests.integration.checkout import ROOT
from tests.serving import is_serving, serving
from tokenwire.client import Client

REQUEST = 1 << 19  # bytes
SMALL_QUEUE = f"--max-queue-bytes={8 * REQUEST}"


def test_make_load_prints_a_row_for_each_load():
    command = [sys.executable, "-m", "benchmarks.load", "--seconds=0.5", "--processes=2"]
    rows = subprocess.check_output(command, cwd=ROOT, text=True).splitlines()[2:]
    where = [" ".join(row.split("|")[2:4]).split() for row in rows]
    assert where == [["`--listen`", "2"]] * 7 + [["`--http-listen`", "2"]] * 7


def test_the_manuals_command_works():
    manual = (ROOT / "docs" / "deployment.md").read_text("utf-8")
    [flags] = re.findall(r"(?m)^\.tools/bin/ghz (.*) 127.0.0.1:50051$", manual)
    with serving() as server:
        command = ["ghz", *flags.split(), "--duration=0.5s", "--format=json", server.address]
        report = json.loads(subprocess.check_output(command, cwd=ROOT))
    assert set(report["statusCodeDistribution"]) == {"OK"}


@pytest.fixture
def config(tmp_path):
    """Large requests with tiny replies, which cost ghz little."""
    settings = {
        "call": "tokenwire.v1.TokenizerService.CountTokens",
        "insecure": True,
        "duration-stop": "wait",
        "timeout": "100s",
        "data": {"inputs": [{"text": "tea and biscuit " * (REQUEST // 256)}] * 16},
    }
    (tmp_path / "config.json").write_text(json.dumps(settings))
    return tmp_path / "config.json"


def memory(server):
    parent = psutil.Process(server.process.pid)
    return sum(each.memory_info().rss for each in [parent, *parent.children(recursive=True)])


def flood(server, config, seconds, rate):
    """The statuses, and the most that memory grew. A stream must keep answering meanwhile."""
    before = peak = memory(server)
    with (
        Client(server.address) as client,
        client.decode_stream() as stream,
        ThreadPoolExecutor(1) as pool,
    ):
        assert stream.step(15496) == "Hello"
        run = pool.submit(ghz, config, server.address, seconds, "--async", f"--rps={rate}")
        while wait([run], timeout=0.1).not_done:
            peak = max(peak, memory(server))
            assert stream.step(995) == " world"
    assert is_serving(server.address)
    assert set(ghz(config, server.address, 1, "--concurrency=4").statuses) == {"OK"}
    return run.result().statuses, peak - before


def test_four_times_capacity_is_shed_and_the_server_recovers(config):
    # On the general path, so that ghz, on the same cores, is able to offer four times as much.
    with serving(SMALL_QUEUE, env={"TOKENWIRE_PURE_PYTHON": "1"}) as server:
        capacity = ghz(config, server.address, 3, "--concurrency=4")
        assert set(capacity.statuses) == {"OK"}
        rate = int(4 * capacity.per_second) + 1
        seconds = min(max(10, 400 // rate), 60)
        statuses, growth = flood(server, config, seconds, rate)
    assert set(statuses) == {"OK", "ResourceExhausted"}
    assert sum(statuses.values()) >= 0.75 * seconds * rate, "ghz could not offer the load"
    assert growth < statuses["ResourceExhausted"] * REQUEST / 2


def test_a_burst_faster_than_the_loop_can_read_is_refused_unread(config):
    with serving(SMALL_QUEUE) as server:
        statuses, growth = flood(server, config, 3, 1000)
    assert set(statuses) == {"OK", "ResourceExhausted"}
    assert growth < 256 << 20
