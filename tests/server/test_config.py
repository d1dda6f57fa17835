"""The config file, and which of a flag, a variable and a key wins."""

import json
import os
from pathlib import Path

import pytest

from tests.engine.formats.samples import tiktoken_file
from tests.serving import serving
from tokenwire.client import Client
from tokenwire.server.config import (
    default_settings,
    default_sources,
    read_config,
    unknown_variables,
)
from tokenwire.server.errors import StartError
from tokenwire.server.settings import checked
from tokenwire.server.sources import Options, Source

CLEAN = """workers = 2
max-request-bytes = "64MiB"
idle_timeout = 30
token-file = "secret"

[tokenizers]
hub = "org/model@v1"
near = { source = "model", chat_template = "chat.jinja" }
"a/b.c" = { source = "canine:hashed", chat-template = "{{ 1 }}" }
"""


@pytest.fixture
def read(tmp_path):
    def read(content):
        (tmp_path / "tokenwire.toml").write_bytes(
            content if isinstance(content, bytes) else content.encode()
        )
        return read_config(tmp_path / "tokenwire.toml")

    (tmp_path / "model").mkdir()
    (tmp_path / "chat.jinja").write_bytes(b"\xef\xbb\xbfa\r\nb")
    return read


@pytest.mark.parametrize("text", [CLEAN, "\ufeff\n" + CLEAN.replace("\n", "\r\n\r\n")])
def test_a_file_gives_settings_and_sources_with_paths_from_its_own_folder(read, tmp_path, text):
    settings, sources = read(text)
    sized = {"workers": 2, "max_request_bytes": 64 << 20, "idle_timeout": 30.0}
    assert settings == sized | {"token_file": tmp_path / "secret"}
    assert list(sources.items()) == [
        ("hub", Source("org/model@v1")),
        ("near", Source(str(tmp_path / "model"), "a\nb")),
        ("a/b.c", Source("canine:hashed", "{{ 1 }}")),
    ]


def test_a_table_takes_an_engines_settings(read):
    table = 'source = "org/x"\nmax-model-len = 9\naliases = ["a"]\ntemplate_kwargs.cups = 2'
    expected = Source("org/x", template_kwargs={"cups": 2}, options=Options(9, ("a",)))
    assert read(f"[tokenizers.m]\n{table}").sources == {"m": expected}


def test_the_flags_own_key_names_tokenizers_too(read):
    assert read('tokenizer = ["a=org/x", "org/y"]').sources == {
        "a": Source("org/x"),
        "org/y": Source("org/y"),
    }
    assert read('tokenizer = "org/y"').sources == {"org/y": Source("org/y")}


def test_a_tokenizer_may_be_named_like_a_setting(read):
    lines = 'listen = "org/x"', 'workers = "org/x"', 'config = "org/x"', 'tls-key.source = "org/x"'
    sources = read("\n".join(["[tokenizers]", *lines])).sources
    assert list(sources.values()) == [Source("org/x")] * 4


def test_a_path_may_start_at_home(read, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    table = 'm = { source = "~/model", chat_template = "~/chat.jinja" }'
    settings, sources = read(f'token-file = "~/secret"\n[tokenizers]\n{table}')
    assert settings == {"token_file": tmp_path / "secret"}
    assert sources == {"m": Source(str(tmp_path / "model"), "a\nb")}


def test_a_pipe_is_refused_and_not_waited_for(tmp_path):
    os.mkfifo(tmp_path / "config")
    with pytest.raises(StartError, match="is a pipe"):
        read_config(tmp_path / "config")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("wokers = 2", "'wokers' is no key here; the nearest is workers"),
        ("[tokenisers]", "the nearest is tokenizers"),
        ('config = "other"', "'config' is no key"),
        ("workers = 0", "workers must be at least 1"),
        ("workers = true", "workers: Expected `int"),
        ("idle-timeout = nan", "idle-timeout must be at least"),
        ('log-format = "xml"', "log-format: Invalid enum"),
        ("tls-cert = 1", "tls-cert: "),
        ('max-request-bytes = "2GiB"', "must be at most"),
        ('max-reply-bytes = "lots"', "not a size"),
        ("drain_delay = 1\ndrain-delay = 2", "twice"),
        ("tokenizers = 1", "must be a table"),
        ('tokenizer = "a"\n[tokenizers]\nb = "b"', "keep one"),
        ("[tokenizers]\nm = 2", "tokenizers.m: it must be a source"),
        ("[tokenizers]\nworkers = 2", "tokenizers.workers: that is a setting"),
        ('[tokenizers]\nlisten = "127.0.0.1:1"', "must stand above [tokenizers]"),
        ('[tokenizers]\ntoken-file = "secret"', "must stand above [tokenizers]"),
        ('[tokenizers]\nm = { source = "a", template = "b" }', "the nearest is chat-template"),
        ('[tokenizers]\nm = { source = "a", chat_template = "gone" }', "cannot read gone"),
        ('[tokenizers]\nqwen2.5 = "a"', "in quotes"),
        ('[tokenizers]\nm = { source = "a", max_model_len = 0 }', ">= 2 - at `max_model_len`"),
        ('[tokenizers]\nm = { source = "a", aliases = "b" }', "got `str` - at `aliases`"),
        ('[tokenizers]\nm = { source = "a", aliases = ["n"] }\nn = "b"', "'n' is there twice"),
        ('[tokenizers]\nupstream = "http://a"', "must stand above [tokenizers]"),
        ('[tokenizers]\nm = { source = "a", upstream = "http://a" }', "vllm, sglang, llama.cpp"),
        ('[tokenizers]\nm = { source = "a", upstream_api = "tgi" }', "`upstream_api`"),
        *(
            (f'tokenizers.m = {{source = "a", upstream = "{url}", upstream_api = "vllm"}}', "a URL")
            for url in ("a:80", "http://a:x", "http://me:secret@a", "http://a?key=1", "http://[")
        ),
        ("[tokenizers\n", "line 1"),
        ("workers = 2".encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_fault_is_named_with_its_file(read, text, cause):
    with pytest.raises(StartError, match=r"tokenwire\.toml") as caught:
        read(text)
    assert cause in str(caught.value)


@pytest.mark.parametrize(
    ("text", "size"),
    [("4096", 4096), ("4_096 B", 4096), ("64MiB", 64 << 20), ("1.5 kb", 1500), ("1Gi", 1 << 30)],
)
def test_a_size_may_have_a_unit(text, size):
    assert checked("max_reply_bytes", text) == size


def test_an_unknown_variable_names_the_nearest(monkeypatch):
    for name in "WORKER", "WORKERS", "DEFAULT_WORKERS", "TOKEN", "SERVER":
        monkeypatch.setenv(f"TOKENWIRE_{name}", "1")
    assert list(unknown_variables()) == [
        {"variable": "TOKENWIRE_WORKER", "nearest": "TOKENWIRE_WORKERS"}
    ]


def test_flags_beat_variables_which_beat_the_file_which_beats_defaults(model, tmp_path):
    keys = ["max-stop-ids", "max-stop-strings", "max-tools-bytes"]
    lines = [
        *(f"{key} = 1" for key in keys),
        'log-format = "json"',
        "[tokenizers]",
        'm = "gone.json"',
    ]
    (config := tmp_path / "tokenwire.toml").write_text("\n".join(lines))
    env = {
        "TOKENWIRE_MAX_STOP_STRINGS": "2",
        "TOKENWIRE_MAX_TOOLS_BYTES": "2",
        "TOKENWIRE_LISTN": "",
        **{f"TOKENWIRE_DEFAULT_{key}".upper().replace("-", "_"): "4" for key in keys},
        "TOKENWIRE_DEFAULT_MAX_REPLY_BYTES": "5KiB",
    }
    env |= {"TOKENWIRE_CONFIG": str(config), "TOKENWIRE_TOKENIZER": str(model)}
    with serving("--max-tools-bytes", "3KiB", env=env, log=tmp_path / "log"):
        pass
    logged = {
        line["message"]: line
        for line in map(json.loads, Path(tmp_path / "log").read_text().splitlines())
    }
    assert [logged["settings"][key.replace("-", "_")] for key in keys] == [1, 2, 3072]
    assert logged["settings"]["max_reply_bytes"] == 5120
    assert logged["unknown variable"]["nearest"] == "TOKENWIRE_LISTEN"


def test_an_empty_variable_hides_its_default(monkeypatch):
    monkeypatch.setenv("TOKENWIRE_DEFAULT_HTTP_LISTEN", "0.0.0.0:8000")
    monkeypatch.setenv("TOKENWIRE_DEFAULT_TOKENIZER", "a=canine:hashed b=canine:codepoint")
    assert default_settings() == {"http_listen": "0.0.0.0:8000"}
    assert list(default_sources()) == ["a", "b"]
    monkeypatch.setenv("TOKENWIRE_HTTP_LISTEN", "")
    monkeypatch.setenv("TOKENWIRE_TOKENIZER", "")
    assert default_settings() == {}
    assert list(default_sources()) == ["openai-community/gpt2"]


def test_an_endless_age_and_an_empty_address_mean_none(model, tmp_path):
    (config := tmp_path / "config").write_text('max-connection-age = inf\nmetrics-listen = ""')
    with (
        serving("--config", config, "--tokenizer", model) as server,
        Client(server.address) as client,
    ):
        assert client.decode([120]) == "x"


def test_a_source_gives_a_tiktoken_file_its_pattern_and_special_tokens(tmp_path):
    (tmp_path / "ranks.tiktoken").write_bytes(tiktoken_file())
    (config := tmp_path / "config").write_text(
        """[tokenizers]
        word = { source = "ranks.tiktoken", pattern = ' ?\\S+', special_tokens = { "<end>" = 261 } }
        letter = { source = "ranks.tiktoken", pattern = '.' }"""
    )
    with serving("--config", config) as server, Client(server.address) as client:
        assert client.encode("tea tea<end>", split_special_tokens=False).ids == [258, 259, 261]
        assert client.encode("tea tea<end>").ids == [258, 259, *b"<end>"]
        assert client.encode("tea<end>", tokenizer="letter").ids == [*b"tea<end>"]
