"""The playground in headless Chromium. With SCREENSHOTS set to a folder, each test leaves one."""

import json
import os
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

from tests.engine.chat.support import TRL
from tests.hub import REPOSITORIES, tokenizer_file
from tests.integration.playground.support import TOKEN, counted, sign_in
from tests.server.frontend.support import write_config
from tests.server.frontend.upstream import Upstream
from tests.serving import serving
from tokenwire.engine import Tokenizer

QUIET = "--disable-background-networking", "--disable-component-update", "--disable-quic"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A model whose template has tools and reasoning."""
    folder = tmp_path_factory.mktemp("model")
    shutil.copy(tokenizer_file("smollm2"), folder)
    shutil.copy(TRL["qwen3"], folder / "chat_template.jinja")
    (folder / "tokenizer_config.json").write_text(json.dumps({"eos_token": "<|im_end|>"}))
    return folder


@pytest.fixture(scope="module")
def model(folder):
    return Tokenizer.from_pretrained(folder)


@pytest.fixture(scope="module")
def upstream(model):
    with Upstream(model).running() as upstream:
        yield upstream


@pytest.fixture(scope="module")
def server(folder, upstream, tmp_path_factory):
    tables = {
        "with-tools": {"source": str(folder), "upstream": upstream.url, "upstream_api": "vllm"},
        "no-tools": {"source": REPOSITORIES["smollm2"]},
        "<b>gpt2": {"source": str(tokenizer_file("gpt2"))},
    }
    config = write_config(tmp_path_factory.mktemp("playground") / "config", tables)
    with serving("--config", config, env={"TOKENWIRE_TOKEN": TOKEN}, http=True) as server:
        yield server


@pytest.fixture(scope="module")
def browser(upstream):
    """Playwright runs an event loop in this thread, so the upstream must start before it."""
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)


@pytest.fixture
def visit(browser, request):
    """A function that opens a URL. The page must raise no error, and call nothing outside it."""
    context = browser.new_context(
        viewport={"width": 1400, "height": 800}, permissions=["clipboard-read", "clipboard-write"]
    )
    page, faults = context.new_page(), []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda line: "Security Policy" in line.text and faults.append(line.text))

    def visit(url):
        page.on("request", lambda each: each.url.startswith(url) or faults.append(each.url))
        page.goto(url)
        return page

    yield visit
    if folder := os.environ.get("SCREENSHOTS"):
        page.screenshot(path=Path(folder, f"{request.node.originalname}.png"))
    context.close()
    assert not faults


@pytest.fixture
def locked(visit, server):
    return visit(f"http://{server.address}/")


@pytest.fixture
def page(locked):
    sign_in(locked)
    counted(locked)
    return locked
