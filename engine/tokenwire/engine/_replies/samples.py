"""What a template writes for replies made of marker words."""

import re
from collections.abc import Collection
from contextlib import suppress
from itertools import product
from typing import Any

from tokenwire.engine._budget import Budget, OverBudget
from tokenwire.engine._chat import probes
from tokenwire.engine._chat.messages import Arguments, Message
from tokenwire.engine._chat.renderer import Renderer
from tokenwire.engine._chat.templates import Template
from tokenwire.engine._replies.phrases import CAPTURE, WORD, Phrase, atoms

OTHER_KEY, OTHER_VALUE = "qzother", probes.MORE_TEXT
STRINGS = {probes.KEY: probes.VALUE, OTHER_KEY: OTHER_VALUE}
_IDS = (probes.CALL_ID, "qzcalltwo")
_VARIES = re.compile(r"qz[a-z]+|\b[0-9]+\b")
# A template may be hostile. All the samples of a real one take under a tenth of this,
_COST = 500_000
# and none is a tenth as long as this.
_LONGEST = 10_000


def phrase(text: str) -> Phrase:
    """Part of a sample, with holes where it has marker words or counts."""
    return atoms(_VARIES.sub(WORD, text.replace(probes.CALL_ID, CAPTURE)))


def tool() -> dict[str, Any]:
    both = probes.tool()
    properties = both["function"]["parameters"]["properties"]
    properties[OTHER_KEY] = properties[probes.KEY]
    return both


def _call(id: str, arguments: dict[str, Any]) -> dict[str, Any]:
    function = {"name": probes.NAME, "arguments": Arguments(arguments)}
    return probes.call(id=id) | {"function": function}


class Samples:
    """Each starts after the last marker word of its prompt, so it has the turn's opening too."""

    def __init__(
        self, template: Template, named_tokens: dict[str, str], eos_tokens: Collection[str]
    ) -> None:
        variables = {
            "documents": None,
            "tools": [tool()],
            "thinking": True,
            "enable_thinking": True,
        }
        self._renderer = Renderer(
            template.source, template.learner.dialect, named_tokens, variables
        )
        self._budget, self.eos_tokens = Budget(_COST), eos_tokens
        self.ids: tuple[str, str] = _IDS

    def prompt(self) -> str:
        return self._after(probes.QUESTION, [probes.asks()], prompt=True)

    def prompt_after_result(self) -> str:
        return self._after(probes.RESULT, probes.around("tool", probes.RESULT), prompt=True)

    def reply(self, text: str = "", *calls: dict[str, Any], reasons: bool = False) -> str:
        """Up to the token that ends it. Each of `calls` is one call's arguments."""
        more = {"tool_calls": list(map(_call, self.ids, calls))} if calls else {}
        # Given one form of nothing, a template may raise, write an empty section or print "None".
        thoughts = [probes.reasons()] if reasons else [{}, probes.reasons("")]
        turns = product({text, text or None}, thoughts)
        messages = (probes.says("assistant", each, **thought, **more) for each, thought in turns)
        samples = (self._after(probes.QUESTION, [probes.asks(), m], prompt=False) for m in messages)
        sample = min(samples, key=lambda each: (not each, probes.KEY not in each, len(each), each))
        said = sample.find("qz")
        ends = (sample.find(token, said) for token in self.eos_tokens)
        return sample[: min((end for end in ends if end >= 0), default=None)].replace(*_IDS[::-1])

    def _after(self, word: str, messages: list[Message], *, prompt: bool) -> str:
        with suppress(OverBudget), self._budget:
            text = self._renderer.probing(add_generation_prompt=prompt).attempt(messages)
            _, found, after = text.rpartition(word)
            return after if found and len(after) <= _LONGEST else ""
        return ""
