"""Renders and encodes one conversation, under one call's options.

The result is a *draft* and not yet a prompt, because the caller may still drop turns, join it to
earlier ids, or refuse it for its omissions.
"""

from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from typing import NamedTuple

import msgspec

from tokenwire.engine._budget import spend
from tokenwire.engine._chat import rare_values
from tokenwire.engine._chat.planning import ChatPlan
from tokenwire.engine._chat.spans import Span, find_spans
from tokenwire.engine._chat.templates import ChatTemplate
from tokenwire.engine._conversation.values import Conversation, Message
from tokenwire.engine._errors import InputError, UnsupportedError
from tokenwire.engine._pipeline.general import Pipeline, PlainSpans
from tokenwire.engine._template.jinja.running import Rendering
from tokenwire.engine._template.renderer import Renderer
from tokenwire.engine._template.spelling import spell_messages
from tokenwire.engine._template.transitions import SAMPLED


class Draft(NamedTuple):
    """A conversation, rendered and encoded."""

    # This has its rare values converted, but is not yet rearranged by the plan.
    conversation: Conversation
    plan: ChatPlan
    rendering: Rendering
    # With `after_ids`, `first` is the position of the first new message, and `start` is where
    # `text` starts in the rendering. Otherwise both are 0.
    first: int
    start: int
    text: str
    # The ranges of `text` in which control tokens were encoded as plain text.
    plain: PlainSpans
    ids: "array[int]"


class Drafter(NamedTuple):
    """Makes drafts with one template, under one call's options."""

    template: ChatTemplate
    renderer: Renderer
    pipeline: Pipeline
    sanitizes: bool
    # Whether to sanitize only the special tokens, which is what `split_special_tokens` asks for.
    only_special: bool
    returns_spans: bool

    def draft(self, conversation: Conversation, first: int = 0) -> Draft:
        """Adapt, render and encode a conversation.

        With `after_ids`, `first` is the position of the first new message, and the draft's text
        starts at the placeholder SAMPLED in the message before that one.
        """
        conversation = rare_values.settle_rare_values(self.renderer, conversation)
        try:
            return self._draft(conversation, first)
        except InputError as error:
            self._name_a_faulty_message(conversation, error)
            mended = rare_values.empty_bad_arguments(self.renderer, conversation)
            if mended == conversation:
                raise
        return self._draft(mended, first)

    def spans(self, draft: Draft, new_start: int, end: int) -> dict[str, Span]:
        """Map the path of each message that is shown after `new_start` to its range of ids.

        `new_start` is a position in the draft's text. `end` is the index in the whole prompt at
        which the draft's ids end.
        """
        messages, rendering = draft.plan.apply(draft.conversation).messages, draft.rendering
        turns = self.template.boundaries.of(self.renderer, draft.conversation).turns
        is_tagged = self.template.profile.syntax.has_generation_tags
        found = find_spans(
            rendering.text, messages, turns, rendering.generated if is_tagged else None
        )
        tokens = self.pipeline.tokens(draft.text, draft.plain)
        shift, spans = end - len(tokens.ids), {}
        # A message that was split has several spans, and keeps the first.
        for message, (left, right) in reversed([*zip(messages, found, strict=True)]):
            left, right = left - draft.start, right - draft.start
            if left < right and right > new_start:
                first, last = bisect_right(tokens.ends, left), bisect_left(tokens.starts, right)
                spans[message.path] = first + shift, last + shift
        return spans

    def _draft(self, conversation: Conversation, first: int) -> Draft:
        """Make a draft, tracing it only if spans are wanted or a control token may be forged."""
        renderer, sanitizer = self.renderer, self.template.sanitizer
        plan = self.template.planner.plan(renderer, conversation, first)
        arranged = plan.apply(conversation)
        looks_forged = self.sanitizes and (
            plan.control_ids is None or sanitizer.search.may_be_in(conversation, renderer.keywords)
        )
        rendering = renderer.render(arranged, traced=self.returns_spans or looks_forged)
        start = _start_of_sampled(rendering.text) if first else 0
        text = str.__str__(rendering.text)[start:]
        spend(len(text) * self.pipeline.character_cost)
        if not looks_forged:
            ids = self.pipeline.prompt_ids(text)
            if not self.sanitizes or sanitizer.are_all_genuine(text, ids, plan.control_ids):
                return Draft(conversation, plan, rendering, first, start, text, (), ids)
            if not self.returns_spans:
                rendering = renderer.render(arranged, traced=True)
        traced = rendering.text[start:] if start else rendering.text
        ids, plain = sanitizer.encode(traced, only_special=self.only_special)
        return Draft(conversation, plan, rendering, first, start, str.__str__(traced), plain, ids)

    def _name_a_faulty_message(self, conversation: Conversation, error: InputError) -> None:
        """Raise a more helpful error than `error` if one of the messages explains the failure."""
        messages = conversation.messages
        for message, spelt in zip(
            messages, spell_messages(messages, self.renderer.dialect), strict=True
        ):
            for key, value in spelt.items():
                if _has_surrogate([key, value]):
                    raise InputError(f"{key_path(message, key)} has a lone surrogate") from None
        for message in messages:
            if message.is_blank and message.content is None:
                raise InputError(f"{message.path}.content is missing, and so {error}") from None
        calls = [call for message in messages for call in message.calls if call.path]
        if calls and not self.template.profile.features.tool_calls:
            remedy = f"it has no place for a call such as {calls[0].path}, so use one that has"
            raise InputError(f"{error}; {remedy}") from None


def key_path(message: Message, key: str) -> str:
    """Return the path of one of a message's keys, such as `messages[2].content`."""
    # Any other key is the caller's own text, so it is quoted and escaped to be safe in a log.
    return f"{message.path}.{key}" if key in _USUAL_KEYS else f"{message.path}[{key[:100]!a}]"


_USUAL_KEYS = frozenset({
    "content", "function_call", "invalid_tool_calls", "name", "output", "reasoning", "refusal",
    "reasoning_content", "role", "text", "thinking", "tool_call_id", "tool_calls", "value",
})  # fmt: skip


def _has_surrogate(value: Sequence[object]) -> bool:
    try:
        msgspec.json.encode(value)
    except UnicodeError:
        return True
    except (ValueError, RecursionError):
        pass
    return False


def _start_of_sampled(text: str) -> int:
    """Return the position of SAMPLED, which must be in the text exactly once."""
    start = text.find(SAMPLED)
    if start < 0 or text.find(SAMPLED, start + 1) >= 0:
        raise UnsupportedError(
            "after_ids cannot be used: the chat template drops or repeats the turn that the new "
            "messages answer; send the whole conversation"
        )
    return start
