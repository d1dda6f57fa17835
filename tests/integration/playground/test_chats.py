"""Editing a chat, and being told what is wrong with it."""

import pytest
from playwright.sync_api import expect

from tests.integration.playground.support import (
    MARKUP,
    TOKEN,
    TOOLS,
    box,
    choose,
    click,
    contents,
    counted,
    open_tab,
    paste,
    shown_ids,
    sign_in,
)


@pytest.fixture
def chat(page):
    open_tab(page, "Chat")
    return page


@pytest.fixture
def example(chat):
    click(chat, "Load an example")
    return chat


def test_hi_in_a_fresh_chat_counts_nothing_else(chat, model):
    chat.locator(".content").fill("Hi")
    assert shown_ids(chat) == model.encode_chat([{"role": "user", "content": "Hi"}]).tolist()
    expect(chat.locator(".holds:visible")).to_have_count(0)


def test_a_closed_section_says_what_it_holds(example):
    box(example, "#keywords").fill('{"enable_thinking": false}')
    example.get_by_text("Template keywords").click()
    expect(example.locator("#input details[open]")).to_have_count(0)
    held = ["tool_calls", "tool_call_id", "1 tool", "enable_thinking"]
    expect(example.locator(".holds:visible")).to_have_text(held)
    expect(counted(example).locator(".facts")).to_have_text("4 messages, 1 tool")


def test_each_tokenizer_is_marked_with_what_it_takes(page):
    labels = ["with-tools (chat, tools)", "no-tools (chat)", "<b>gpt2 (text only)"]
    expect(page.get_by_label("Tokenizer", exact=True).locator("option")).to_have_text(labels)


def test_a_model_with_no_template_offers_one_that_has(chat):
    choose(chat, "<b>gpt2")
    expect(chat.locator(".advice").first).to_contain_text("<b>gpt2 has no chat template")
    expect(chat.locator(".count").first).to_have_text("No count")
    click(chat, "Use with-tools")
    expect(counted(chat).locator(".span")).to_have_text("Hi")


def test_spans_and_omissions_have_the_visible_numbers(example):
    example.get_by_label("Compare two").check()
    first, second = example.locator(".result").all()
    expect(example.locator(".number")).to_have_text(["1", "2", "3", "4"])
    expect(first.locator('.span[data-label="2 user"]')).to_have_text("A pot of Assam, please.")
    expect(second.locator(".advice")).to_have_text(
        "The template of no-tools leaves these out, so they are not counted: tools, message 3."
        "Use with-tools"
    )
    expect(first.locator(".advice")).to_be_empty()
    click(example, "Remove message 1")
    expect(example.locator(".number")).to_have_text(["1", "2", "3"])
    expect(second.locator(".advice")).to_contain_text("tools, message 2.")


@pytest.mark.parametrize(
    ("selector", "text", "words"),
    [
        ("#tools", '[{"a": 1},\n {"b": tea}]', "line 2, column 8"),
        ("#tools", '{"name": "brew"}', "must be a list of objects"),
        ("#keywords", "{enable_thinking: false}", "line 1, column 2"),
        ("#keywords", "[1]", "must be an object"),
        (".fields", '{"name": "ann",}', "line 1, column 1"),
        (".fields", '"ann"', "must be an object"),
        (".fields", '{"tool_calls": 3}', "tool_calls must be a list"),
    ],
)
def test_a_json_mistake_is_marked_at_its_box(chat, selector, text, words):
    wrong = box(chat, selector)
    wrong.fill(text)
    expect(wrong).to_have_attribute("aria-invalid", "true")
    beside = chat.locator(f"#{wrong.get_attribute('aria-describedby')}")
    expect(beside).to_contain_text(words)
    expect(beside).to_be_in_viewport()
    expect(chat.locator("[aria-invalid]")).to_have_count(1)
    expect(chat.locator(".count").first).to_have_text("No count")
    wrong.fill("")
    counted(chat)
    expect(chat.locator("[aria-invalid], #input .problem:visible")).to_have_count(0)


def test_a_mistake_opens_its_section_and_the_result_leads_to_it(example):
    box(example, "li:last-child .fields").fill("{")
    example.reload()
    sign_in(example)
    wrong = example.get_by_label("Other fields of message 4")
    expect(wrong).to_be_visible()
    expect(example.locator(".advice").first).to_contain_text("other fields of message 4")
    click(example, "Show it")
    expect(wrong).to_be_focused()


@pytest.mark.parametrize("way", ["reload", "back"])
def test_a_reload_and_back_keep_what_was_typed_but_not_the_token(page, server, way):
    page.locator("#text").fill("My text")
    open_tab(page, "Reply")
    page.locator("#reply").fill("My reply")
    open_tab(page, "Chat")
    choose(page, "no-tools")
    click(page, "Add a message")
    page.keyboard.type("My message")
    box(page, "#tools").fill(TOOLS)
    ids = shown_ids(page)
    if way == "reload":
        page.reload()
    else:
        page.goto(f"http://{server.address}/playground/style.css")
        page.go_back()
    sign_in(page)
    assert (shown_ids(page), contents(page)) == (ids, ["Hi", "My message"])
    for selector, text in ("#text", "My text"), ("#reply", "My reply"), ("#tools", TOOLS):
        expect(page.locator(selector)).to_have_value(text)
    assert TOKEN not in page.evaluate("JSON.stringify(sessionStorage) + location.hash")
    assert page.context.storage_state() == {"cookies": [], "origins": []}


def test_it_says_so_if_the_browser_has_no_room_for_the_draft(page):
    page.evaluate("sessionStorage.setItem('other', 'x'.repeat(5_200_000))")
    page.locator("#text").fill("tea " * 20_000)
    warning = page.get_by_text("a reload would lose it")
    expect(warning).to_be_visible()
    expect(counted(page).locator(".advice")).to_contain_text("first 10,000 tokens are drawn")
    paste(page, "#text", '{"input": "Tea"}')
    expect(page.locator("#notice")).to_contain_text("The chat was filled in")
    expect(warning).to_be_visible()
    open_tab(page, "Text")
    page.locator("#text").fill("tea")
    expect(warning).to_be_hidden()


def test_typing_in_one_message_leaves_the_others_untouched(example):
    """Any change to them would lay out a long chat again after each key."""
    example.evaluate("""() => {
        window.changes = 0;
        new MutationObserver(() => window.changes++)
            .observe(document.querySelector("#messages li"), {childList: true, subtree: true});
    }""")
    box(example, "li:last-child .fields").fill('{"name": "brew"}')
    expect(example.locator("li:last-child .holds")).to_have_text("name")
    assert example.evaluate("window.changes") == 0


def test_a_double_click_removes_one_message_and_removals_can_be_undone(example):
    before, ids = contents(example), shown_ids(example)
    example.get_by_label("Remove message 1").dblclick()
    assert contents(example) == before[1:]
    click(example, "Remove message 2")
    click(example, "Undo")
    assert contents(example) == before[1:]
    click(example, "Undo")
    assert (contents(example), shown_ids(example)) == (before, ids)


def test_a_users_text_stays_text_everywhere(page):
    page.locator("#text").fill(MARKUP)
    expect(counted(page).locator(".tokens")).to_have_text(MARKUP)
    paste(page, "#text", '{"model": "<img src=x>", "input": "<b>"}')
    expect(page.locator("#notice")).to_contain_text("<img src=x>")
    open_tab(page, "Reply")
    page.locator("#reply").fill(MARKUP)
    expect(page.locator(".answer")).to_have_text(MARKUP)
    box(page, ".fields").fill(MARKUP)
    expect(page.locator("li .problem")).to_contain_text("at <img src=x")
    expect(page.locator("img, b")).to_have_count(0)


def test_a_chat_is_edited_by_keyboard(page):
    expect(page.get_by_role("radio", name="Text")).to_be_focused()
    for key in "ArrowRight", "Tab", "Tab", "Enter", "Enter":  # Remove the message, and add one.
        page.keyboard.press(key)
    page.keyboard.type("A biscuit")
    expect(page.locator('.span[data-label="1 user"]')).to_have_text("A biscuit")
