"""What models write and their templates do not show. Each fact goes by a template's own text."""

import re
from dataclasses import replace

from tokenwire.engine._replies.format import (
    Calls,
    Envelope,
    Format,
    Object,
    Pairs,
    Quote,
    Reasoning,
)
from tokenwire.engine._replies.markers import ANYTHING, TAG, WORD, has_text

# A template that strips reasoning names at least the marker that ends it.
_REASONING = (
    ("<think>", "</think>"),
    ("<seed:think>", "</seed:think>"),
    ("[THINK]", "[/THINK]"),
    ("◁think▷", "◁/think▷"),
    ("<|channel>thought\n", "<channel|>"),
    ("<|inner_prefix|>", "<|inner_suffix|>"),
    ("<|START_THINKING|>", "<|END_THINKING|>"),
)
# Some templates only ask for calls, or fail when they try to write one. If such a template's text
# has all of a key, its model writes calls that way.
_ASKED_FOR = {
    ("<tool_call>", "arguments"): Calls("<tool_call>", "\n", Envelope(), end="\n</tool_call>"),
    ("<|tool_call|>", "JSON list"): Calls("<|tool_call|>", "[", Envelope(), next=", ", last="]"),
    ("functools[",): Calls("functools[", "", Envelope(), next=", ", last="]"),
    ("List of tools: ",): Calls(
        "<|tool_call_start|>",
        "[",
        Pairs(quote=Quote('"', is_escaped=False)),
        after_name="(",
        next=", ",
        last="]<|tool_call_end|>",
    ),
    ("<|tool_calls_section_begin|>", "<|tool_call_argument_begin|>"): Calls(
        "<|tool_calls_section_begin|>",
        "<|tool_call_begin|>functions.",
        Object(),
        after_name="<|tool_call_argument_begin|>",
        end="<|tool_call_end|>",
        next="<|tool_call_begin|>functions.",
        last="<|tool_calls_section_end|>",
        id_prefix="functions.",
    ),
}
_TAG_AND_WORD = re.compile(rf"({TAG.pattern})\w+\s*")
_PYTHON_TAG = "<|python_tag|>"
_CHANNEL, _MESSAGE = "<|channel|>", "<|message|>"


def reasoning_in(source: str) -> Reasoning | None:
    """Return the markers of reasoning, if the template's text has a well-known one."""
    named = (pair for pair in _REASONING if any(each.strip() in source for each in pair))
    return next((Reasoning((start,), (end,)) for start, end in named), None)


def completed(format: Format, source: str, added: frozenset[str]) -> Format:
    """Return the format with all else that its model writes. `added` has its added tokens."""
    calls = format.calls
    if not calls or not has_text(calls[0].start):
        asked = [form for key, form in _ASKED_FOR.items() if all(word in source for word in key)]
        if calls and (_PYTHON_TAG in added or _PYTHON_TAG in source):
            calls += (replace(calls[0], start=_PYTHON_TAG),)
        calls = (*asked[:1], *calls)
    # A model may write the tag of `<|channel>thought` without the word.
    starts, ends = format.reasoning
    tags = (found[1] for each in starts if (found := _TAG_AND_WORD.fullmatch(each)))
    format = replace(format, calls=calls, reasoning=Reasoning((*starts, *tags), ends))
    is_harmony = all(f"{_CHANNEL}{each}" in source for each in ("analysis", "commentary"))
    return _with_harmonys_headers(format) if calls and is_harmony else format


def _with_harmonys_headers(format: Format) -> Format:
    """A header has a channel, a recipient and a constraint in any order. Templates write one order.

    So `<|channel|>commentary to=functions.brew <|constrain|>json<|message|>` opens a call too.
    """
    rest = ANYTHING + _MESSAGE
    calls = replace(format.calls[0], after_name=rest)
    # A message to the user is content, with any channel or none.
    channel = _CHANNEL + WORD
    to_user = f"{channel} to=user{_MESSAGE}", f"to=user{channel}{rest}", f"to=user{_MESSAGE}"
    starts = _CHANNEL + rest, f"<|constrain|>{rest}", _MESSAGE, *to_user
    return replace(
        format,
        reasoning=format.reasoning._replace(
            starts=(*format.reasoning.starts, f"{_CHANNEL}analysis{rest}")
        ),
        content_starts=(*format.content_starts, *starts),
        fillers=(*format.fillers, "to=assistant", f"{channel} to=assistant"),
        calls=(*format.calls, calls, replace(calls, start=f"{_CHANNEL}{ANYTHING} to=")),
    )
