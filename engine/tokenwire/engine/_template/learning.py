"""Learns a template's dialect by rendering probes.

Each step renders one probe in a few dialects, and keeps the dialect that gives the best prompt. For
example, a user's message with one text part is rendered in two ways:

    as it was sent    <|user|>[{'type': 'text', 'text': 'qztext'}]<|end|>
    as a string       <|user|>qztext<|end|>

Both prompts show the placeholder, but the first has Python's repr in it. So the dialect gains the
rule that a user's part becomes a string. A tie changes nothing. Later probes are written in the
dialect that has been learnt so far.
"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, get_args

from msgspec import structs

from tokenwire.engine._conversation.values import Content, Extras, Message, Part
from tokenwire.engine._template import probes
from tokenwire.engine._template.dialect import (
    TOOL_DEFAULTS,
    CallIdScheme,
    Dialect,
    Form,
    Sent,
    Slot,
)
from tokenwire.engine._template.probes import Prober, around, asks, call, calls, result, says

# The placeholders, starting with those that are the worst to lose.
_PLACEHOLDERS = (
    probes.VALUE,
    probes.RESULT,
    probes.REASONING,
    probes.TEXT,
    probes.MORE_TEXT,
    probes.QUESTION,
    probes.FOLLOW_UP,
)
# Signs that a value was printed as Python's repr, or encoded as JSON twice.
_JUNK = ("'text': 'qz", f"{{'{probes.KEY}': '{probes.VALUE}'}}", f'\\"{probes.KEY}\\"')
_SAMPLES: dict[Sent, Content] = {
    "string": probes.TEXT,
    "empty": "",
    "absent": None,
    "part": (Part("text", probes.TEXT),),
    "parts": (Part("text", probes.TEXT), Part("text", probes.MORE_TEXT)),
}
_LONG_ID = "call_qzabcdefghijklmnopqrstuv"
_PRINTED_NULL = re.compile("none|null")
_NUMBERED_NAME = re.compile(rf"([A-Za-z_.]{{0,32}}){probes.NAME}([:_.#-])([0-9]{{1,3}})\b")
# These are the ids that Kimi's models write. Some of their templates print only a call's id, and
# never its name.
_IDS_WITH_NAMES = CallIdScheme("functions.", ":", 0, restarts=False, is_written=False)


def learn_dialect(prober: Prober) -> Prober:
    """Return a prober that uses the template's dialect.

    If the template cannot render a conversation without tools, the prober has a tool.
    """
    learner = _Learner(prober)
    if not learner.can_ask():
        learner.dialect = Dialect(needs_tool_list=True)
    if not learner.can_ask():
        learner.dialect, learner.prober = Dialect(), (prober := prober.with_tool())
    learner.learn_roles()
    learner.prober = prober.with_tool()
    learner.learn_calls()
    learner.learn_optional_keys()
    learner.learn_nulls()
    learner.learn_call_id_scheme()
    learner.learn_order_of_results()
    return replace(prober, renderer=replace(prober.renderer, dialect=learner.dialect))


class _Learner:
    """Improves `dialect` step by step. Each step relies on the steps before it."""

    def __init__(self, prober: Prober) -> None:
        self.prober, self.dialect = prober, Dialect()

    def can_ask(self) -> bool:
        """Return whether the template renders one user's message, as a string or as a part."""
        forms = probes.QUESTION, _SAMPLES["part"]
        return any(self._text([says("user", form)], self.dialect) for form in forms)

    def learn_roles(self) -> None:
        """Learn the form of each role's content, and the role to give a developer's messages."""
        self._learn(around("assistant", probes.TEXT), [self._with(needs_reasoning=True)])
        for slot in "user", "assistant", "system", "developer":
            self._learn_content(slot)
        opening = around("developer", probes.TEXT)
        self._learn(opening, [self._with(developer=("system", "developer"))])
        later = [says("system", probes.MORE_TEXT), *opening]
        self._learn(later, [self._with(developer=(self.dialect.developer[0], "system"))])

    def learn_calls(self) -> None:
        """Learn the forms of a call's arguments, of the content beside it, and of its result."""
        # A call shows only if both its arguments and the content beside it are in the right form.
        as_text = self._with(arguments_as_text=True)
        both = (
            _with_form(dialect, "calling", "empty", form)
            for dialect in (self.dialect, as_text)
            for form in get_args(Form)
        )
        self._learn([asks(), calls()], [as_text, *both])
        self._learn_content("tool")
        takes_results = self._text(around("tool", probes.RESULT), self.dialect)
        self._learn_content("calling", None if takes_results else 2)

    def learn_optional_keys(self) -> None:
        """Learn which of OpenAI's optional keys and values the template needs or cannot take."""
        untyped = structs.replace(call(), extras=Extras(("id", "function")))
        reasoned = calls(content=None, reasoning=probes.REASONING)
        answer = says("assistant", probes.TEXT, reasoning=probes.REASONING)
        cases = {
            "reasoning_alias": [reasoned, result(), answer],
            "reasoning_replaces_text": [structs.replace(reasoned, content=probes.TEXT), result()],
            "needs_call_type": [calls(untyped), result()],
            "needs_result_name": [calls(), result(name=None)],
            "short_ids": [calls(call(_LONG_ID)), result(id=_LONG_ID)],
        }
        for name, messages in cases.items():
            self._learn([asks(), *messages], [self._with(**{name: True})])
        usual = self.prober
        for key in TOOL_DEFAULTS:
            del (bare := probes.tool()).definition["function"][key]
            self.prober = usual.with_tool(bare)
            self._learn([asks()], [self._with(tool_keys=(*self.dialect.tool_keys, key))])
        self.prober = usual

    def learn_nulls(self) -> None:
        """Learn the slots in which `content: null` gives a prompt of its own, and must be kept."""
        slot: Slot
        for slot in "assistant", "calling", "tool":
            keeping = self._with(null_slots=self.dialect.null_slots | {slot})
            probe = [structs.replace(m, extras=Extras(("content",))) for m in around(slot, None)]
            kept, dropped = self._text(probe, keeping), self._text(probe, self.dialect)
            if (
                kept not in (dropped, self._text(around(slot, ""), self.dialect))
                and _score(kept) >= _score(dropped)
                and len(_PRINTED_NULL.findall(kept)) <= len(_PRINTED_NULL.findall(dropped))
            ):
                self.dialect = keeping

    def learn_call_id_scheme(self) -> None:
        """Learn whether a call's id is made from its name, so that the result must have that id.

            <|call|>functions.qzname:0 ... ## Return of qzcallone

        Here the template wrote an id of its own for the call, but the caller's id for the result.
        """
        calling = self._text([asks(), calls()], self.dialect).partition(probes.QUESTION)[2]
        if probes.CALL_ID in calling:
            if probes.VALUE in calling and probes.NAME not in calling:
                self.dialect = self._with(call_id_scheme=_IDS_WITH_NAMES)
            return
        second = [calls(call(probes.OTHER_CALL_ID)), result(id=probes.OTHER_CALL_ID)]
        text = self._text([*around("calling", ""), *second], self.dialect)
        found = _NUMBERED_NAME.findall(text.partition(probes.QUESTION)[2])
        if len(found) == 2 and probes.CALL_ID in text:
            (prefix, separator, first), (_, _, later) = found
            scheme = CallIdScheme(
                prefix, separator, int(first), restarts=first == later, is_written=True
            )
            self.dialect = self._with(call_id_scheme=scheme)

    def learn_order_of_results(self) -> None:
        """Learn whether a result loses its call's name if another call comes between the two."""
        first, answer = calls(), result(name=None)
        second = calls(call(probes.OTHER_CALL_ID, name=probes.MORE_TEXT))
        other = result(id=probes.OTHER_CALL_ID, name=None)
        apart = self._text([asks(), first, second, answer, other], self.dialect)
        adjacent = self._text([asks(), first, answer, second, other], self.dialect)
        if apart and apart.count(probes.NAME) < adjacent.count(probes.NAME):
            self.dialect = self._with(needs_adjacent_results=True)

    def _learn_content(self, slot: Slot, length: int | None = None) -> None:
        """Learn the best form for a slot's content, from a probe's first `length` messages."""
        # Beside calls, even text is dropped if the template shows the calls only without it.
        forms = get_args(Form) if slot == "calling" else ("string", "part")
        for sent, sample in _SAMPLES.items():
            if sample is None and slot in ("user", "system", "developer"):
                continue  # In those messages, missing content is the caller's mistake.
            others = [_with_form(self.dialect, slot, sent, form) for form in forms]
            self._learn(around(slot, sample)[:length], others)

    def _learn(self, probe: Sequence[Message], others: Iterable[Dialect]) -> None:
        """Switch to the best of the other dialects, if its prompt for the probe scores higher."""
        score = _score(self._text(probe, self.dialect))
        # Nothing can beat a prompt that has all of the probe's placeholders and no Python repr.
        if score == _score(str(probe).replace("'", "")):
            return
        texts = [(self._text(probe, each), each) for each in others]
        # Among equal scores the shortest prompt wins, since it has no "None" and no empty turn.
        text, best = max(texts, key=lambda pair: (_score(pair[0]), -len(pair[0])))
        if _score(text) > score:
            self.dialect = best

    def _text(self, probe: Sequence[Message], dialect: Dialect) -> str:
        renderer = replace(self.prober.renderer, dialect=dialect)
        return replace(self.prober, renderer=renderer).text(probe).lower()

    def _with(self, **changes: Any) -> Dialect:
        return replace(self.dialect, **changes)


def _score(text: str) -> tuple[bool, ...]:
    """Return a prompt's good qualities, the most important first. A higher tuple is better."""
    is_clean = not any(junk in text for junk in _JUNK)
    return bool(text), *(word in text for word in _PLACEHOLDERS), is_clean


def _with_form(dialect: Dialect, slot: Slot, sent: Sent, form: Form) -> Dialect:
    return replace(dialect, content={**dialect.content, (slot, sent): form})
