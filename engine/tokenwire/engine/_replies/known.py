"""What models write and probes cannot show, by markers that a template's text holds."""

from dataclasses import replace

from tokenwire.engine._replies.format import Calls, Envelope, Format, Reasoning
from tokenwire.engine._replies.phrases import ANYTHING, atoms

# A template that strips reasoning names at least the marker that ends it.
_REASONING = (
    ("<think>", "</think>"),
    ("<seed:think>", "</seed:think>"),
    ("[THINK]", "[/THINK]"),
    ("◁think▷", "◁/think▷"),
    ("<|channel>thought", "<channel|>"),
    ("<|inner_prefix|>", "<|inner_suffix|>"),
    ("<|START_THINKING|>", "<|END_THINKING|>"),
)
_ENVELOPE = Envelope("name", "arguments")
_ONE, _LIST = atoms("<tool_call>"), atoms("<|tool_call|>[")
# A template may ask for calls in its system prompt, and have no way to write one. By all it says:
_ASKED = {
    ("<tool_call>", "arguments"): Calls(
        (_ONE,), _ENVELOPE, end=atoms("</tool_call>"), interruptions=(_ONE,)
    ),
    ("<|tool_call|>", "JSON list"): Calls(
        (_LIST,), _ENVELOPE, next=(",",), last=("]",), interruptions=(_LIST,)
    ),
}
_PYTHON_TAG = "<|python_tag|>"
_CHANNELS = ("<|channel|>analysis", "<|channel|>commentary")


def reasoning_in(source: str) -> Reasoning | None:
    named = (pair for pair in _REASONING if any(marker in source for marker in pair))
    return next((Reasoning(atoms(start), atoms(end)) for start, end in named), None)


def completed(format: Format, source: str, tokens: frozenset[str]) -> Format:
    """`tokens` are the vocabulary's added ones."""
    calls = format.calls
    if not calls:
        asked = (each for words, each in _ASKED.items() if all(word in source for word in words))
        calls = None if format.has_unreadable_calls else next(asked, None)
    elif calls.starts == ((),) and (_PYTHON_TAG in tokens or _PYTHON_TAG in source):
        tag = atoms(_PYTHON_TAG)
        calls = replace(calls, starts=((), tag), interruptions=(tag,), next=(";",))
    elif all(channel in source for channel in _CHANNELS):
        # Harmony lets the recipient follow the channel, and a constraint follow both.
        recipient = calls.starts[0]
        calls = replace(
            calls,
            starts=(recipient, *(atoms(channel) + recipient for channel in _CHANNELS)),
            after_name=(ANYTHING, "<|message|>"),
        )
        preamble = atoms("<|channel|>commentary<|message|>")
        final = atoms(f"<|channel|>final{ANYTHING}<|message|>")
        format = replace(format, content_starts=(final, preamble))
    return replace(format, calls=calls)
