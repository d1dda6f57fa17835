"""Starting a server: its flags, and the one line that it says when it cannot."""

import json
import os
import re
import signal
import socket
import subprocess

import pytest

from tests.server.support import batch, failure, single, stub_for
from tests.serving import TOKENWIRE, free_address, serving
from tests.sweeps import sampled
from tokenwire.server.sources import name_and_source
from tokenwire.v1 import tokenizer_pb2 as pb


def refusal(*flags, **env):
    command = [TOKENWIRE, "serve", "--listen", free_address(), *map(str, flags)]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | env, timeout=60)
    assert done.returncode == 1
    (line,) = done.stderr.splitlines()
    assert line.startswith("tokenwire: ")
    return line


@pytest.mark.parametrize(
    ("flags", "named"),
    sampled(
        [
            (["--tokenizer", "missing.json"], "missing.json"),
            (["--tokenizer", "canine:poodle"], "canine:hashed"),
            (["--tokenizer", "a=canine:hashed", "--tokenizer", "a=canine:hashed"], "named a"),
            (["--listen", "50051"], "HOST:PORT"),
            (["--listen", "127.0.0.1..:0"], "not a host name"),
            (["--listen", "unix:never-made.sock", "--processes", "2"], "--processes"),
            (["--tls-cert", __file__], "--tls-key"),
            (["--tls-cert", __file__, "--tls-key", __file__], "PEM"),
            (["--token-file", "missing.txt"], "missing.txt"),
            (["--upstream", "http://127.0.0.1:1"], "upstream-api"),
            (["--upstream", "http://127.0.0.1:1", "--upstream-api", "vllm"], "--http-listen"),
        ],
        every=4,
    ),
)
def test_a_bad_flag_is_one_line(flags, named):
    assert named in refusal(*flags)


def test_broken_json_is_one_line(tmp_path):
    (path := tmp_path / "cut.json").write_text('{"model": {')
    assert "cut.json" in refusal("--tokenizer", path)


def test_an_unknown_hub_id_is_one_line():
    assert "nobody/nothing" in refusal("--tokenizer", "nobody/nothing", HF_HUB_OFFLINE="1")


def test_an_empty_token_does_not_turn_the_check_off():
    assert "TOKENWIRE_TOKEN" in refusal(TOKENWIRE_TOKEN=" ")


@pytest.mark.parametrize(
    "flag", sampled(["--listen", "--http-listen", "--metrics-listen"], every=3)
)
def test_a_taken_port_is_one_line(server, flag):
    line = refusal(flag, server.address)
    assert line == f"tokenwire: cannot listen on {server.address}: Address already in use"


@pytest.mark.parametrize("flag", sampled(["--http-listen", "--metrics-listen"], every=2))
def test_two_listeners_on_one_port_is_one_line(flag):
    address = free_address()
    assert f"{flag} needs a port of its own" in refusal("--listen", address, flag, address)


def test_default_names_give_no_path_away(tmp_path):
    (folder := tmp_path / "lr=3").mkdir()
    for name in "tokenizer.json", "mine.json":
        (folder / name).touch()
    specs = [folder, folder / "tokenizer.json", folder / "mine.json", "org/model@v1"]
    expected = zip(["lr=3", "lr=3", "mine", "org/model"], map(str, specs), strict=True)
    assert [name_and_source(str(spec)) for spec in specs] == list(expected)
    assert name_and_source(f"x={folder}") == ("x", str(folder))


def test_every_flag_has_a_variable():
    env = os.environ | {"COLUMNS": "400"}
    text = subprocess.check_output([TOKENWIRE, "serve", "--help"], text=True, env=env)
    flags = set(re.findall(r"--([a-z-]+)", text)) - {"help"}
    variables = set(re.findall(r"env var: TOKENWIRE_(\w+)", text))
    assert len(flags) > 20
    assert variables == {flag.upper().replace("-", "_") for flag in flags}


async def test_variables_configure_a_server_and_ctrl_c_stops_it(model, tmp_path):
    env = {
        "TOKENWIRE_TOKENIZER": f"one={model} two=canine:hashed",
        "TOKENWIRE_MAX_BATCH_INPUTS": "1",
        "TOKENWIRE_PURE_PYTHON": "1",
    }
    with serving(env=env, log=tmp_path / "log") as (address, process):
        async with stub_for(address) as stub:
            listed = (await stub.ListTokenizers(pb.ListTokenizersRequest())).tokenizers
            assert [info.name for info in listed] == ["one", "two"]
            assert "--max-batch-inputs" in (await failure(stub.EncodeBatch(batch("ab"))))[1]
        process.send_signal(signal.SIGINT)
        assert process.wait(30) == 0
    first, problem, _, settings, started, *rest = (tmp_path / "log").read_text().splitlines()
    assert "tool calls in a form that cannot be read" in problem
    facts = f'tokenizer="one" fingerprint={json.dumps(listed[0].fingerprint)} compiled=false'
    assert f"warning loaded on the slow path {facts} reason=" in first
    assert "info serving listen=" in started
    assert address in started
    assert " max_batch_inputs=1 " in settings
    assert 'warning a call failed method="EncodeBatch" status="INVALID_ARGUMENT"' in rest[0]
    assert [line.split()[-1] for line in rest[1:]] == ["draining", "stopped"]


@pytest.mark.sweep
async def test_a_unix_socket_replaces_a_dead_one_but_not_a_live_one(model, tmp_path_factory):
    path = tmp_path_factory.mktemp("unix") / "s"
    with socket.socket(socket.AF_UNIX) as dead:
        dead.bind(str(path))
    with serving("--tokenizer", model, address=f"unix:{path}") as (address, _):
        assert "already in use" in refusal("--listen", address)
        async with stub_for(address) as stub:
            assert (await stub.Encode(single("x"))).encoding.ids == [120]
