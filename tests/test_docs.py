"""The manual's Python examples run as written, and print what the page says they print.

A page's ```python blocks run in order, as one program in an empty folder. A ```text block directly
after one is its exact output. Its ```console blocks run in one shell, and show what each command
prints. The integration tests run those that need more: see `ELSEWHERE`.
"""

import os
import re
import shlex
import subprocess
import sys
from collections import defaultdict
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import pytest

from tests.serving import TOKENWIRE, free_address, metric, serving
from tests.sweeps import sweeping
from tokenwire.client import Client
from tokenwire.engine import Tokenizer

ROOT = Path(__file__).parent.parent
EXAMPLE = re.compile(r"^```python\n(.*?)^```\n(?:\s*^```text\n(.*?)^```$)?", re.M | re.S)
PAGES = {
    str(path.relative_to(ROOT)): path.read_text("utf-8")
    for path in [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
}
END_OF_BLOCK = "\x1e"
SESSION = re.compile(r"^```console\n(.*?)^```", re.M | re.S)
COMMAND = re.compile(r"^[$>] (.*\n)", re.M)
# The integration test that runs a page's blocks of one kind.
ELSEWHERE = {
    ("docs/chat.md", SESSION): "test_generate.py",
    ("docs/rollouts.md", EXAMPLE): "test_rollouts_llama_cpp.py",
}


def pages_with(kind):
    return [page for page in PAGES if kind.search(PAGES[page]) and (page, kind) not in ELSEWHERE]


def replacing(addresses):
    """Return a function that puts these addresses in place of a page's own."""
    return partial(re.sub, "|".join(addresses), lambda found: addresses[found[0]])


def assert_examples_print_what_it_says(page, addressed, folder):
    blocks, outputs = zip(*EXAMPLE.findall(PAGES[page]), strict=True)
    program = addressed(f"print(end={END_OF_BLOCK!r})\n".join(blocks))
    done = subprocess.run(
        [sys.executable, "-c", program],
        cwd=folder,
        env={**os.environ, "PYTHONUTF8": "1"},
        capture_output=True,
        encoding="utf-8",
        timeout=300,
    )
    assert done.returncode == 0, done.stderr
    printed = done.stdout.split(END_OF_BLOCK)
    assert [text.rstrip("\n") for text in printed] == [text.rstrip("\n") for text in outputs]


@pytest.fixture(scope="module")
def servers():
    """By whether it is the README's, what stands in for the addresses of `make run`."""
    with ExitStack() as stack:
        found = {}
        for is_readme, flags in (True, ["--config", ROOT / "examples/tools.toml"]), (False, []):
            web = free_address()
            server = stack.enter_context(serving(*flags, "--http-listen", web, http=False))
            found[is_readme] = {"127.0.0.1:50051": server.address, "127.0.0.1:8000": web}
        yield found


@pytest.fixture
def addressed(servers, page):
    return replacing(servers[page == "README.md"])


@pytest.mark.parametrize("page", sweeping(pages_with(SESSION), lambda name: name == "docs/cli.md"))
def test_sessions_print_what_the_page_shows(page, addressed, tmp_path):
    sessions = "".join(SESSION.findall(PAGES[page]))
    # A reply over HTTP has no line end.
    script = 'curl() { command curl --noproxy "*" "$@" && echo; }\n' + "".join(
        COMMAND.findall(sessions)
    )
    path = os.pathsep.join([str(Path(TOKENWIRE).parent), os.environ["PATH"]])
    shown = subprocess.check_output(
        ["sh", "-ec", addressed(script)], cwd=tmp_path, env=os.environ | {"PATH": path}, text=True
    )
    assert shown == COMMAND.sub("", sessions)


@pytest.mark.parametrize("page", pages_with(EXAMPLE))
def test_examples_print_what_the_page_says(page, addressed, tmp_path):
    assert_examples_print_what_it_says(page, addressed, tmp_path)


@pytest.mark.sweep
def test_the_operators_command_and_config_file_serve_what_they_name(tmp_path, monkeypatch):
    blocks = defaultdict(str)
    for kind, text in re.findall(r"(?ms)^```(sh|toml)\n(.*?)^```", PAGES["docs/operations.md"]):
        blocks[kind] += text
    address, metrics = free_address(), free_address()
    for name in "minilm", "tuned", "qwen":
        Tokenizer.from_pretrained("openai-community/gpt2").save_pretrained(
            tmp_path / "models" / name
        )
    (tmp_path / "tuned.jinja").write_text("{{ messages[0].content }}!")
    (tmp_path / "tokenwire.toml").write_text(blocks["toml"])
    monkeypatch.chdir(tmp_path)

    command = blocks["sh"].replace("0.0.0.0:50051", address).replace("0.0.0.0:9090", metrics)
    with serving(*shlex.split(command.replace("\\\n", ""))[2:], address=address, http=False):
        for name in "chat", "embed":
            assert metric(metrics, "tokenizer_info", tokenizer=name) == 1
    with (
        serving("--config", "tokenwire.toml") as server,
        Client(server.address, tokenizer="tuned-1.5") as client,
        Client(server.address, tokenizer="sql-adapter") as by_alias,
    ):
        assert client.encode_chat([{"role": "user", "content": "Hello"}]).ids == [15496, 0]
        assert by_alias.encode("Hello").ids == [15496]


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_to_files(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", PAGES[page], flags=re.S)
    targets = re.findall(r"\]\((?!\w+:|#)([^)#]+)", prose)
    assert [target for target in targets if not ((ROOT / page).parent / target).exists()] == []
