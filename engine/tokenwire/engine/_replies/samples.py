"""Has a template write *samples*: prompts and replies that are made of placeholder words.

In the sample `<think>qzreasoning</think>qztext`, everything except the placeholders is a marker.
"""

import re
from collections.abc import Collection
from itertools import product
from typing import Any

from tokenwire.engine._conversation.values import Message, ToolCall
from tokenwire.engine._replies.markers import CAPTURE, TOOL_NAME, WORD
from tokenwire.engine._template import probes
from tokenwire.engine._template.probes import Prober

OTHER_KEY, OTHER_VALUE = "qzother", probes.MORE_TEXT
STRINGS = {probes.KEY: probes.VALUE, OTHER_KEY: OTHER_VALUE}
TOOL, _TOOL_OF_NUMBERS = probes.tool(OTHER_KEY), probes.tool(OTHER_KEY, type="integer")
_IDS = (probes.CALL_ID, probes.OTHER_CALL_ID)
_VARIES = re.compile(r"qz[a-z]+|\b[0-9]+\b")
# A sample becomes patterns that run on every reply, so its length is limited. No real sample is a
# tenth as long as this.
_LONGEST = 10_000


class SampleTooLongError(Exception):
    """The template writes so much text around a reply that no format can be learnt from it."""


def marker(text: str) -> str:
    """Turn part of a sample into a marker, by putting holes for its placeholders and numbers."""
    return _VARIES.sub(WORD, text.replace(probes.CALL_ID, CAPTURE).replace(probes.NAME, TOOL_NAME))


def gap(sample: str, first: str | None, second: str | None, *, last: bool = False) -> str:
    """Return the marker between two placeholders. None means the sample's start or end.

    In `<a>qzreasoning</a>qztext`, the gap between the two words is `</a>`. The gap is empty if a
    placeholder is missing. With `last`, it runs to the last occurrence of `second`.
    """
    if first:
        sample = sample.partition(first)[2]
    if second:
        sample = sample[: max((sample.rfind if last else sample.find)(second), 0)]
    return marker(sample)


class SampleRenderer:
    r"""Renders the samples of one template, with one setting of its variables.

    A sample starts where the user's text ends, so it has the turn's header too. For ChatML,
    `reply("qztext")` is `<|im_end|>\n<|im_start|>assistant\nqztext`.
    """

    def __init__(self, prober: Prober, eos_tokens: Collection[str], /, **keywords: Any) -> None:
        self._prober = prober.with_tool(TOOL).with_keywords(**probes.THINKING | keywords)
        self.eos_tokens = eos_tokens

    def shows_tools(self) -> bool:
        """Return whether the template puts the tools into the prompt."""
        return self._prober.shows_tool()

    def signature(self) -> tuple[str, str]:
        """Return two samples with nearly every marker, which show if a setting changes any."""
        return self.prompt(), self.reply(probes.TEXT, STRINGS, reasons=True)

    def prompt(self) -> str:
        """Return the end of a generation prompt, after the user's text."""
        return _after(probes.QUESTION, self._prober.text([probes.asks()]))

    def prompt_after_result(self) -> str:
        """Return the end of a generation prompt, after the text of a tool's result."""
        return _after(probes.RESULT, self._prober.text(probes.around("tool", probes.RESULT)))

    def reply(self, text: str = "", *calls: dict[str, Any], reasons: bool = False) -> str:
        """Return a reply up to the token that ends it. Each of `calls` is one call's arguments."""
        made = tuple(ToolCall(probes.NAME, each, id) for each, id in zip(calls, _IDS, strict=False))
        # An absent text may be None or empty. Given the wrong one, a template may raise, write an
        # empty section or print "None". So both are tried, and the best sample is kept.
        turns = product({text, text or None}, [probes.REASONING] if reasons else [None, ""])
        replies = (Message("assistant", each, reasoning=why, calls=made) for each, why in turns)
        # A template may take an argument's type from the schema.
        has_numbers = any(isinstance(each[probes.KEY], int) for each in calls)
        prober = self._prober.with_tool(_TOOL_OF_NUMBERS if has_numbers else TOOL)
        texts = (prober.text([probes.asks(), each], generates=False) for each in replies)
        samples = (_after(probes.QUESTION, each) for each in texts)
        sample = min(samples, key=_rank)
        said = sample.find("qz")
        ends = (sample.find(token, said) for token in self.eos_tokens)
        sample = sample[: min((end for end in ends if end >= 0), default=None)]
        # Two calls must look alike, but a template may refuse two with one id.
        return sample.replace(probes.OTHER_CALL_ID, probes.CALL_ID)


def _rank(sample: str) -> tuple[bool, bool, int, str]:
    """Return a sort key that puts first the shortest sample that has not lost its arguments."""
    return not sample, probes.KEY not in sample, len(sample), sample


def _after(word: str, text: str) -> str:
    """Return the text after the last occurrence of a word, or nothing if the word is missing."""
    _, found, after = text.rpartition(word)
    if found and len(after) > _LONGEST:
        raise SampleTooLongError
    return after if found else ""
