"""What a template writes for replies that are made of marker words."""

import re
from collections.abc import Collection
from itertools import product
from typing import Any

from tokenwire.engine._conversation.values import Message, ToolCall
from tokenwire.engine._replies.phrases import CAPTURE, WORD, Phrase, atoms
from tokenwire.engine._template import probes
from tokenwire.engine._template.probes import Prober

OTHER_KEY, OTHER_VALUE = "qzother", probes.MORE_TEXT
STRINGS = {probes.KEY: probes.VALUE, OTHER_KEY: OTHER_VALUE}
TOOL = probes.tool(OTHER_KEY)
_IDS = (probes.CALL_ID, probes.OTHER_CALL_ID)
_VARIES = re.compile(r"qz[a-z]+|\b[0-9]+\b")
# A sample becomes patterns that run on every reply. No real one is a tenth as long as this.
_LONGEST = 10_000


class SampleTooLongError(Exception):
    """The template writes so much around a reply that no format can be made of it."""


def phrase(text: str) -> Phrase:
    """Return part of a sample as a phrase, with holes where it has marker words or counts."""
    return atoms(_VARIES.sub(WORD, text.replace(probes.CALL_ID, CAPTURE)))


class Samples:
    """Each starts after the last marker word of its prompt, so it has the turn's opening too.

    For ChatML, `reply("qztext")` is `<|im_end|>\\n<|im_start|>assistant\\nqztext`.
    """

    def __init__(self, prober: Prober, eos_tokens: Collection[str]) -> None:
        self._prober = prober.with_tool(TOOL).with_keywords(**probes.THINKING)
        self.eos_tokens = eos_tokens

    def prompt(self) -> str:
        return self._after(probes.QUESTION, [probes.asks()], generates=True)

    def prompt_after_result(self) -> str:
        return self._after(probes.RESULT, probes.around("tool", probes.RESULT), generates=True)

    def reply(self, text: str = "", *calls: dict[str, Any], reasons: bool = False) -> str:
        """Return a reply up to the token that ends it. Each of `calls` is one call's arguments."""
        made = tuple(ToolCall(probes.NAME, each, id) for each, id in zip(calls, _IDS, strict=False))
        # Given one form of nothing, a template may raise, write an empty section or print "None".
        turns = product({text, text or None}, [probes.REASONING] if reasons else [None, ""])
        replies = (Message("assistant", each, reasoning=why, calls=made) for each, why in turns)
        samples = (
            self._after(probes.QUESTION, [probes.asks(), m], generates=False) for m in replies
        )
        sample = min(samples, key=lambda each: (not each, probes.KEY not in each, len(each), each))
        said = sample.find("qz")
        ends = (sample.find(token, said) for token in self.eos_tokens)
        return sample[: min((end for end in ends if end >= 0), default=None)].replace(*_IDS[::-1])

    def _after(self, word: str, messages: list[Message], *, generates: bool) -> str:
        _, found, after = self._prober.text(messages, generates=generates).rpartition(word)
        if found and len(after) > _LONGEST:
            raise SampleTooLongError
        return after if found else ""
