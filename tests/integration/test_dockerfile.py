"""Replays the Dockerfile with no container engine.

Each stage is a scratch folder: the image's paths are moved under it, and its commands run with
only the variables that the file sets. What the base images hold, and USER, are not replayed.
"""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from tests.integration.checkout import ROOT, copy_of_checkout
from tests.serving import free_address, serving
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


def test_the_image_serves_its_baked_tokenizer_offline(tmp_path, monkeypatch):
    env, settings = replay(tmp_path, TOKENIZER="HuggingFaceTB/SmolLM2-135M-Instruct")
    assert env["HF_HUB_OFFLINE"] == "1"
    assert int(settings["USER"].split(":")[0]) > 0
    addresses = env["TOKENWIRE_LISTEN"], env["TOKENWIRE_HTTP_LISTEN"]
    assert [each.rpartition(":")[2] for each in addresses] == settings["EXPOSE"].split()
    assert json.loads(settings["ENTRYPOINT"]) + json.loads(settings["CMD"]) == [
        "tokenwire",
        "serve",
    ]

    address = env["TOKENWIRE_LISTEN"] = free_address()
    web = env["TOKENWIRE_HTTP_LISTEN"] = free_address()
    health = json.loads(settings["HEALTHCHECK"].partition("CMD")[2])
    program = shutil.which("tokenwire", path=env["PATH"])
    assert program.startswith(str(tmp_path))
    monkeypatch.setattr("tests.serving.TOKENWIRE", program)
    assert subprocess.run(health, env=env).returncode == 1
    with serving(address=address, env=env), Client(address) as client:
        assert subprocess.run(health, env=env).returncode == 0
        assert b"playground" in ask(web, "/").body
        info = client.get_tokenizer()
        assert (info.vocab_size, info.compiled, info.has_chat_template) == (49152, True, True)
