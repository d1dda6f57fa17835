"""The manual's Python examples run as written, and print what the page says they print.

A page's ```python blocks run in order, as one program in an empty folder. A ```text block directly
after one is its exact output. Its ```console blocks run in one shell, and show what each command
prints. The integration tests run those that need more: see `ELSEWHERE`.
"""

import os
import re
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest

from tests.serving import TOKENWIRE, free_address, serving
from tests.sweeps import sweeping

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
    ("README.md", EXAMPLE): "test_readme.py",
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
def addressed():
    """Put the addresses of a real gpt2 server in place of those of `make run`."""
    web = free_address()
    with serving("--http-listen", web, http=False) as server:
        yield replacing({"127.0.0.1:50051": server.address, "127.0.0.1:8000": web})


@pytest.mark.parametrize("page", sweeping(pages_with(SESSION), lambda name: name == "docs/cli.md"))
def test_sessions_print_what_the_page_shows(page, addressed, tmp_path):
    sessions = "".join(SESSION.findall(PAGES[page]))
    # A response over HTTP has no line end.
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


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_to_files(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", PAGES[page], flags=re.S)
    targets = re.findall(r"\]\((?!\w+:|#)([^)#]+)", prose)
    assert [target for target in targets if not ((ROOT / page).parent / target).exists()] == []
