"""A model's config chooses where a request does not: in the RPCs, vLLM's routes and the command."""

import json
import subprocess
from types import SimpleNamespace

import pytest

from tests.server.support import END, PAD, byte_model
from tests.serving import ON_HTTP_PORT, TOKENWIRE, free_address, serving
from tests.web import RENDER, ask
from tokenwire.client import Padding, Truncation

SPELT = [*b"<end>"]
CHAT = [{"role": "user", "content": "<end>"}]
SETTINGS = {
    "usual": {},
    "own": {"padding_side": "left", "truncation_side": "left", "split_special_tokens": True},
    "right": {"truncation_side": "right"},
}
# The model, what the caller asks for, and the ids of "<end>".
SPLITS = [
    ("usual", None, [END]),
    ("usual", True, SPELT),
    ("own", None, SPELT),
    ("own", False, [END]),
]


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    folder, web = tmp_path_factory.mktemp("models"), free_address()
    for name, settings in SETTINGS.items():
        path = byte_model(folder / name) / "tokenizer_config.json"
        path.write_text(json.dumps(json.loads(path.read_text()) | settings))
    flags = [f"--tokenizer={folder / name}" for name in SETTINGS]
    with serving(*flags, "--http-listen", web, http=False) as server:
        yield SimpleNamespace(address=web if ON_HTTP_PORT else server.address, web=web, at=folder)


def test_the_sides_are_the_configs_unless_the_request_names_them(connect, served):
    client = connect(served.address, tokenizer="own")
    assert client.encode_padded(["x", "xyz"], truncation=Truncation(2)).ids.tolist() == [
        [PAD, *b"x"],
        [*b"yz"],
    ]
    right = {"truncation": Truncation(2, direction="right"), "padding": Padding(direction="right")}
    assert client.encode_padded(["x", "xyz"], **right).ids.tolist() == [[*b"x", PAD], [*b"xy"]]


@pytest.mark.parametrize(("name", "asked", "ids"), SPLITS)
def test_every_call_splits_special_tokens_or_not(connect, served, name, asked, ids):
    client, option = connect(served.address, tokenizer=name), {"split_special_tokens": asked}
    assert client.encode("<end>", **option).ids == ids
    assert client.encode_batch([("<end>", "<end>")], **option)[0].ids == ids * 2
    assert [each.ids for [each] in client.encode_stream([["<end>"]], **option)] == [ids]
    assert client.encode_padded(["<end>"], **option).ids.tolist() == [ids]
    assert client.count_tokens(["<end>"], **option) == [len(ids)]
    # This one is large enough to be cut into parts for the workers.
    assert client.count_tokens(["<end>" * 999] * 99, **option) == [len(ids) * 999] * 99
    assert client.chunk("<end>", 9, **option)[0].token_count == len(ids)
    option["sanitize_control_tokens"] = False
    assert client.encode_chat(CHAT, **option).ids == [*b"user:", *ids, END, *b"bot:"]


@pytest.mark.parametrize(("name", "asked", "ids"), SPLITS)
def test_vllms_routes_split_as_the_request_or_else_the_config_says(served, name, asked, ids):
    head = {"model": name, "split_special_tokens": asked}
    assert ask(served.web, "/tokenize", head | {"prompt": "<end>"}).body["tokens"] == ids
    (completion,) = ask(served.web, "/v1/completions/render", head | {"prompt": "<end>"}).body
    assert completion["token_ids"] == ids
    rendered = ask(served.web, RENDER, head | {"messages": CHAT}).body["token_ids"]
    assert rendered == [*b"user:", *ids, END, *b"bot:"]


@pytest.mark.parametrize(
    ("name", "asked", "kept"),
    [("usual", None, b"z"), ("right", None, b"z"), ("usual", "right", b"x")],
)
def test_vllms_routes_ignore_the_configs_truncation_side_as_vllm_does(served, name, asked, kept):
    request = {
        "model": name,
        "prompt": "xyz",
        "truncate_prompt_tokens": 1,
        "truncation_side": asked,
    }
    assert ask(served.web, "/v1/completions/render", request).body[0]["token_ids"] == [*kept]


@pytest.mark.sweep
@pytest.mark.parametrize("is_remote", [False, True])
@pytest.mark.parametrize(("name", "asked", "ids"), SPLITS)
def test_every_command_splits_special_tokens_or_not(served, name, asked, ids, is_remote):
    flags = ["--server", served.address, "-t", name] if is_remote else ["-t", served.at / name]
    flags += {None: [], True: ["--split-special-tokens"], False: ["--no-split-special-tokens"]}[
        asked
    ]

    def run(*command, text="<end>"):
        return subprocess.check_output([TOKENWIRE, *command, *flags], input=text, text=True)

    assert json.loads(run("encode", "--json"))["ids"] == ids
    assert run("count").split()[0] == str(len(ids))
    assert json.loads(run("chunk", "--max-tokens", "9"))["token_count"] == len(ids)
    records = f"{json.dumps({'text': '<end>'})}\n{json.dumps({'messages': CHAT})}\n"
    lines = run("encode", "--jsonl", "--no-sanitize", text=records).splitlines()
    assert [json.loads(line)["ids"] for line in lines] == [ids, [*b"user:", *ids, END]]
