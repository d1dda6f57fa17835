"""Learns what a template writes between a reply and the next message, which `after_ids` needs.

In the probe, the assistant says only the placeholder SAMPLED, in place of what a model generated:

    <|im_start|>assistant\\nSAMPLED<|im_end|>\\n<|im_start|>user\\nqzfollowup<|im_end|>...

The probe is then rendered again with a system message, and again with more turns before it. If the
text after SAMPLED changes, that text cannot be written without the earlier messages.
"""

import secrets
from collections.abc import Sequence
from dataclasses import replace
from typing import Literal, NamedTuple

from tokenwire.engine._conversation.values import Extras, Message, ToolCall
from tokenwire.engine._template import probes
from tokenwire.engine._template.dialect import Slot
from tokenwire.engine._template.probes import Prober, asks, call, calls, result, says
from tokenwire.engine._template.turns import TurnFormat

# A prompt is split at this placeholder, so it is random, and a caller cannot guess it. It never
# appears in what a caller gets back.
SAMPLED = "qz" + secrets.token_hex(6).translate(str.maketrans("0123456789", "ghijklmnop"))
_HAS_CONTENT = Extras(("role", "content", "tool_calls"))
NEXT_SLOTS: tuple[Slot, ...] = "user", "system", "developer", "tool"


class Transition(NamedTuple):
    """How a template goes from a sampled turn to a next message in one slot."""

    # The text that follows SAMPLED if the sampled turn is the last one.
    final_tail: str = ""
    # The reason why the template cannot continue from sampled ids, or None if it can.
    obstacle: str | None = None
    # Whether the next turn's text depends on what earlier messages say, or only on their number.
    depends_on: Literal["messages", "count"] | None = None
    # Whether the sampled turn is rendered with calls. That is so before a result, unless the
    # template shows only the results of calls.
    has_calls: bool = False
    # Whether the content beside those calls is null, and not empty.
    has_null_content: bool = False
    # Whether the template writes a call's name again, above its result.
    repeats_names: bool = False
    takes_several_calls: bool = True


def sampled_calls(calls: Sequence[ToolCall], *, is_null: bool) -> Message:
    """Return an assistant's message with these calls, the last having SAMPLED as its argument."""
    made = (*calls[:-1], ToolCall(calls[-1].name, {probes.KEY: SAMPLED}, calls[-1].id))
    return Message("assistant", None if is_null else "", extras=_HAS_CONTENT, calls=made)


def learn_transition(
    prober: Prober, turns: TurnFormat, slot: Slot, switches: Sequence[str]
) -> Transition:
    """Learn how the template goes from a sampled turn to a message in `slot`.

    `switches` is the result of `learn_switches`.
    """
    new = result(probes.FOLLOW_UP) if slot == "tool" else says(slot, probes.FOLLOW_UP)
    is_null = slot == "tool" and _closes_null_content_sooner(prober, turns)
    calling = sampled_calls([call()], is_null=is_null)
    has_calls = slot == "tool" and SAMPLED in prober.text([asks(), calling, new])
    sampled = calling if has_calls else says("assistant", SAMPLED)
    earlier, found, rest = prober.text([asks(), sampled, new]).partition(SAMPLED)
    if not found:
        return Transition(obstacle="does not show the turn that they answer")
    if probes.FOLLOW_UP in earlier:
        return Transition(obstacle="writes new messages before earlier ones")
    if SAMPLED in rest or probes.QUESTION in rest:
        return Transition(obstacle="writes earlier messages again after new ones")

    def changes(*past: Message) -> bool:
        return _rest(prober, [*past, sampled, new]) not in ("", rest)

    transition = Transition(prober.text([asks(), sampled], generates=False).partition(SAMPLED)[2])
    # The earlier call gets another id, since a template may number a result by the first call that
    # has the result's id.
    other = probes.OTHER_CALL_ID
    rounds = [calls(call(other)), result(id=other)] if has_calls else []
    if switches or changes(says("system", probes.MORE_TEXT), asks()):
        transition = transition._replace(depends_on="messages")
    elif changes(asks(), *rounds, says("assistant", probes.MORE_TEXT), asks()):
        transition = transition._replace(depends_on="count")
    if not has_calls:
        return transition
    both = sampled_calls([call(probes.OTHER_CALL_ID), call()], is_null=is_null)
    after_both = _rest(prober, [asks(), both, result(id=probes.OTHER_CALL_ID), new])
    return transition._replace(
        has_calls=True,
        has_null_content=is_null,
        repeats_names=rest.count(probes.NAME) > transition.final_tail.count(probes.NAME),
        takes_several_calls=probes.RESULT in after_both and probes.FOLLOW_UP in after_both,
    )


def learn_switches(prober: Prober, tested: Sequence[str]) -> tuple[str, ...]:
    """Return the *switches* among `tested`: the texts by which a message changes later turns.

    For example, SmolLM3 stops reasoning in every turn if its system message has `/no_think`. A
    switch may agree with the template's default, so each text is tried with reasoning on and off.
    """
    has_system = bool(prober.text(probes.around("system", probes.TEXT)))

    def rest(prober: Prober, text: str) -> str:
        preamble = (says("system", text),) if has_system else ()
        probe = [asks(text), says("assistant", SAMPLED), asks(probes.FOLLOW_UP)]
        return _rest(replace(prober, preamble=preamble), probe)

    switches: dict[str, None] = {}
    for is_on in True, False:
        each = prober.with_keywords(**dict.fromkeys(probes.THINKING, is_on))
        usual = rest(each, probes.TEXT)
        for text in tested:
            if rest(each, text) not in ("", usual, usual.replace(probes.TEXT, text)):
                switches[text] = None
    return tuple(switches)


def _closes_null_content_sooner(prober: Prober, turns: TurnFormat) -> bool:
    """Return whether empty content beside calls adds a second turn, while null content does not."""
    null, empty = (
        prober.text([asks(), sampled_calls([call()], is_null=is_null)], generates=False)
        for is_null in (True, False)
    )
    ends = (*turns.end_tokens, *turns.eos_tokens)
    return null != empty and empty.startswith(null) and null.rstrip().endswith(ends)


def _rest(prober: Prober, probe: Sequence[Message]) -> str:
    """Return the part of a probe's prompt that follows SAMPLED."""
    return prober.text(probe).partition(SAMPLED)[2]
