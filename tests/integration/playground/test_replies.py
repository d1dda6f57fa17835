"""Reading a model's raw reply."""

import pytest
from playwright.sync_api import expect

from tests.integration.playground.support import (
    TOOLS,
    box,
    click,
    counted,
    open_tab,
    shown_ids,
)
from tests.server.listeners.http.bodies import VALUES

CALL = '<tool_call>\n{"name": "brew", "arguments": ' + VALUES + "}\n</tool_call>"


@pytest.fixture
def reply(page):
    open_tab(page, "Reply")
    return page.locator("#reply")


def test_a_reply_is_shown_as_reasoning_content_calls_and_invalid_calls(page, reply):
    box(page, "#tools").fill(TOOLS)
    broken = '<tool_call>\n{"name": "brew", "arguments": {"leaf": "Ool'
    reply.fill(f"<think>\nThey want tea.\n</think>\n\nComing up.\n{CALL}\n{broken}")
    expect(page.locator(".reasoning")).to_have_text("They want tea.")
    expect(page.locator(".answer")).to_have_text("Coming up.")
    expect(page.get_by_role("heading", name="Tool call 1: brew")).to_be_visible()
    expect(page.locator(".call")).to_have_text(VALUES)
    expect(page.locator(".invalid-call")).to_have_text(broken)


def test_special_tokens_are_recognised_and_none_is_added(page, reply, model):
    reply.fill("Hello<|im_end|>")
    assert shown_ids(page) == [model.token_to_id("Hello"), model.token_to_id("<|im_end|>")]
    expect(page.locator(".answer")).to_have_text("Hello")


def test_without_tools_it_says_why_no_call_is_read(page, reply):
    reply.fill(CALL)
    expect(counted(page).locator(".advice")).to_contain_text("The chat has no tools")
    expect(page.locator(".call")).to_have_count(0)
    click(page, "Add tools")
    page.keyboard.insert_text(TOOLS)
    expect(page.locator(".call")).to_have_text(VALUES)


def test_the_reply_goes_on_from_the_chats_prompt(page, reply):
    box(page, "#tools").fill(TOOLS)
    click(page, "Add a message")
    page.keyboard.insert_text('<tool_call>\n{"name": "brew", "arguments":')
    page.get_by_label("At the end").select_option("continue")
    reply.fill(' {"cups": 2}}\n</tool_call>')
    expect(page.locator(".call")).to_have_text('{"cups": 2}')
