"""Replays the Dockerfile with no container engine.

Each stage is a scratch folder: the image's paths are moved under it, and its commands run with
only the variables that the file sets. What the base images hold, and USER, are not replayed.
"""

import contextlib
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.integration.checkout import ROOT, copy_of_checkout
from tests.serving import free_address, is_serving, until
from tests.web import ask
from tokenwire.client import Client

IMAGE_PATH = re.compile(r"(?<![\w.])(?=/src\b|/opt/|/run/secrets)")
# How this machine reaches its package index and the Hub, as a builder would be told.
NETWORK = re.compile(r"PIP_|HF_ENDPOINT|HF_HUB_DISABLE|.*(_PROXY|CERT|CA_BUNDLE)", re.I)


def instructions():
    text = re.sub(r"^#.*\n|\\\n", "", (ROOT / "Dockerfile").read_text(), flags=re.M)
    return [line.split(maxsplit=1) for line in text.splitlines() if line]


def build_context(folder):
    rules = (ROOT / ".dockerignore").read_text().splitlines()
    for entry in copy_of_checkout(folder).iterdir():
        if f"!{entry.name}" not in rules:
            shutil.rmtree(entry) if entry.is_dir() else entry.unlink()
    return folder


def replay(folder, **build_args):
    """Build the last stage under `folder`/root. Returns its environment and its settings."""
    context, root, earlier = build_context(folder / "context"), folder / "root", folder / "earlier"
    python = Path(sys.base_prefix) / "bin"
    base = {name: value for name, value in os.environ.items() if NETWORK.match(name)}
    base |= {"PATH": f"{python}:/usr/bin:/bin", "HOME": str(folder / "home")}
    args, env, settings, cwd = {}, {}, {}, folder

    def shell(command):
        return subprocess.check_output(command, shell=True, cwd=cwd, env=args | env, text=True)

    for keyword, line in instructions():
        rest = IMAGE_PATH.sub(str(root), line)
        match keyword, rest.split():
            case "FROM", _:
                if root.exists():
                    root.rename(earlier)
                root.mkdir()
                args, env, cwd = {}, dict(base), root
            case "ARG", _:
                name, default = rest.split("=")
                args[name] = build_args.get(name, default.strip('"'))
            case "ENV", pairs:
                env |= dict(shell(f'echo "{pair}"').strip().split("=", 1) for pair in pairs)
            case "WORKDIR", _:
                cwd = Path(rest)
            case "COPY", [".", target]:
                shutil.copytree(context, target)
            case "COPY", ["--from=build", source, target]:
                shutil.copytree(earlier / Path(source).relative_to(root), target, symlinks=True)
            case "RUN", ["chown", *_] if os.geteuid():
                pass  # only root may give a file away
            case "RUN", _:
                shell(re.sub(r"^--mount=\S+", "", rest))
            case "USER" | "EXPOSE" | "HEALTHCHECK" | "ENTRYPOINT" | "CMD", _:
                settings[keyword] = rest
            case _:
                raise AssertionError(f"cannot replay: {keyword} {line}")
    shutil.rmtree(earlier)
    shutil.rmtree(context)
    return env, settings


class Image:
    def __init__(self, folder):
        env, self.settings = replay(folder, TOKENIZER="HuggingFaceTB/SmolLM2-135M-Instruct")
        assert shutil.which("tokenwire", path=env["PATH"]).startswith(str(folder))
        self.built_env = env
        # A test may open only free ports, and only on loopback.
        self.grpc, self.http = free_address(), free_address()
        self.env = env | {
            "TOKENWIRE_DEFAULT_LISTEN": self.grpc,
            "TOKENWIRE_DEFAULT_HTTP_LISTEN": self.http,
        }

    @contextlib.contextmanager
    def running(self, log, **env):
        command = json.loads(self.settings["ENTRYPOINT"]) + json.loads(self.settings["CMD"])
        with log.open("w") as out, subprocess.Popen(command, env=self.env | env, stderr=out) as run:
            try:
                yield
            finally:
                run.terminate()

    def is_healthy(self, **env):
        command = json.loads(self.settings["HEALTHCHECK"].partition("CMD")[2])
        return {0: True, 1: False}[subprocess.run(command, env=self.env | env).returncode]


@pytest.fixture(scope="module")
def image(tmp_path_factory):
    return Image(tmp_path_factory.mktemp("image"))


def test_the_image_exposes_its_ports_and_does_not_run_as_root(image):
    assert int(image.settings["USER"].split(":")[0]) > 0
    addresses = [image.built_env[f"TOKENWIRE_DEFAULT_{name}"] for name in ("LISTEN", "HTTP_LISTEN")]
    assert [each.rpartition(":")[2] for each in addresses] == image.settings["EXPOSE"].split()


async def test_the_image_serves_its_baked_tokenizer_offline(image, tmp_path):
    assert image.env["HF_HUB_OFFLINE"] == "1"
    assert not image.is_healthy()
    with image.running(tmp_path / "log"), Client(image.grpc) as client:
        await until(lambda: is_serving(image.http))
        assert image.is_healthy()
        assert b"playground" in ask(image.http, "/").body
        info = client.get_tokenizer()
        assert (info.vocab_size, info.compiled, info.has_chat_template) == (49152, True, True)
    lines = map(json.loads, (tmp_path / "log").read_text().splitlines())
    assert {line["level"] for line in lines} == {"info"}


async def test_a_config_file_overrides_everything_that_the_image_sets(image, tmp_path):
    address, config = free_address(), tmp_path / "tokenwire.toml"
    lines = f'listen = "{address}"', 'http-listen = ""', 'log-format = "text"', "[tokenizers]"
    config.write_text("\n".join([*lines, 'own = "canine:hashed"']))
    with image.running(tmp_path / "log", TOKENWIRE_CONFIG=str(config)), Client(address) as client:
        await until(lambda: image.is_healthy(TOKENWIRE_CONFIG=str(config)))
        assert client.get_tokenizer().name == "own"
        config.write_text("\n".join([*lines, 'own = { source = "a", chat_template = "gone" }']))
        assert image.is_healthy(TOKENWIRE_CONFIG=str(config))
        with pytest.raises(ConnectionRefusedError):
            ask(image.http, "/")
    assert " info serving " in (tmp_path / "log").read_text()


async def test_an_empty_variable_closes_the_http_port(image, tmp_path):
    with image.running(tmp_path / "log", TOKENWIRE_HTTP_LISTEN=""):
        await until(lambda: '"serving"' in (tmp_path / "log").read_text())
        assert image.is_healthy(TOKENWIRE_CONFIG=str(tmp_path / "not there"))
        with pytest.raises(ConnectionRefusedError):
            ask(image.http, "/")


def test_the_image_can_export_traces(image):
    script = "import tokenwire.server.telemetry.tracing as t; assert t.tracer_from_environment()"
    env = image.env | {"OTEL_EXPORTER_OTLP_ENDPOINT": f"http://{free_address()}"}
    assert subprocess.run(["python", "-c", script], env=env).returncode == 0
