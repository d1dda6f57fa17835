"""Pasting a whole request body."""

import json

import pytest
from playwright.sync_api import expect

from tests.integration.playground.support import (
    TOKEN,
    box,
    choose,
    click,
    contents,
    counted,
    open_tab,
    paste,
    shown_ids,
)
from tests.server.listeners.http.bodies import PATHS, SCHEMA, VALUES, logged_body, without_spaces
from tests.web import ask

SHORT = '{"messages": [{"role": "user", "content": "Pasted"}]}'


def front_ends_ids(server, upstream, path, body):
    """Send a body to the front end, and return the prompt that its upstream gets."""
    runs = upstream.play("Yes")
    assert ask(server.address, path, body.encode(), authorization=f"Bearer {TOKEN}").status == 200
    return runs[0].prompt_ids


def fill_in(page, selector, body):
    paste(page, selector, body)
    expect(page.locator("#notice")).to_contain_text("The chat was filled in")


@pytest.mark.parametrize("path", PATHS)
@pytest.mark.parametrize("selector", ["#text", ".content", ".fields", "#tools", "#keywords"])
def test_a_body_in_any_box_gives_the_front_ends_prompt(page, server, upstream, path, selector):
    body = logged_body(path, "with-tools")
    choose(page, "no-tools")
    open_tab(page, "Text" if selector == "#text" else "Chat")
    fill_in(page, selector, body)
    assert shown_ids(page) == front_ends_ids(server, upstream, path, body)
    expect(page.get_by_label("Tokenizer", exact=True)).to_have_value("with-tools")
    assert without_spaces(SCHEMA) in without_spaces(page.locator("#tools").input_value())


def test_typed_numbers_and_key_order_reach_the_server_as_they_are(page):
    open_tab(page, "Chat")
    click(page, "Add a message")
    call = '{"tool_calls": [{"function": {"name": "brew", "arguments": ' + VALUES + "}}]}"
    box(page, "li:last-child .fields").fill(call)
    box(page, "#tools").fill('[{"function": {"name": "brew", "parameters": ' + SCHEMA + "}}]")
    with page.expect_request(lambda each: "order" in (each.post_data or "")) as sent:
        box(page, "#keywords").fill(keywords := '{"order": ' + VALUES + "}")
    assert sent.value.post_data_json["keywords"] == keywords
    # The template prints the values as Python does.
    printed = '{"z": 1.0, "2": 1000.0, "1": 9223372036854775808, "a": 0.1}'
    assert counted(page).locator(".tokens").text_content().count(printed) == 2


def test_a_paste_can_be_undone_and_redone_with_later_edits(page):
    page.locator("#text").fill("My text")
    open_tab(page, "Chat")
    page.locator(".content").fill("My message")
    fill_in(page, ".content", SHORT)
    page.locator(".content").fill("Pasted and edited")
    click(page, "Undo")
    assert contents(page) == ["My message"]
    click(page, "Redo")
    assert contents(page) == ["Pasted and edited"]
    expect(page.locator("#text")).to_have_value("My text")


@pytest.mark.parametrize(
    ("tab", "selector", "holder"),
    [("Text", "#text", "#text"), ("Chat", ".content", ".content"), ("Chat", "#tools", "#text")],
)
def test_a_body_can_be_counted_as_text(page, tab, selector, holder):
    open_tab(page, tab)
    box(page, selector).fill("")
    fill_in(page, selector, SHORT)
    page.locator(".content").fill("Edited")
    click(page, "Count it as text")
    expect(page.locator(holder)).to_have_value(SHORT)
    expect(counted(page).locator(".tokens")).to_contain_text(SHORT)
    click(page, "Undo")
    assert contents(page) == ["Edited"]


def test_a_body_that_fits_two_apis_can_be_read_as_the_other(page, server, upstream):
    messages = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hel"}]
    fill_in(page, "#text", body := json.dumps({"messages": messages}))
    assert shown_ids(page) == front_ends_ids(server, upstream, "/v1/chat/completions", body)
    click(page, "Read it as Messages")
    expect(page.get_by_label("At the end")).to_have_value("continue")
    assert shown_ids(page) == front_ends_ids(server, upstream, "/v1/messages", body)


def test_a_body_from_a_windows_file_is_read(page):
    fill_in(page, "#text", '\ufeff{\r\n  "input": "Pasted"\r\n}\r\n')
    assert contents(page) == ["Pasted"]


def test_undo_is_one_tab_away_from_a_paste(page):
    fill_in(page, "#text", SHORT)
    page.keyboard.press("Tab")
    expect(page.get_by_role("button", name="Undo")).to_be_focused()


def test_counting_a_body_as_text_keeps_what_was_typed_in_another_box(page):
    open_tab(page, "Chat")
    fill_in(page, ".content", SHORT)
    open_tab(page, "Text")
    page.locator("#text").fill("Typed later")
    click(page, "Count it as text")
    assert contents(page) == ["Hi" + SHORT]
    expect(page.locator("#text")).to_have_value("Typed later")


@pytest.mark.parametrize("edit", ["a key", "a button", "only the tab"])
def test_an_edit_while_a_paste_waits_is_kept_and_the_page_says_so(page, edit):
    page.route("**/playground/paste", lambda route: route.abort())
    paste(page, "#text", SHORT)
    expect(page.locator("#outage")).to_be_visible()
    if edit == "a key":
        page.keyboard.press("Enter")
    open_tab(page, "Chat")
    if edit == "a button":
        click(page, "Add a message")
    page.unroute("**/playground/paste")
    counted(page)
    expected = {"a key": ["Hi"], "a button": ["Hi", ""], "only the tab": ["Pasted"]}[edit]
    assert contents(page) == expected
    words = "was filled in" if edit == "only the tab" else "was not read"
    expect(page.locator("#notice")).to_contain_text(words)


def test_a_bare_list_of_messages_fills_in_the_chat_too(page):
    fill_in(page, "#text", '[{"role": "critic", "content": "Weak tea"}]')
    expect(page.get_by_label("Role of message 1")).to_have_value("critic")
    assert contents(page) == ["Weak tea"]


@pytest.mark.parametrize(
    ("body", "words"),
    [
        (SHORT[:-9], "not JSON"),
        ('{"input": [{"role": "us', "not JSON"),
        ('{"model": "m", "instructions": "Be br', "not JSON"),
        (f"12:00 INFO body={SHORT}", "no text or quotes around it"),
        (repr(json.loads(SHORT)), "not JSON"),
        (json.dumps(SHORT), "no text or quotes around it"),
        ('{"custom_id": "1", "body": ' + SHORT + "}", "outermost object"),
        ('{"messages": [{}]}', "role must be a string"),
    ],
    ids=range(8),
)
def test_a_body_that_cannot_be_read_stays_in_its_box_and_says_why(page, body, words):
    page.locator("#text").fill("")
    paste(page, "#text", body)
    expect(page.locator("#notice")).to_contain_text(words)
    expect(page.locator("#text")).to_have_value(body)
