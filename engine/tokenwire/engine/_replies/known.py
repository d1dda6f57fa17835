"""Well-known markers that models write, but that their templates' samples do not show.

For example, a template that only strips `</think>` from old replies never writes any reasoning.
Each entry here is chosen by the template's source text, and never by a model's name.
"""

import re
from dataclasses import replace

from tokenwire.engine._replies.format import (
    ArgumentPairs,
    CallFormat,
    Envelope,
    JsonArguments,
    Quote,
    ReasoningMarkers,
    ReplyFormat,
)
from tokenwire.engine._replies.markers import ANYTHING, TAG, WORD, has_text

# A template that strips reasoning has at least the closing marker in its source.
_REASONING = (
    ("<think>", "</think>"),
    ("<seed:think>", "</seed:think>"),
    ("[THINK]", "[/THINK]"),
    ("◁think▷", "◁/think▷"),
    ("<|channel>thought\n", "<channel|>"),
    ("<|inner_prefix|>", "<|inner_suffix|>"),
    ("<|START_THINKING|>", "<|END_THINKING|>"),
)
# Some templates only ask for calls, or fail when they try to write one. If the source of such a
# template has all the strings of a key, then its model writes calls in that key's format.
_ASKED_FOR = {
    ("<tool_call>", "arguments"): CallFormat("<tool_call>", "\n", Envelope(), end="\n</tool_call>"),
    ("<|tool_call|>", "JSON list"): CallFormat(
        "<|tool_call|>", "[", Envelope(), next=", ", last="]"
    ),
    ("functools[",): CallFormat("functools[", "", Envelope(), next=", ", last="]"),
    ("List of tools: ",): CallFormat(
        "<|tool_call_start|>",
        "[",
        ArgumentPairs(quote=Quote('"', is_escaped=False)),
        after_name="(",
        next=", ",
        last="]<|tool_call_end|>",
    ),
    ("<|tool_calls_section_begin|>", "<|tool_call_argument_begin|>"): CallFormat(
        "<|tool_calls_section_begin|>",
        "<|tool_call_begin|>functions.",
        JsonArguments(),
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


def reasoning_in(source: str) -> ReasoningMarkers | None:
    """Return the markers of reasoning, if the template's source has a well-known one."""
    named = (pair for pair in _REASONING if any(each.strip() in source for each in pair))
    return next((ReasoningMarkers((start,), (end,)) for start, end in named), None)


def with_known_markers(format: ReplyFormat, source: str, added: frozenset[str]) -> ReplyFormat:
    """Return the format with the well-known markers added. `added` is the model's added tokens."""
    calls = format.calls
    if not calls or not has_text(calls[0].start):
        asked = [form for key, form in _ASKED_FOR.items() if all(word in source for word in key)]
        if calls and (_PYTHON_TAG in added or _PYTHON_TAG in source):
            calls += (replace(calls[0], start=_PYTHON_TAG),)
        calls = (*asked[:1], *calls)
    # A model may shorten a marker such as `<|channel>thought` to its tag, `<|channel>`.
    starts, ends = format.reasoning
    tags = (found[1] for each in starts if (found := _TAG_AND_WORD.fullmatch(each)))
    format = replace(format, calls=calls, reasoning=ReasoningMarkers((*starts, *tags), ends))
    is_harmony = all(f"{_CHANNEL}{each}" in source for each in ("analysis", "commentary"))
    return _with_harmony_headers(format) if calls and is_harmony else format


def _with_harmony_headers(format: ReplyFormat) -> ReplyFormat:
    """Return the format with the other ways to write a header of gpt-oss's Harmony.

    A header has a channel, a recipient and a constraint in any order, but a template writes only
    one order. So `<|channel|>commentary to=functions.brew <|constrain|>json<|message|>` must open a
    call too.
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
