"""Models and the SDKs' clients, for the tests of the front end."""

import atexit
import json
import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import closing, contextmanager
from functools import cache
from http.client import HTTPConnection
from pathlib import Path
from unittest import mock

import agents
import anthropic
import openai
import pytest
import tokenizers

from benchmarks.frontend.peer import qwen3_model
from tests.engine.chat.support import TRL
from tests.hub import REPOSITORIES, tokenizer_file
from tests.integration.checkout import ROOT
from tests.serving import serving
from tests.web import ask

SMOLLM2 = REPOSITORIES["smollm2"]
END = "<|im_end|>"

streamed_or_whole = pytest.mark.parametrize("streamed", [False, True], ids=["whole", "streamed"])
each_agent_api = pytest.mark.parametrize(
    "api", [agents.OpenAIResponsesModel, agents.OpenAIChatCompletionsModel]
)


def _lasting_folder():
    """Return a new folder that is removed at exit, so that several test modules can share it."""
    folder = tempfile.mkdtemp()
    atexit.register(shutil.rmtree, folder)
    return Path(folder)


@cache
def smollm2_gguf():
    """Convert SmolLM2, and return the path of the file, which is alone in its folder."""
    path = _lasting_folder() / "model.gguf"
    command = [sys.executable, ROOT / "scripts/to_gguf.py", SMOLLM2, path]
    subprocess.run(command, check=True, env=os.environ | {"HF_HUB_DISABLE_TELEMETRY": "1"})
    return path


@cache
def qwen3_folder(**settings):
    """Return a model folder with SmolLM2's vocabulary and Qwen3's template, and no weights.

    `settings` are added to its tokenizer_config.json.
    """
    source = _lasting_folder()
    shutil.copy(tokenizer_file("smollm2"), source / "tokenizer.json")
    config = {"eos_token": END, "chat_template": TRL["qwen3"].read_text("utf-8")}
    (source / "tokenizer_config.json").write_text(json.dumps(config | settings))
    return qwen3_model(source, _lasting_folder())


@cache
def _reference():
    return tokenizers.Tokenizer.from_file(str(qwen3_folder() / "tokenizer.json"))


def ids_of(text):
    return _reference().encode(text).ids


def text_of(ids):
    return _reference().decode(ids, skip_special_tokens=False)


def spelt_out(ids):
    """Return ids of the same text that no tokenizer would give: one for each byte, or each tag."""
    tokenizer = _reference()
    tags = tokenizer.get_added_tokens_decoder()
    pieces = ([tags[id].content] if id in tags else tokenizer.id_to_token(id) for id in ids)
    return [tokenizer.token_to_id(each) for piece in pieces for each in piece]


def reply(text, reasoning="Tea, then."):
    """Return the ids of a whole reply in Qwen3's format, for a scripted engine to send."""
    return ids_of(f"<think>\n{reasoning}\n</think>\n\n{text}{END}")


def call(name, **arguments):
    """Return the text of a tool call in Qwen3's format."""
    return f"<tool_call>\n{json.dumps({'name': name, 'arguments': arguments})}\n</tool_call>"


def front_end(model, upstream, api, *flags):
    """Serve a model under the name `m`, in front of the upstream at a URL."""
    flags += "--tokenizer", f"m={model}", "--upstream", upstream, "--upstream-api", api
    return serving(*flags, http=True)


def recording(model, upstream, api):
    """Serve as `front_end` does, with a new database of rollouts."""
    return front_end(model, upstream, api, "--rollout-db", _lasting_folder() / "rollouts.db")


def only_sample(address, rollout_id):
    """Return the sample and the turns of a rollout that must not have forked."""
    rollout = ask(address, f"/rollouts/{rollout_id}").body
    assert rollout["forks"] == {}
    [sample] = rollout["samples"]
    return sample, rollout["turns"]


def _client(kind, url, **options):
    """Return a client that checks each body and event against its SDK's types, and never retries.

    An SDK reads keys, headers and proxies from the environment when a client is made, so the
    environment is hidden from it.
    """
    options |= {"max_retries": 0, "timeout": 60, "_strict_response_validation": True}
    with mock.patch.dict(os.environ, clear=True):
        return kind(base_url=url, api_key="unused", **options)


def openai_client(address, kind=openai.OpenAI, rollout_id=None):
    prefix = f"/rollouts/{rollout_id}" if rollout_id else ""
    return _client(kind, f"http://{address}{prefix}/v1")


def anthropic_client(address):
    return _client(anthropic.Anthropic, f"http://{address}", open_telemetry=False)


def user(text):
    return [{"role": "user", "content": text}]


def following(schema):
    return {"type": "json_schema", "json_schema": {"name": "answer", "schema": schema}}


def chat(client, streamed, **request):
    """Return a chat completion, either as it was sent or as the SDK builds it from a stream."""
    if not streamed:
        return client.chat.completions.create(model="m", **request)
    request["stream_options"] = {"include_usage": True}
    with client.chat.completions.stream(model="m", **request) as stream:
        # `get_final_completion` would raise for a reply that its limit has cut short.
        return stream.until_done().current_completion_snapshot


async def run_agent(agent, streamed, conversation):
    """Run an agent of OpenAI's Agents SDK to its end, with no tracing, and return the result."""
    agents.set_tracing_disabled(True)
    if not streamed:
        return await agents.Runner.run(agent, conversation)
    run = agents.Runner.run_streamed(agent, conversation)
    async for _ in run.stream_events():
        pass
    return run


@contextmanager
def unanswered_chat(client, **request):
    """Ask the client's server for a chat completion, read nothing, and hang up after the block."""
    body, headers = json.dumps({"model": "m"} | request), {"content-type": "application/json"}
    with closing(HTTPConnection(client.base_url.host, client.base_url.port)) as connection:
        connection.request("POST", f"{client.base_url.path}chat/completions", body, headers)
        yield
