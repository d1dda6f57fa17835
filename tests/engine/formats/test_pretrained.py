"""Model folders, the real Hub, and a Hub on loopback that fails on demand."""

import codecs
import contextlib
import hashlib
import json
import pickle
import re
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
import transformers
from huggingface_hub import constants, hf_hub_download, snapshot_download
from huggingface_hub.errors import EntryNotFoundError

from tests.hub import REPOSITORIES
from tests.sweeps import sampled
from tokenwire.engine import AddedToken, LoadError, Tokenizer
from tokenwire.engine._formats.files import digest
from tokenwire.engine._formats.sources import read_file, read_pretrained
from tokenwire.engine._spec.config import ModelConfig

MODEL = {"type": "WordLevel", "vocab": {"?": 0, "a": 1}, "unk_token": "?"}
TOKENIZER = {"version": "1.0", "added_tokens": [], "model": MODEL}
COMMIT = "c" * 40


def write(folder, files):
    for name, content in ({"tokenizer.json": TOKENIZER} | files).items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if not isinstance(content, bytes):
            content = json.dumps(content, indent=1).encode()
        path.write_bytes(content)
    return folder


def config_of(folder, files):
    return read_pretrained(write(folder, files)).config


@pytest.mark.parametrize(
    "files",
    [
        {
            "tokenizer_config.json": {
                "added_tokens_decoder": {"10": {"content": "<x>"}, "9": {"content": "<end>"}},
                "pad_token": {"__type": "AddedToken", "content": "<pad>", "lstrip": True},
                "eos_token": "<end>",
                "bos_token": "<s>",
                "unk_token": None,
                "image_token": "<image>",
                "add_bos_token": False,
                "additional_special_tokens": ["<more>"],
            },
            "special_tokens_map.json": {"bos_token": "<stale>"},
        },
        {
            "tokenizer_config.json": {
                "eos_token": "<stale>",
                "extra_special_tokens": {"audio_token": "<audio>"},
            },
            "special_tokens_map.json": {"eos_token": {"content": "<end>"}, "bos_token": "<s>"},
        },
    ],
)
def test_tokens_that_only_the_configs_name_are_added_as_in_transformers(tmp_path, files):
    theirs = transformers.PreTrainedTokenizerFast.from_pretrained(write(tmp_path, files))
    ours = Tokenizer.from_pretrained(tmp_path)
    added = theirs.added_tokens_decoder
    assert ours.get_vocab() == theirs.get_vocab()
    assert ours.special_tokens == {t.content: id_ for id_, t in added.items() if t.special}
    assert read_pretrained(tmp_path).config.named_tokens == theirs.special_tokens_map


def flags(token):
    return (
        token.content,
        token.special,
        token.lstrip,
        token.rstrip,
        token.single_word,
        token.normalized,
    )


IN_FILE = {"id": 2, "content": "<x>", "special": False, "normalized": True}
IN_FILE |= dict.fromkeys(["lstrip", "rstrip", "single_word"], False)


@pytest.mark.parametrize(
    "files",
    [
        {
            "added_tokens.json": {"<late>": 5, "<x>": 2, "<end>": 4, "<early>": 3},
            "special_tokens_map.json": {"eos_token": "<end>"},
        },
        {
            "added_tokens.json": {"<ignored>": 3},
            "tokenizer_config.json": {
                "added_tokens_decoder": {
                    "2": {"content": "<x>", "special": True, "lstrip": True, "normalized": False},
                    "3": {"content": "<y>", "single_word": True},
                }
            },
        },
    ],
    ids=["added_tokens.json", "added_tokens_decoder"],
)
def test_added_tokens_and_their_options_are_those_of_transformers(tmp_path, files):
    write(tmp_path, files | {"tokenizer.json": TOKENIZER | {"added_tokens": [IN_FILE]}})
    theirs = transformers.PreTrainedTokenizerFast.from_pretrained(tmp_path)
    ours = Tokenizer.from_pretrained(tmp_path)
    assert ours.get_vocab() == theirs.get_vocab()
    assert list(map(flags, ours.added_tokens)) == list(
        map(flags, theirs.added_tokens_decoder.values())
    )


def test_a_processors_template_is_used_when_the_tokenizer_has_none(tmp_path):
    files = {"chat_template.json": codecs.BOM_UTF8 + b'{"chat_template": "legacy"}\r\n\r\n'}
    assert config_of(tmp_path, files).chat_templates == {"default": "legacy"}
    files = {"tokenizer_config.json": {"chat_template": "own"}}
    assert config_of(tmp_path, files).chat_templates == {"default": "own"}


@pytest.mark.parametrize(
    ("name", "content"),
    [("added_tokens.json", {"<x>": "2"}), ("chat_template.json", {"chat_template": 1})],
)
def test_a_fault_in_an_older_file_names_it(tmp_path, name, content):
    with pytest.raises(LoadError, match=re.escape(f"/{name}: Expected")):
        config_of(tmp_path, {name: content})


def test_a_changed_tokenizers_fingerprint_still_covers_its_templates_and_config(tmp_path):
    def of(folder, files):
        tokenizer = Tokenizer.from_pretrained(write(tmp_path / folder, files))
        return tokenizer.add_tokens(["<a>"]).fingerprint, tokenizer.replace(
            decoder=None
        ).fingerprint

    variants = [
        {},
        {"chat_template.jinja": b"x"},
        {"chat_template.jinja": b"y"},
        {"generation_config.json": {"eos_token_id": 1}},
        {"tokenizer_config.json": {"sanitize_control_tokens": True}},
    ]
    assert len({each for n, files in enumerate(variants) for each in of(str(n), files)}) == 10
    assert of("same", variants[1]) == of("1", variants[1])


def test_a_token_object_keeps_its_options(tmp_path):
    files = {"tokenizer_config.json": {"mask_token": {"content": "<m>", "lstrip": True}}}
    assert config_of(tmp_path, files).added_tokens == (
        AddedToken("<m>", special=True, lstrip=True),
    )


def test_template_files_beat_the_config(tmp_path):
    inline = [{"name": "default", "template": "old"}, {"name": "rag", "template": "old rag"}]
    config = config_of(tmp_path, {"tokenizer_config.json": {"chat_template": inline}})
    assert config.chat_templates == {"default": "old", "rag": "old rag"}
    files = {"chat_template.jinja": b"new", "additional_chat_templates/tool_use.jinja": b"tools"}
    assert config_of(tmp_path, files).chat_templates == {"default": "new", "tool_use": "tools"}


def test_end_ids_are_gathered_from_both_model_configs(tmp_path):
    files = {
        "config.json": {"eos_token_id": -1, "text_config": {"eos_token_id": 7}, "x": float("inf")},
        "generation_config.json": {"eos_token_id": [0, 7, 9]},
    }
    assert config_of(tmp_path, files).eos_ids == (7, 0, 9)


@pytest.mark.parametrize(
    ("written", "read"),
    [(512, 512), (2048.0, 2048), (int(1e30), None), (1e30, None), (float("inf"), None), (-1, None)],
)
def test_max_length_is_a_real_limit_or_none(tmp_path, written, read):
    files = {"tokenizer_config.json": {"model_max_length": written}}
    assert config_of(tmp_path, files).max_length == read


def test_files_with_a_bom_and_crlf_read_as_clean_ones(tmp_path):
    files = {
        "tokenizer_config.json": {"eos_token": "é"},
        "generation_config.json": {"eos_token_id": 1},
        "chat_template.jinja": b"a\nb\n",
    }
    clean = config_of(tmp_path, files)
    for path in tmp_path.iterdir():
        path.write_bytes(codecs.BOM_UTF8 + path.read_bytes().replace(b"\n", b"\r\n"))
    assert read_pretrained(tmp_path).config == clean == pickle.loads(pickle.dumps(clean))
    assert Tokenizer.from_pretrained(tmp_path).get_vocab() == {"?": 0, "a": 1, "é": 2}


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("tokenizer_config.json", [], "at `$`"),
        ("tokenizer_config.json", {"eos_token": 2}, "at `$.eos_token`"),
        ("tokenizer_config.json", {"eos_token": {"content": 2}}, "at `$.eos_token.content`"),
        ("tokenizer_config.json", {"eos_token": "\ud800"}, "surrogate"),
        ("tokenizer_config.json", {"added_tokens_decoder": {"x": {}}}, "`$.added_tokens_decoder`"),
        ("tokenizer_config.json", {"chat_template": [{"name": "a"}]}, "at `$.chat_template[0]`"),
        ("tokenizer_config.json", {"model_max_length": "512"}, "at `$.model_max_length`"),
        ("special_tokens_map.json", {"extra_special_tokens": [1]}, "`$.extra_special_tokens[0]`"),
        ("generation_config.json", {"eos_token_id": ["2"]}, "at `$.eos_token_id[0]`"),
        ("tokenizer_config.json", b"version https://git-lfs.github.com/spec/v1", "LFS pointer"),
        ("chat_template.jinja", b"version https://git-lfs.github.com/spec/v1", "LFS pointer"),
        ("config.json", b'{\n"a": 1,}', "line 2"),
        pytest.param("config.json", b"[" * 100_000, "not valid JSON", id="deep"),
        ("chat_template.jinja", b"caf\xe9", "not UTF-8 at byte 3"),
    ],
)
def test_a_faulty_file_is_named_with_the_place(tmp_path, name, content, message):
    with pytest.raises(LoadError, match=f"{name}: .*{re.escape(message)}"):
        config_of(tmp_path, {name: content})


def test_a_dangling_link_is_not_taken_for_an_absent_file(tmp_path):
    (write(tmp_path, {}) / "chat_template.jinja").symlink_to("gone")
    with pytest.raises(LoadError, match=r"chat_template\.jinja: No such file"):
        read_pretrained(tmp_path)


def test_missing_things_are_named(tmp_path):
    with pytest.raises(LoadError, match=r"has no tokenizer\.json"):
        read_pretrained(tmp_path)
    with pytest.raises(LoadError, match="gone: not a folder, and not a Hub id"):
        read_pretrained(f"{tmp_path}/gone")
    with pytest.raises(LoadError, match="gone: No such file"):
        read_file(tmp_path / "gone")


def test_a_bare_file_ignores_its_neighbours(tmp_path):
    write(tmp_path, {"chat_template.jinja": b"x"})
    assert read_file(tmp_path / "tokenizer.json").config == ModelConfig()


def test_the_fingerprint_follows_the_loaded_files_and_not_their_place(tmp_path):
    def of(folder, files):
        return read_pretrained(write(tmp_path / folder, files)).fingerprint

    base = of("a", {"chat_template.jinja": b"x"})
    assert of("b", {"chat_template.jinja": b"x", "README.md": b"hello"}) == base
    assert of("c", {"chat_template.jinja": b"y"}) != base
    assert of("d", {"additional_chat_templates/rag.jinja": b"x"}) != base
    assert digest(b"ab", b"c") != digest(b"a", b"bc")


def test_a_local_load_imports_neither_the_hub_nor_jinja(tmp_path):
    script = (
        "import sys, tokenwire.engine as e; e.Tokenizer.from_pretrained(sys.argv[1]);"
        "print({'huggingface_hub', 'jinja2'} & set(sys.modules))"
    )
    printed = subprocess.check_output([sys.executable, "-c", script, write(tmp_path, {})])
    assert printed == b"set()\n"


def test_a_real_repository_loads_quietly(capfd):
    config = read_pretrained(REPOSITORIES["smollm2"]).config
    assert (config.eos_ids, config.max_length) == ((2,), 8192)
    assert config.named_tokens["eos_token"] == "<|im_end|>"
    assert list(config.chat_templates) == ["default"]
    assert capfd.readouterr().err == ""


class FakeHub(BaseHTTPRequestHandler):
    """Serves the repository org/model, and refuses any path that has `server.failing` in it."""

    def do_GET(self):
        hub, path = self.server, self.path.partition("?")[0]
        hub.requests.append((path, self.headers["Authorization"]))
        if hub.hang and hub.hanging in path:
            self.hang(hub.hang)
        elif hub.failing and hub.failing in path:
            self.reply(403)
        elif "org/model/" not in path:
            self.reply(404, error="RepoNotFound")
        elif not re.search(f"/(main|{hub.commit})", path):
            self.reply(404, error="RevisionNotFound")
        elif "/revision/" in path:
            self.reply(200, json.dumps({"id": "org/model", "sha": hub.commit}).encode())
        elif "/tree/" in path:
            tree = [
                {"type": "file", "path": name, "size": len(data), "oid": etag(data)}
                for name, data in hub.files.items()
            ]
            self.reply(200, json.dumps(tree).encode())
        elif (name := path.split("/", 5)[-1]) in hub.files:
            self.reply(200, hub.files[name])
        else:
            self.reply(404, error="EntryNotFound")

    do_HEAD = do_GET

    def hang(self, drip):
        """Never finish the headers. Each drip would start a socket's timeout anew."""
        self.wfile.write(b"HTTP/1.1 200 OK\r\nX-Wait: ")
        with contextlib.suppress(OSError):
            while not self.server.ended.wait(0.02):
                self.wfile.write(drip.strip())

    def reply(self, status, body=b"", error=""):
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("ETag", etag(body))
        self.send_header("X-Repo-Commit", self.server.commit)
        self.send_header("X-Error-Code", error)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def log_message(self, *_):
        pass


def etag(data):
    return hashlib.sha1(data).hexdigest()


@pytest.fixture
def hub(tmp_path, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), FakeHub) as server:
        server.requests, server.failing, server.commit = [], None, COMMIT
        server.hang, server.hanging, server.ended = None, "/", threading.Event()
        server.files = {
            "tokenizer.json": json.dumps(TOKENIZER).encode(),
            "additional_chat_templates/rag.jinja": b"rag",
            "model.safetensors": b"weights",
        }
        endpoint = f"http://127.0.0.1:{server.server_port}"
        url = endpoint + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(constants, "ENDPOINT", endpoint)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", url)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        monkeypatch.setattr("huggingface_hub.hf_api.api.endpoint", endpoint)
        monkeypatch.setattr("tokenwire.engine._formats.hub._skip_hub_until", {})
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        # A request that was left behind must end here, and not in a later test's Hub session.
        server.hang = None
        server.ended.set()
        for thread in threading.enumerate():
            if thread.name == "tokenwire-hub":
                thread.join()
        server.shutdown()


def test_only_the_tokenizers_files_are_fetched_and_with_the_token(hub):
    assert read_pretrained("org/model", "main", "secret").config.chat_templates == {"rag": "rag"}
    assert {token for _, token in hub.requests} == {"Bearer secret"}
    assert not any("safetensors" in path for path, _ in hub.requests)


def test_another_vocabulary_is_fetched_only_where_there_is_no_tokenizer_json(hub, monkeypatch):
    hub.files |= {"vocab.txt": b"[UNK]\ntea\n", "config.json": b'{"model_type": "bert"}'}
    read_pretrained("org/model")
    assert not any("vocab.txt" in path for path, _ in hub.requests)

    del hub.files["tokenizer.json"]
    monkeypatch.setattr(constants, "HF_HUB_CACHE", f"{constants.HF_HUB_CACHE}/other")
    assert read_pretrained("org/model").vocabulary.id_of("tea") == 1
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert read_pretrained("org/model").vocabulary.id_of("tea") == 1


def test_a_repository_of_gguf_files_is_not_fetched(hub):
    hub.files = {"model-Q4_K_M.gguf": b"weights", "README.md": b"tea"}
    with pytest.raises(LoadError, match=r"^org/model: .*only in GGUF files.*give its path$"):
        read_pretrained("org/model")
    assert not any(".gguf" in path for path, _ in hub.requests)


def test_a_cached_repository_costs_one_request_and_none_when_pinned_or_offline(hub, monkeypatch):
    first = read_pretrained("org/model")
    hub.requests.clear()
    assert read_pretrained("org/model") == read_pretrained("org/model", COMMIT) == first
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert read_pretrained("org/model") == first
    assert len(hub.requests) == 1
    with pytest.raises(LoadError, match="HF_HUB_OFFLINE is set"):
        read_pretrained("org/other")


def test_offline_a_file_that_is_not_known_to_be_absent_is_named(hub, monkeypatch, caplog):
    hf_hub_download("org/model", "tokenizer.json")
    with pytest.raises(EntryNotFoundError):
        hf_hub_download("org/model", "special_tokens_map.json")
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    read_pretrained("org/model")
    (warning,) = (r.getMessage() for r in caplog.records if r.name.startswith("tokenwire"))
    assert "generation_config.json" in warning
    assert not re.search("tokenizer.json|special_tokens_map.json", warning)

    caplog.clear()
    for offline in False, True:
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", offline)
        read_pretrained("org/model")
    assert not [r for r in caplog.records if r.name.startswith("tokenwire")]


def test_offline_a_listed_file_that_was_never_fetched_is_refused(hub, monkeypatch):
    hub.files["added_tokens.json"] = b"{}"
    snapshot_download("org/model", allow_patterns=["tokenizer.json"])
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(LoadError, match=r"lacks added_tokens\.json, .*rag\.jinja.*load it once"):
        read_pretrained("org/model")
    for offline in False, True:
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", offline)
        assert read_pretrained("org/model").config.chat_templates == {"rag": "rag"}


def test_a_new_commit_replaces_a_complete_cache(hub, monkeypatch):
    read_pretrained("org/model")
    hub.commit, hub.files["chat_template.jinja"] = "d" * 40, b"new"
    for offline in False, True:
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", offline)
        assert read_pretrained("org/model").config.chat_templates["default"] == "new"


@pytest.mark.parametrize("drip", [b" ", b"."], ids=["silent", "dripping"])
def test_a_hub_that_hangs_is_waited_for_once_and_only_until_the_timeout(hub, monkeypatch, drip):
    first = read_pretrained("org/model")
    monkeypatch.setattr(constants, "HF_HUB_ETAG_TIMEOUT", 0.3)
    hub.hang, hub.requests = drip, []
    assert read_pretrained("org/model") == read_pretrained("org/model") == first
    assert len(hub.requests) <= 1
    with pytest.raises(LoadError, match=r"^org/uncached: .*no answer within HF_HUB_ETAG_TIMEOUT"):
        read_pretrained("org/uncached")


@pytest.mark.parametrize("hangs", sampled([False, True], every=2))
@pytest.mark.parametrize("path", ["/tree/", "chat_template.jinja"])
def test_a_newer_commit_that_does_not_arrive_leaves_the_cache_whole(
    hub, monkeypatch, caplog, path, hangs
):
    first = read_pretrained("org/model")
    monkeypatch.setattr(constants, "HF_HUB_ETAG_TIMEOUT", 1)
    hub.commit, hub.files["chat_template.jinja"] = "d" * 40, b"new"
    if hangs:
        hub.hang, hub.hanging = b".", path
    else:
        hub.failing = path
    assert read_pretrained("org/model") == first
    assert f"the newer {hub.commit} did not arrive" in caplog.text
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert read_pretrained("org/model") == first


def test_a_path_object_is_never_a_hub_id(hub):
    with pytest.raises(LoadError, match=r"^org/model: no such file or folder"):
        Tokenizer.from_pretrained(Path("org/model"))
    assert not hub.requests


def test_load_takes_a_path_object_and_never_as_a_hub_id(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Tokenizer.canine().save_pretrained("models/canine")
    assert Tokenizer.load(Path("models/canine")).encode("a").ids == [0, 101, 1]
    with pytest.raises(LoadError, match=str(tmp_path)):
        Tokenizer.load(Path("openai-community/gpt2"))


def test_a_complete_cache_outlasts_the_hub(hub):
    first = read_pretrained("org/model")
    hub.failing = "/"
    assert read_pretrained("org/model") == first


@pytest.mark.parametrize("failing", ["/", "rag.jinja", "/revision/", "/tree/"])
def test_a_failing_hub_never_drops_an_optional_file(hub, failing):
    hf_hub_download("org/model", "tokenizer.json")
    hub.failing = failing
    with pytest.raises(LoadError, match=r"^org/model: .*Hub failed.*$"):
        read_pretrained("org/model")


@pytest.mark.parametrize(
    ("source", "revision", "message"),
    [("org/other", None, "no such folder or Hub repository"), ("org/model", "v9", "revision 'v9'")],
)
def test_an_unknown_id_or_revision_is_one_line(hub, source, revision, message):
    with pytest.raises(LoadError, match=f"^{source}: .*{message}.*$"):
        read_pretrained(source, revision)
