"""The operator's pages are true of a real server: their commands, config files, logs and metrics.

tests/test_docs.py runs the ```python and ```console blocks of every page. This file covers the
other kinds, except the grpcurl and ghz commands, which the integration tests run.
"""

import re
import shlex
import subprocess
from pathlib import Path
from typing import NamedTuple

import pytest

from scripts import unicode_tables
from tests.serving import free_address, metric, serving
from tests.test_docs import PAGES, ROOT
from tests.web import ask
from tokenwire.client import Client
from tokenwire.engine import Tokenizer


def blocks(name, kind):
    """Return the text of each of a page's fenced blocks of one kind."""
    return re.findall(rf"(?ms)^```{kind}\n(.*?)^```", PAGES[f"docs/{name}"])


def command(name, start):
    """Return the words of the one command in a page's ```sh blocks that starts like this."""
    lines = "".join(blocks(name, "sh")).replace("\\\n", "").splitlines()
    [line] = [line for line in lines if line.startswith(start)]
    return shlex.split(line)


def values_of(flag, words):
    return [words[index + 1] for index, word in enumerate(words) if word == flag]


@pytest.fixture
def models(tmp_path, monkeypatch):
    """Work in a folder that has the models and the template that operations.md names."""
    gpt2 = Tokenizer.from_pretrained("openai-community/gpt2")
    for name in "minilm", "tuned", "qwen":
        gpt2.save_pretrained(tmp_path / "models" / name)
    (tmp_path / "tuned.jinja").write_text("{{ messages[0].content }}!")
    monkeypatch.chdir(tmp_path)


@pytest.mark.sweep
def test_the_serve_command_serves_what_it_names(models):
    address, metrics = free_address(), free_address()
    loopback = {"0.0.0.0:50051": address, "0.0.0.0:9090": metrics}
    flags = [loopback.get(word, word) for word in command("operations.md", "tokenwire serve")[2:]]
    with serving(*flags, address=address, http=False):
        for name in "chat", "embed":
            assert metric(metrics, "tokenizer_info", tokenizer=name) == 1


@pytest.mark.sweep
def test_the_config_file_serves_what_it_names(models):
    Path("tokenwire.toml").write_text("".join(blocks("operations.md", "toml")))
    with (
        serving("--config", "tokenwire.toml", http=True) as server,
        Client(server.address, tokenizer="tuned-1.5") as client,
    ):
        assert client.encode_chat([{"role": "user", "content": "Hello"}]).ids == [15496, 0]
        by_alias = ask(server.address, "/tokenize", {"model": "sql-adapter", "prompt": "Hello"})
        assert (by_alias.body["tokens"], by_alias.body["max_model_len"]) == ([15496], 32768)


class Monitored(NamedTuple):
    log: str
    metrics: str


@pytest.fixture(scope="module")
def monitored(tmp_path_factory):
    """The log and the metrics of a gpt2 server that has had the calls in monitoring.md."""
    log, web, metrics = tmp_path_factory.mktemp("monitored") / "log", free_address(), free_address()
    [curl] = re.findall(r"(?m)^\$ (curl .*)", PAGES["docs/monitoring.md"])
    with (
        serving("--http-listen", web, "--metrics-listen", metrics, log=log, http=False) as server,
        Client(server.address) as client,
    ):
        client.encode("Hello")
        words = shlex.split(curl.replace("127.0.0.1:8000", web))
        subprocess.run([*words, "--noproxy", "*"], check=True, capture_output=True)
        scraped = ask(metrics, "/metrics").body.decode()
    return Monitored(log.read_text(), scraped)


def test_the_server_writes_the_log_lines_that_the_page_shows(monitored):
    def without_times(log):
        return {re.sub(r"^[\d-]{10}T[\d:.]{12}\+00:00", "TIME", line) for line in log.splitlines()}

    shown = without_times("".join(blocks("monitoring.md", "log")))
    assert len(shown) == 2
    assert shown <= without_times(monitored.log)


def test_the_server_has_the_sample_that_the_page_shows(monitored):
    [sample] = blocks("monitoring.md", "prometheus")
    assert sample in monitored.metrics.splitlines(keepends=True)


def test_the_table_of_metrics_has_every_metric_with_its_type(monitored):
    listed = re.findall(r"(?m)^\| `(tokenwire_\w+)[^`]*` \| (\w+) \|", PAGES["docs/monitoring.md"])
    assert sorted(listed) == sorted(re.findall(r"(?m)^# TYPE (\w+) (\w+)$", monitored.metrics))


def test_the_docker_commands_fit_the_dockerfile_and_the_manifest():
    """There is no Docker here. tests/integration/test_dockerfile.py replays the build itself."""
    dockerfile = (ROOT / "Dockerfile").read_text()
    build, run = command("deployment.md", "docker build"), command("deployment.md", "docker run")

    [argument] = values_of("--build-arg", build)
    assert argument.partition("=")[0] in re.findall(r"(?m)^ARG (\w+)=", dockerfile)
    [exposed] = re.findall(r"(?m)^EXPOSE (.*)", dockerfile)
    assert [each.rpartition(":")[2] for each in values_of("-p", run)] == exposed.split()
    manifest = (ROOT / "deploy/kubernetes/deployment.yaml").read_text()
    assert values_of("-t", build) == run[-1:] == re.findall(r"image: (\S+)", manifest)


def test_the_kubectl_command_names_the_manifests_that_the_page_describes():
    """There is no cluster here. tests/integration/test_manifests.py validates the manifests."""
    [folder] = values_of("-f", command("deployment.md", "kubectl apply"))
    described = re.findall(r"(?m)^\| `([\w-]+\.yaml)` \|", PAGES["docs/deployment.md"])
    assert sorted(described) == sorted(path.name for path in (ROOT / folder).iterdir())


@pytest.mark.sweep
def test_the_unicode_script_writes_the_tables_that_are_committed(tmp_path, monkeypatch):
    _, script = command("patterns.md", ".venv/bin/python")
    _, test = command("patterns.md", ".venv/bin/pytest")
    assert (ROOT / script).samefile(unicode_tables.__file__)
    assert (ROOT / test).is_file()

    committed = unicode_tables.TABLES.read_text("utf-8")
    monkeypatch.setattr(unicode_tables, "TABLES", tmp_path / "unicode.json")
    unicode_tables.main()
    assert unicode_tables.TABLES.read_text("utf-8").splitlines() == committed.splitlines()
