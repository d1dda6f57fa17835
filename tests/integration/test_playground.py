"""The playground in headless Chromium. With SCREENSHOTS set to a folder, each test leaves one."""

import os
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.engine.chat.support import TRL
from tests.hub import REPOSITORIES, tokenizer_file
from tests.serving import serving

MARKUP = '<img src=x onerror="document.title=1"></textarea><b>'
QUIET = "--disable-background-networking", "--disable-component-update", "--disable-quic"


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    folder = tmp_path_factory.mktemp("playground")
    shutil.copy(tokenizer_file("smollm2"), folder)
    shutil.copy(TRL["qwen2_5"], folder / "chat_template.jinja")
    sources = (
        f"with-tools={folder}",
        REPOSITORIES["smollm2"],
        f"{MARKUP[-3:]}gpt2={tokenizer_file('gpt2')}",
    )
    flags = [flag for source in sources for flag in ("--tokenizer", source)]
    with serving(*flags, env={"TOKENWIRE_TOKEN": "s3"}, http=True) as server:
        yield f"http://{server.address}/"


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)


@pytest.fixture
def locked(browser, url, request):
    page = browser.new_page(viewport={"width": 1400, "height": 800})
    asked, faults = [], []
    page.on("request", lambda each: asked.append(each.url))
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda line: "Security Policy" in line.text and faults.append(line.text))
    page.goto(url)
    yield page
    if folder := os.environ.get("SCREENSHOTS"):
        page.screenshot(path=Path(folder, f"{request.node.name}.png"), full_page=True)
    page.close()
    assert not faults
    assert all(each.startswith(url) for each in asked)


@pytest.fixture
def page(locked):
    locked.get_by_label("needs its token").fill("s3")
    locked.keyboard.press("Enter")
    expect(locked.locator(".count").first).to_contain_text("tokens")
    return locked


def test_it_asks_until_it_has_the_right_token(locked):
    expect(locked.get_by_label("needs its token")).to_be_focused()
    locked.keyboard.type("wrong\n")
    expect(locked.locator("#problem")).to_contain_text("not this server's token")
    expect(locked.locator("main")).to_be_hidden()


def test_tokens_follow_typing_and_a_split_character_stays_whole(page):
    page.get_by_label("Tokenizer", exact=True).select_option("<b>gpt2")
    page.get_by_label("Ids beside tokens").check()
    page.locator("#text").fill("Tea is 🍵")
    expect(page.locator(".token:visible")).to_have_text(["Tea", " is", " 🍵"])
    expect(page.locator(".count").first).to_have_text("5 tokens")
    expect(page.locator(".token").last).to_have_attribute("data-ids", "12520 235 113")
    expect(page.locator(".ids").first).to_have_text("[49770, 318, 12520, 235, 113]")


def test_two_chats_are_compared_with_spans_and_omissions(page):
    page.get_by_role("radio", name="Chat").check()
    page.get_by_label("Compare two").check()
    first, second = page.locator(".result").all()
    expect(first.locator(".span")).to_have_count(4)
    expect(first.locator('.span[data-label="1 user"]')).to_have_text("A pot of Assam, please 🍵")
    expect(first.locator(".tokens")).to_contain_text(
        '{"name": "brew", "arguments": {"leaf": "Assam"}}'
    )
    expect(first.locator(".omitted")).to_be_hidden()
    expect(second.locator(".omitted")).to_contain_text("tools, messages[2]")


def test_a_users_text_stays_text_in_tokens_and_in_errors(page):
    page.locator("#text").fill(MARKUP)
    expect(page.locator(".tokens").first).to_have_text(MARKUP)
    page.get_by_role("radio", name="Chat").check()
    page.get_by_text("Other fields").first.click()
    page.locator(".fields").first.fill(MARKUP)
    expect(page.locator(".result .problem").first).to_contain_text("messages[0] are not JSON")
    expect(page.locator("main img, main b")).to_have_count(0)


def test_a_chat_is_edited_by_keyboard_at_a_phones_width(page):
    page.set_viewport_size({"width": 360, "height": 700})
    page.emulate_media(color_scheme="dark")
    expect(page.get_by_role("radio", name="Text")).to_be_focused()
    page.keyboard.press("ArrowRight")
    expect(page.locator("#chat")).to_be_visible()
    for key in "Tab", "Tab", "Enter", "Enter":  # remove the first message, and add one
        page.keyboard.press(key)
    page.keyboard.type("And_a_biscuit" * 6)
    expect(page.locator('.span[data-label="3 user"]')).to_have_text("And_a_biscuit" * 6)
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
