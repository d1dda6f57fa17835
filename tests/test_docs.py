"""The manual's Python examples run as written, and print what the page says they print.

A page's ```python blocks run in order, as one program in an empty folder. A ```text block directly
after one is its exact output. Its ```console blocks run in one shell, and show what each command
prints. `ELSEWHERE` names the tests for all other blocks, except the ```diagram ones.
"""

import inspect
import os
import re
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest

from tests.serving import TOKENWIRE, free_address, serving
from tests.sweeps import sweeping
from tokenwire import client, engine
from tokenwire.engine import decoders, models, normalizers, pre_tokenizers, processors, trainers

ROOT = Path(__file__).parent.parent
EXAMPLE = re.compile(r"^```python\n(.*?)^```\n(?:\s*^```text\n(.*?)^```$)?", re.M | re.S)
PAGES = {
    str(path.relative_to(ROOT)): path.read_text("utf-8")
    for path in [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
}
STAGES = normalizers, pre_tokenizers, models, processors, decoders, trainers
END_OF_BLOCK = "\x1e"
SESSION = re.compile(r"^```console\n(.*?)^```", re.M | re.S)
COMMAND = re.compile(r"^[$>] (.*\n)", re.M)
# The files in tests/ that cover a page's blocks of one kind.
ELSEWHERE = {
    ("README.md", "python"): ["integration/test_readme.py"],
    ("README.md", "sh"): ["integration/test_readme.py"],
    ("docs/chat.md", "console"): ["integration/test_generate.py"],
    ("docs/datasets.md", "sh"): ["integration/test_ray.py"],
    ("docs/deployment.md", "sh"): ["test_operator_docs.py", "integration/test_ghz.py"],
    ("docs/frontend.md", "sh"): ["server/frontend/test_manual.py"],
    ("docs/frontend.md", "toml"): ["server/frontend/test_manual.py"],
    ("docs/monitoring.md", "log"): ["test_operator_docs.py"],
    ("docs/monitoring.md", "prometheus"): ["test_operator_docs.py"],
    ("docs/operations.md", "sh"): ["test_operator_docs.py"],
    ("docs/operations.md", "toml"): ["test_operator_docs.py"],
    ("docs/patterns.md", "sh"): ["test_operator_docs.py"],
    ("docs/performance.md", "sh"): ["test_benchmarks.py"],
    ("docs/protocol.md", "sh"): ["integration/test_grpcurl.py"],
    ("docs/rollouts.md", "python"): ["integration/test_rollouts_llama_cpp.py"],
    ("docs/rollouts.md", "sh"): ["integration/test_rollouts_llama_cpp.py"],
}


def pages_with(kind):
    """Return the pages whose blocks of this kind are run here."""
    pages = (page for page in PAGES if f"```{kind}\n" in PAGES[page])
    return [page for page in pages if (page, kind) not in ELSEWHERE]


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


@pytest.mark.parametrize(
    "page", sweeping(pages_with("console"), lambda name: name == "docs/cli.md")
)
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


@pytest.mark.parametrize("page", pages_with("python"))
def test_examples_print_what_the_page_says(page, addressed, tmp_path):
    assert_examples_print_what_it_says(page, addressed, tmp_path)


def test_the_example_config_serves_a_template_with_tools():
    with (
        serving("--config", ROOT / "examples/tools.toml") as server,
        client.Client(server.address) as asking,
    ):
        features = asking.get_tokenizer().chat_features
    assert features.tools and features.tool_calls


def test_every_other_block_has_a_test_elsewhere():
    for page, text in PAGES.items():
        rest = SESSION.sub("", EXAMPLE.sub("", text))
        kinds = set(re.findall(r"(?s)```(\w*)\n.*?```", rest)) - {"diagram"}
        assert {(page, kind) for kind in kinds} <= ELSEWHERE.keys()
    assert all((ROOT / "tests" / file).exists() for files in ELSEWHERE.values() for file in files)


def anchors_in(path):
    """Return the anchors that GitHub gives a page's headings."""
    headings = re.findall(r"(?m)^#+ (.*)", re.sub(r"(?s)```.*?```", "", path.read_text("utf-8")))
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_to_files_and_headings(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", PAGES[page], flags=re.S)
    for file, anchor in re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)", prose):
        path = (ROOT / page).parent / file if file else ROOT / page
        assert path.exists()
        assert not anchor or anchor in anchors_in(path), f"{file}#{anchor}"


def test_the_architecture_page_names_only_files_that_exist():
    folders = [ROOT / name for name in ("engine", "server", "client", "cli", "tests")]
    paths = [path for folder in folders for path in folder.rglob("*")]
    names = re.findall(r"`([\w/*]+\.(?:py|c|sql))`", PAGES["docs/architecture.md"])
    assert [name for name in names if not any(path.match(name) for path in paths)] == []


@pytest.mark.parametrize("module", [engine, client, *STAGES], ids=lambda module: module.__name__)
def test_every_public_class_method_and_property_has_a_docstring(module):
    public = [getattr(module, name) for name in module.__all__]
    classes = [value for value in public if inspect.isclass(value)]
    members = [
        member
        for each in classes
        for name, member in vars(each).items()
        if name[0] != "_" and (inspect.isroutine(member) or isinstance(member, property))
    ]
    everything = [*classes, *filter(inspect.isfunction, public), *members]
    assert [each for each in everything if not inspect.getdoc(each)] == []
