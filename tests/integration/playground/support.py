"""Using the playground as a person would."""

import json
import re

from playwright.sync_api import expect

TOKEN = "s3"
MARKUP = '<img src=x onerror="document.title=1"></textarea><b>'
TOOLS = '[{"type": "function", "function": {"name": "brew", "parameters": {}}}]'
# A busy machine can be slow, and noticing a hung server takes some seconds by design.
expect.set_options(timeout=30_000)


def sign_in(page, token=TOKEN):
    page.get_by_label("needs its token").fill(token)
    page.keyboard.press("Enter")


def open_tab(page, name):
    page.get_by_role("radio", name=name).check()


def click(page, name):
    page.get_by_role("button", name=name, exact=True).first.click()


def choose(page, name, label="Tokenizer"):
    page.get_by_label(label, exact=True).select_option(name)


def box(page, selector):
    """Return the first box that matches, after opening its section if it is in a closed one."""
    found = page.locator(selector).first
    if not found.is_visible():
        found.locator("xpath=../summary").click()
    return found


def paste(page, selector, text):
    """Paste from the clipboard, after whatever the box already holds."""
    page.evaluate("text => navigator.clipboard.writeText(text)", text)
    box(page, selector).press("Control+End")
    page.keyboard.press("Control+V")


def counted(page):
    """Wait until the first result has a count for what the boxes hold, and return that result."""
    result = page.locator(".result").first
    expect(result.locator(".count")).to_have_text(re.compile(r"\d tokens?$"))
    return result


def shown_ids(page):
    return json.loads(counted(page).locator(".ids").text_content())


def contents(page):
    return [each.input_value() for each in page.locator(".content").all()]
