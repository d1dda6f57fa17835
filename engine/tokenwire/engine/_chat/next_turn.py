"""What follows ids that a model sampled, when new messages join the conversation.

The earlier messages are not known, so stand-ins are rendered in their place, and cut off.
"""

from collections.abc import Callable
from typing import Any

from tokenwire.engine._chat import probes
from tokenwire.engine._chat.jinja.shadows import Kind
from tokenwire.engine._chat.messages import Message
from tokenwire.engine._chat.renderer import Renderer
from tokenwire.engine._chat.spans import Places
from tokenwire.engine._chat.turns import Turns
from tokenwire.engine._errors import InputError, UnsupportedError

# The index of the stand-in for the sampled turn.
_SAMPLED = 1
STAND_INS = 2


def with_stand_ins(messages: list[Message]) -> list[Message]:
    calls: list[dict[str, Any]] = []
    for index, message in enumerate(messages):
        if message.get("role") not in ("user", "tool"):
            raise InputError(f"messages[{index}].role must be user or tool, with after_ids")
        if message["role"] == "tool" and len(calls) == index:
            name, id = message.get("name", probes.NAME), message.get("tool_call_id", probes.CALL_ID)
            calls.append(probes.call(name, id))
    sampled = probes.says("assistant", "", tool_calls=calls) if calls else None
    return [probes.asks(), sampled or probes.says("assistant", probes.TEXT), *messages]


def cut(places: Places, turns: Turns, messages: list[Message], ending: str, is_over: bool) -> int:
    """Where the rendering of `messages` goes on from the sampled text, which ends with `ending`.

    `is_over` says that the model ended its turn with one of its end-of-sequence tokens.
    """
    if _SAMPLED not in places.extents:
        raise unsafe("does not show the turn that they answer")
    text, after = places.text, places.extents[_SAMPLED][1]
    token_start, end = places.closing(_SAMPLED, after)
    token = text[token_start:end]
    bare = ending.rstrip()
    if end == after or bare.endswith((token or text[after:end], *turns.end_tokens)):
        # The ids may have some of the space that follows the turn's end too.
        spaces = ending[len(bare) :]
        at = end + (len(spaces) if text.startswith(spaces, end) else 0)
    elif is_over:
        at = token_start if turns.opens_the_next(token) else end
    elif "tool_calls" in messages[_SAMPLED] or ending.endswith(text[after:token_start]):
        at = token_start
    else:
        at = after
    _check_sides(places, messages, at)
    return at


def _check_sides(places: Places, messages: list[Message], at: int) -> None:
    for start, _, index, kind in places.stretches:
        if STAND_INS <= index < len(messages) and start < at and kind == Kind.TEXT:
            raise unsafe("writes new messages before earlier ones")
        if index < STAND_INS and start >= at and kind == Kind.TEXT:
            raise unsafe("writes earlier messages again after new ones")
    if any(
        s.start >= at and (s.message, s.kind) == (_SAMPLED, Kind.NAME) for s in places.stretches
    ):
        _check_names(messages[STAND_INS:])


def _check_names(messages: list[Message]) -> None:
    for index, message in enumerate(messages):
        if message["role"] == "tool" and "name" not in message:
            raise InputError(f"messages[{index}].name is needed: the template writes it again")


def check_history_is_no_matter(
    renderer: Renderer, messages: list[Message], rest: str, is_first_turn: Callable[[], bool]
) -> None:
    """A template that numbers its turns or calls writes `rest` differently after a longer past."""
    question, sampled, *new = messages
    earlier = [question, probes.says("assistant", probes.MORE_TEXT), probes.asks(probes.FOLLOW_UP)]
    if "tool_calls" in sampled:
        earlier[1:1] = probes.around("calling", "")[1:]
    text = renderer.attempt([*earlier, sampled, *new])
    if not text.endswith(rest) and not is_first_turn():
        raise unsafe("writes a turn differently according to those before it")


def unsafe(reason: str) -> UnsupportedError:
    return UnsupportedError(
        f"after_ids cannot be used: the chat template {reason}; send the whole conversation"
    )
