"""A stream's parts: the order within a step, and the ids that belong to each."""

import pytest

from tests.engine.replies.support import BREW, TOOLS, ids_of, model, prompt_of


def parts_of(text, begun="", **config):
    """Return each part's kind and text, and the text of its ids. All ids come in one step."""
    tokenizer = model("qwen3")
    config |= {
        "tools": TOOLS,
        "prompt_ids": prompt_of(tokenizer) + ids_of(tokenizer, begun),
        "return_parts": True,
    }
    stream, ids = tokenizer.decode_chat_stream(**config), ids_of(tokenizer, text)
    found, start = [], 0
    for part in [*stream.step(ids).parts, *stream.close().parts]:
        own = tokenizer.decode(ids[start : start + part.token_count], skip_special_tokens=False)
        found.append((part.kind, part.index, part.text, own))
        start += part.token_count
    assert start == stream.finish.token_count
    return found


def test_parts_are_in_the_models_order_and_markers_belong_to_what_they_mark():
    sections = ["<think>\nHm 🍵\n</think>", "\n\nOne.\n", BREW, "\nTwo.", BREW, f"\n{BREW}"]
    expected = [
        ("reasoning", 0, "Hm 🍵"),
        ("content", 0, "One."),
        ("tool_call", 0, '{"cups": 2}'),
        ("content", 0, "\n\nTwo."),
        ("tool_call", 1, '{"cups": 2}'),
        ("tool_call", 2, '{"cups": 2}'),
    ]
    for _ in "with moves that are worked out", "with moves that are known":
        found = parts_of("".join(sections))
        assert found == [(*part, own) for part, own in zip(expected, sections, strict=True)]


def test_the_ids_of_a_draft_are_counted_once_it_is_known_what_they_are():
    assert parts_of(f"<think>Hm{BREW}<|im_end|>") == [
        ("reasoning", 0, "Hm", "<think>Hm"),
        ("tool_call", 0, '{"cups": 2}', f"{BREW}<|im_end|>"),
    ]
    assert parts_of(f"<think>{BREW}?") == [("reasoning", 0, f"{BREW}?", f"<think>{BREW}?")]


def test_a_reply_that_its_prompt_began_starts_in_a_part_of_its_own():
    assert parts_of("🍵", "<think>") == [("reasoning", 0, "🍵", "🍵")]
    assert parts_of("</tools>", BREW) == [("content", 0, "", "</tools>")]


@pytest.mark.parametrize("config", [{"stop_strings": ["b"]}, {"stop_ids": [65]}])
def test_the_id_that_stops_a_reply_belongs_to_its_last_part(config):
    assert ids_of(model("qwen3"), "b") == [65]
    assert parts_of("abc", **config) == [("content", 0, "a", "ab")]


def test_there_are_no_parts_unless_they_are_asked_for():
    tokenizer = model("qwen3")
    assert tokenizer.decode_chat_stream().step(ids_of(tokenizer, "aaa")).parts == ()
