"""Learning a template's dialect, and what it shows, by rendering probes.

Each lesson is a probe and some dialects to try on it. The one that shows most of the probe's marker
words wins, and a tie changes nothing. Later probes are spelt as the earlier lessons have taught.
"""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any, get_args

from tokenwire.engine._budget import Budget, OverBudget
from tokenwire.engine._chat import probes
from tokenwire.engine._chat.dialect import TOOL_DEFAULTS, Dialect, Form, Sent, Slot
from tokenwire.engine._chat.messages import Message
from tokenwire.engine._chat.probes import around, asks, call, reasons, result, says
from tokenwire.engine._chat.renderer import Renderer
from tokenwire.engine._chat.values import ChatFeatures

# A template may be hostile, and is probed in processes that cannot be killed. All the probes of a
# real one take under a tenth of this.
_PROBES_COST = 500_000
# The first are the worst to lose.
_MARKERS = (
    probes.VALUE,
    probes.RESULT,
    probes.REASONING,
    probes.TEXT,
    probes.MORE_TEXT,
    probes.QUESTION,
    probes.FOLLOW_UP,
)
_JUNK = ("'text': 'qz", f"{{'{probes.KEY}': '{probes.VALUE}'}}", f'\\"{probes.KEY}\\"')
_SAMPLES: dict[Sent, Any] = {
    "string": probes.TEXT,
    "empty": "",
    "absent": None,
    "part": [{"type": "text", "text": probes.TEXT}],
    "parts": [{"type": "text", "text": text} for text in (probes.TEXT, probes.MORE_TEXT)],
}
_LONG_ID = "call_qzabcdefghijklmnopqrstuv"


class Learner:
    def __init__(self, source: str, named_tokens: dict[str, str]) -> None:
        self._source, self._named_tokens = source, named_tokens
        self.dialect, self._budget = Dialect(), Budget(_PROBES_COST)
        # Every text that the template gave.
        self.written: set[str] = set()
        self._tools: list[dict[str, Any]] | None = None
        if not self._render([asks()]) and not self._render([says("user", _SAMPLES["part"])]):
            self._tools = [probes.tool()]  # a template for tool use may insist on some
        for slot in "user", "assistant", "system", "developer":
            self._learn_content(slot)
        self._learn_developer()
        self._tools = [probes.tool()]
        self._learn_calls()
        self._learn_extras()

    def features(self) -> ChatFeatures:
        thoughtful = [asks(), says("assistant", probes.TEXT, **reasons())]
        thinking = self._render(
            thoughtful, add_generation_prompt=False, thinking=True, enable_thinking=True
        )
        thinking += self._render(_reasoned_call(None), thinking=True, enable_thinking=True)
        return ChatFeatures(
            tools=probes.NAME in self._render([asks()]),
            tool_calls=probes.VALUE in self._render(around("calling", None)),
            system=probes.TEXT in self._render(around("system", probes.TEXT)),
            reasoning=probes.REASONING in thinking,
        )

    def _learn_content(self, slot: Slot, length: int | None = None) -> None:
        for sent, sample in _SAMPLES.items():
            if sample is None and slot in ("user", "system", "developer"):
                continue  # there, content that is missing is a mistake
            # Beside calls, even text gives way if that is what makes them show.
            forms = get_args(Form) if slot == "calling" else ("string", "part")
            probe = around(slot, sample)[:length]
            self._learn(probe, self._with_forms(self.dialect, slot, sent, forms))

    def _with_forms(
        self, dialect: Dialect, slot: Slot, sent: Sent, forms: Iterable[Form]
    ) -> Iterator[Dialect]:
        return (replace(dialect, content={**dialect.content, (slot, sent): form}) for form in forms)

    def _learn_developer(self) -> None:
        opening = around("developer", probes.TEXT)
        self._learn(opening, [replace(self.dialect, developer=("system", "developer"))])
        later = [says("system", probes.MORE_TEXT), *opening]
        self._learn(later, [replace(self.dialect, developer=(self.dialect.developer[0], "system"))])

    def _learn_calls(self) -> None:
        # Neither of these two can be told while the other is wrong.
        either = self.dialect, replace(self.dialect, arguments_as_text=True)
        rest = (self._with_forms(each, "calling", "empty", get_args(Form)) for each in either)
        self._learn(around("calling", "")[:2], [either[1], *(d for some in rest for d in some)])
        self._learn_content("tool")
        takes_results = self._render(around("tool", probes.RESULT))
        self._learn_content("calling", None if takes_results else 2)

    def _learn_extras(self) -> None:
        """What OpenAI's messages may have or lack, and some templates cannot bear."""
        untyped = {key: value for key, value in call().items() if key != "type"}
        calling = says("assistant", "", tool_calls=[call()])
        thoughtful = [asks(), says("assistant", probes.TEXT, **reasons())]
        lessons: list[tuple[dict[str, Any], list[Message]]] = [
            ({"reasoning_alias": True}, [*_reasoned_call(None), thoughtful[1]]),
            ({"reasoning_replaces_text": True}, _reasoned_call(probes.TEXT)),
            ({"needs_call_type": True}, [asks(), calling | {"tool_calls": [untyped]}, result()]),
            (
                {"needs_result_name": True},
                [asks(), calling, says("tool", probes.RESULT, tool_call_id=probes.CALL_ID)],
            ),
            (
                {"short_ids": True},
                [asks(), calling | {"tool_calls": [call(id=_LONG_ID)]}, result(id=_LONG_ID)],
            ),
        ]
        for change, probe in lessons:
            self._learn(probe, [replace(self.dialect, **change)])
        for key in TOOL_DEFAULTS:
            bare = probes.tool()
            del bare["function"][key]
            filling = replace(self.dialect, tool_keys=(*self.dialect.tool_keys, key))
            self._learn([asks()], [filling], tools=[bare])

    def _learn(self, probe: list[Message], others: Iterable[Dialect], **variables: Any) -> None:
        def judged(dialect: Dialect) -> tuple[tuple[bool, ...], int]:
            text = self._render(probe, dialect, **variables)
            is_clean = not any(junk in text for junk in _JUNK)
            return (bool(text), *(marker in text for marker in _MARKERS), is_clean), -len(text)

        merits, _ = judged(self.dialect)
        if merits == (True, *(marker in str(probe) for marker in _MARKERS), True):
            return
        # Between equals the shortest wins, which prints no "None" and no empty turn.
        score, best = max(((judged(each), each) for each in others), key=lambda pair: pair[0])
        if score[0] > merits:
            self.dialect = best

    def _render(self, probe: list[Message], dialect: Dialect | None = None, **more: Any) -> str:
        variables = {"documents": None, "tools": self._tools}
        renderer = Renderer(self._source, dialect or self.dialect, self._named_tokens, variables)
        with suppress(OverBudget), self._budget:
            self.written.add(text := renderer.probing(**more).attempt(probe))
            return text.lower()
        return ""


def _reasoned_call(text: str | None) -> list[Message]:
    return [asks(), says("assistant", text, tool_calls=[call()], **reasons()), result()]
