"""The commands and config files of docs/frontend.md work, in front of a scripted upstream."""

import json
import os
import re
import shlex
import subprocess
import tomllib
from urllib.parse import urlsplit

import pytest

from tests.server.frontend.support import CHAT, EOS, HI, said
from tests.server.frontend.upstream import Upstream
from tests.serving import free_address, serving
from tests.test_docs import PAGES
from tests.web import ask
from tokenwire.engine import Tokenizer

PAGE = PAGES["docs/frontend.md"]
QUICK_START, FOR_VLLM, CLAUDE_CODE = re.findall(r"(?ms)^```sh\n(.*?)^```", PAGE)
CODEX, CONFIG = re.findall(r"(?ms)^```toml\n(.*?)^```", PAGE)
ADDRESS, TOKEN = "127.0.0.1:8000", "a-token-for-the-manual"


def swapped(text, old, new):
    assert old in text
    return text.replace(old, new)


def json_from_shell(script, **variables):
    script = 'curl() { command curl -sS --noproxy "*" "$@"; }\n' + script
    return json.loads(subprocess.check_output(["sh", "-ec", script], env=os.environ | variables))


@pytest.fixture(scope="module")
def configured(qwen, upstream, tmp_path_factory):
    """A server that has a token, and the page's config file with a local model and upstream."""
    folder = tmp_path_factory.mktemp("manual")
    config = swapped(CONFIG, "Qwen/Qwen3-8B", str(qwen))
    (folder / "config").write_text(swapped(config, "http://vllm.internal:8000", upstream.url))
    (folder / "vllm.key").write_text("secret")
    with serving("--config", folder / "config", http=True, env={"TOKENWIRE_TOKEN": TOKEN}) as made:
        yield made


def test_the_quick_start_gets_a_reply():
    _, serve, curl = QUICK_START.replace("\\\n", "").splitlines()
    flags, address = shlex.split(swapped(serve, "tokenwire serve", "")), free_address()
    tokenizer = Tokenizer.from_pretrained(flags[flags.index("--tokenizer") + 1])
    with Upstream(tokenizer).running() as llama:
        runs = llama.play("Hi there" + EOS)
        flags[flags.index(ADDRESS)] = address
        flags[flags.index("http://127.0.0.1:8080")] = llama.url
        with serving(*flags, http=False):
            response = json_from_shell(swapped(curl, ADDRESS, address))
    assert response["choices"][0]["message"]["content"] == "Hi there"
    assert [run.api for run in runs] == ["llama.cpp"]


def test_the_command_for_vllm_gets_a_reply(qwen, upstream):
    _, serve = FOR_VLLM.replace("\\\n", "").splitlines()
    serve = swapped(swapped(serve, "Qwen/Qwen3-8B", str(qwen)), "tokenwire serve", "")
    serve = swapped(serve, "http://127.0.0.1:8080", upstream.url)
    runs, address = upstream.play("Hello" + EOS), free_address()
    with serving(*shlex.split(swapped(serve, ADDRESS, address)), http=False):
        response = ask(address, CHAT, {"model": "qwen", "messages": HI}).body
    assert response["choices"][0]["message"]["content"] == "Hello"
    assert [run.api for run in runs] == ["vllm"]


def test_the_config_file_sets_the_upstream_its_token_and_the_length(configured, upstream):
    runs, headers = upstream.play("Hello" + EOS), {"authorization": f"Bearer {TOKEN}"}
    assert said(configured, CHAT, model="qwen", headers=headers).content == "Hello"
    assert [(run.api, run.headers["authorization"]) for run in runs] == [("vllm", "Bearer secret")]
    (model,) = ask(configured.address, "/v1/models", **headers).body["data"]
    assert model["max_model_len"] == 32768


@pytest.mark.parametrize("name", ["", "_DEFAULT_OPUS", "_DEFAULT_SONNET", "_DEFAULT_HAIKU"])
def test_claude_codes_variables_lead_to_the_model(configured, upstream, name):
    # This stands in for the agent, and makes one request from the variables that the agent reads.
    claude = f"""claude() {{
        curl "$ANTHROPIC_BASE_URL/v1/messages" -H "authorization: Bearer $ANTHROPIC_AUTH_TOKEN" \
            -d '{{"model": "'"$ANTHROPIC{name}_MODEL"'", "messages": {json.dumps(HI)}}}'
    }}\n"""
    upstream.play("Hello" + EOS)
    script = claude + swapped(CLAUDE_CODE, ADDRESS, configured.address)
    response = json_from_shell(script, TOKENWIRE_TOKEN=TOKEN)
    assert (response["model"], response["content"]) == ("qwen", [{"type": "text", "text": "Hello"}])


def test_codexs_config_leads_to_the_model(configured, upstream):
    config = tomllib.loads(swapped(CODEX, ADDRESS, configured.address))
    provider = config["model_providers"][config["model_provider"]]
    url, token = urlsplit(provider["base_url"]), {"TOKENWIRE_TOKEN": TOKEN}[provider["env_key"]]
    upstream.play("Hello" + EOS)
    path, body = f"{url.path}/{provider['wire_api']}", {"model": config["model"], "input": "Hi"}
    response = ask(url.netloc, path, body, authorization=f"Bearer {token}").body
    assert response["output"][0]["content"][0]["text"] == "Hello"
