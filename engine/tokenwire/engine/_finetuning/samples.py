"""Joins a conversation's turns into samples.

A turn joins the sample of the turn before it, if its prompt starts with that sample's text.
Otherwise the template has rewritten an earlier turn, and a new sample starts:

    Tea? <think>Hm</think>Yes            the first sample trains "<think>Hm</think>Yes"
    Tea? Yes Hot? <think>Ah</think>No    the second has "Yes" as context

Rendering each turn's whole prompt would take quadratic time. So while a sample grows, the middle of
a long conversation is left out, and the finished sample is compared with whole renderings. If they
differ, as when a template numbers its calls, the sample is built again with nothing left out.
"""

import math
from array import array
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import pairwise
from typing import Any, NamedTuple

from msgspec.structs import replace

from tokenwire.engine._chat.prompting import Prompter
from tokenwire.engine._conversation.openai import read_messages, read_tools
from tokenwire.engine._conversation.values import Conversation, Extras, Message, PathError
from tokenwire.engine._errors import InputError
from tokenwire.engine._finetuning.turns import TurnWriter, WrittenTurn
from tokenwire.engine._rollouts.samples import Sample, TurnIds, sample_of
from tokenwire.engine._template.jinja.shadows import MOST_MESSAGES
from tokenwire.engine._template.marking import ROLES

# Once more messages than this would be rendered before a turn, the middle ones are left out.
_MOST_RENDERED = 12


def training_samples(
    prompter: Prompter, given: Any, tools: Any, template_kwargs: Mapping[str, Any] | None
) -> list[Sample]:
    """Parse a caller's conversation, and return the samples that train its assistant's turns."""
    sent = Conversation(read_messages(given), read_tools(tools))
    if len(sent.messages) > MOST_MESSAGES:
        raise InputError(f"training_samples takes at most {MOST_MESSAGES:,} messages")
    drafter = prompter.drafter({"template_kwargs": template_kwargs}, has_tools=bool(sent.tools))
    writer = TurnWriter(drafter, prompter.tails)
    _check_roles(sent.messages, drafter.template.profile.syntax.words)
    trained = [n for n, message in enumerate(sent.messages) if _is_trained(message)]
    if not trained:
        raise PathError("messages", "has no assistant's turn to train")
    messages = [
        writer.markers.separated(each) if each.role == "assistant" else each
        for each in map(_without_weight, sent.messages[: trained[-1] + 1])
    ]
    builder, samples = _SampleBuilder(writer, Conversation(tuple(messages), sent.tools)), []
    while trained:
        turns = builder.next_sample(trained)
        samples.append(sample_of(turns, len(turns)))
        del trained[: len(turns)]
    return samples


class _ShorteningError(Exception):
    """The template fails on a turn only because some earlier messages were left out."""


class _GrownSample(NamedTuple):
    """The turns that were joined into one sample, and their text."""

    turns: list[TurnIds]
    text: str
    # Whether any turn was rendered with messages left out. If so, the sample must be verified.
    is_shortened: bool


class _SampleBuilder:
    """Builds the samples of one conversation."""

    def __init__(self, writer: TurnWriter, conversation: Conversation) -> None:
        self._writer, self._conversation = writer, conversation
        roles = [message.role for message in conversation.messages]
        # The messages before the first reply are never left out.
        self._first_reply = roles.index("assistant")
        # The turns on both sides of a sample's end are each asked for more than once.
        self._written = lru_cache(4)(self._write)

    def next_sample(self, positions: Sequence[int]) -> list[TurnIds]:
        """Return the turns of one sample, which has as many of the leading positions as can join.

        `positions` are those of the assistant's messages that are still to be trained.
        """
        with suppress(_ShorteningError):
            sample = self._grow(positions, _MOST_RENDERED)
            if not sample.is_shortened or self._is_exact(sample, positions):
                return sample.turns
        return self._grow(positions, math.inf).turns

    def _grow(self, positions: Sequence[int], most_rendered: float) -> _GrownSample:
        """Add turn after turn, for as long as each prompt starts with the text before it."""
        # The messages from the first reply up to this position are left out of the renderings.
        resume = self._first_reply
        last = self._written(resume, positions[0])
        turns, texts = [self._turn_ids(last.prompt.ids, last)], [last.whole.text]
        for previous, position in pairwise(positions):
            try:
                if position - resume > most_rendered:
                    # The previous turn is written again, since both texts must lack the same part.
                    resume = previous
                    last = self._written(resume, previous)
                turn = self._written(resume, position)
            except InputError:
                self._written(self._first_reply, position)  # This raises if the turn is at fault.
                raise _ShorteningError from None
            if not turn.prompt.text.startswith(last.whole.text):
                break
            context = self._writer.ids_after(last.whole, turn.prompt, turn.path)
            turns.append(self._turn_ids(context, turn))
            texts.append(turn.whole.text[len(last.whole.text) :])
            last = turn
        return _GrownSample(turns, "".join(texts), is_shortened=resume != self._first_reply)

    def _is_exact(self, sample: _GrownSample, positions: Sequence[int]) -> bool:
        """Return whether whole renderings give the sample this text, and end it at this turn."""
        count = len(sample.turns)
        if sample.text != self._written(self._first_reply, positions[count - 1]).whole.text:
            return False
        if count == len(positions):
            return True
        following = self._written(self._first_reply, positions[count])
        return not following.prompt.text.startswith(sample.text)

    def _write(self, resume: int, position: int) -> WrittenTurn:
        """Write the turn at `position`, without the messages from the first reply to `resume`."""
        messages, tools = self._conversation.messages, self._conversation.tools
        shown = messages[: self._first_reply] + messages[resume : position + 1]
        return self._writer.write(Conversation(shown, tools))

    def _turn_ids(self, context: "array[int]", turn: WrittenTurn) -> TurnIds:
        """Return a turn's ids after the `context` ids, with all of its reply trained."""
        reply = self._writer.ids_after(turn.prompt, turn.whole, turn.path)
        return TurnIds(context + reply, b"\1" * len(reply), array("f", [math.nan]) * len(reply))


def _check_roles(messages: Sequence[Message], template_words: frozenset[str]) -> None:
    """Refuse unknown roles. Many templates print any role, so `Assistant` would go untrained."""
    for message in messages:
        if message.role == "model" or not (message.role in ROLES or message.role in template_words):
            problem = f"is {message.role[:40]!a}; use system, user, assistant or tool"
            raise PathError(f"{message.path}.role", problem)


def _is_trained(message: Message) -> bool:
    weight = message.extras.unknown.get("weight", 1)
    if message.role == "assistant" and weight not in (0, 1):
        raise PathError(f"{message.path}.weight", "must be 0 or 1")
    return message.role == "assistant" and weight == 1


def _without_weight(message: Message) -> Message:
    """Remove a message's `weight`, which even a template that prints every key must not show."""
    keys, unknown = message.extras.keys, message.extras.unknown
    if "weight" not in keys:
        return message
    kept = {key: value for key, value in unknown.items() if key != "weight"}
    return replace(message, extras=Extras(tuple(key for key in keys if key != "weight"), kept))
