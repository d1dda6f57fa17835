"""How tokens are drawn."""

import pytest
from playwright.sync_api import expect

from tests.integration.playground.support import choose, click, counted, open_tab, shown_ids


def tokens_of(page, text):
    choose(page, "<b>gpt2")
    page.locator("#text").fill(text)
    return counted(page).locator(".token")


def labels(marks):
    return [mark.get_attribute("data-label") for mark in marks.all()]


def lefts(tokens):
    return [token.bounding_box()["x"] for token in tokens.all()]


def test_each_token_of_a_shared_character_is_drawn(page):
    tokens = tokens_of(page, "Tea is 🍵")
    assert shown_ids(page) == [49770, 318, 12520, 235, 113]
    expect(tokens).to_have_text(["Tea", " is", " 🍵", "", ""])
    assert labels(tokens.locator(".bytes:visible")) == ["F0 9F", "8D", "B5"]
    expect(page.locator(".legend").first).to_be_visible()
    page.get_by_label("Ids beside tokens").check()
    counted(page)
    assert labels(tokens.locator(".id:visible")) == ["49770", "318", "12520", "235", "113"]


def test_invisible_characters_have_labels_and_every_token_has_a_width(page):
    tokens = tokens_of(page, "a\tb\u200bc\u00a0d\u202e\x07 e\u0301  \n\nf")
    shown = labels(tokens.locator(".tab, .invisible, .break"))
    assert shown == ["→", "ZWSP", "NBSP", "U+202E", "U+0007", "↵", "↵"]
    assert tokens.count() == len(shown_ids(page))
    assert all(token.bounding_box()["width"] >= 6 for token in tokens.all())


@pytest.mark.parametrize("with_ids", [False, True])
@pytest.mark.parametrize("text", ["שלום עולם 12 tea!", "مرحبا 12 tea!"])
def test_a_right_to_left_line_starts_on_the_right(page, text, with_ids):
    page.get_by_label("Ids beside tokens").set_checked(with_ids)
    places = lefts(tokens_of(page, text.replace(" 12 tea", "")))
    assert places == sorted(places, reverse=True)
    first, *_, word, end = lefts(tokens_of(page, text))
    assert end < word < first


@pytest.mark.parametrize("with_ids", [False, True])
def test_a_right_to_left_word_is_in_order_within_an_english_line(page, with_ids):
    page.get_by_label("Ids beside tokens").set_checked(with_ids)
    first, *word, last = lefts(tokens_of(page, "Say(שלום)"))[1:]
    assert word == sorted(word, reverse=True)
    assert first < min(word) < max(word) < last


def test_ids_do_not_reverse_a_number_in_a_right_to_left_line(page):
    page.get_by_label("Ids beside tokens").check()
    page.locator("#text").fill("שלום 123")
    *_, one, two, three = lefts(counted(page).locator(".token"))
    assert one < two < three


def test_a_right_to_left_message_keeps_its_direction_between_markers(page):
    open_tab(page, "Chat")
    page.locator(".content").fill("שלום!")
    places = lefts(counted(page).locator(".span .token"))
    assert places == sorted(places, reverse=True)


@pytest.mark.parametrize("tab", ["Text", "Chat", "Reply"])
def test_on_a_phone_the_count_is_on_the_first_screen(page, tab):
    page.set_viewport_size({"width": 360, "height": 640})
    page.emulate_media(color_scheme="dark")
    open_tab(page, "Reply")
    click(page, "Load an example")
    for each in page.locator("#reply, .content").all():
        each.fill("And_a_biscuit" * 20)
    open_tab(page, tab)
    count = counted(page).locator(".count")
    for top in 0, 400:
        page.evaluate("top => scrollTo(0, top)", top)
        expect(page.locator("#total")).to_be_in_viewport(ratio=1)
    expect(page.locator("#total")).to_have_text(count.text_content())
    page.locator("#total").click()
    expect(count).to_be_in_viewport()
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
