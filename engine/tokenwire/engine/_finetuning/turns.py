"""Writes one assistant's turn as the model would generate it.

The conversation is rendered twice: up to the turn, which gives the prompt, and through the turn.

    the prompt         ...Tea?<|end|><|assistant|>
    through the turn   ...Tea?<|end|><|assistant|>Yes<|end|>\\n
    the reply                                     Yes<|end|>

A template may write earlier turns differently in the two renderings. So they are aligned by the
*header*, which is the template's own text after the prompt's last message. If the template drops
the reasoning, or its prompt and its turn disagree about the markers, this module writes the
reasoning itself:

    the prompt         ...Tea?<|end|><|assistant|><think>
    through the turn   ...Tea?<|end|><|assistant|>Yes<|end|>\\n
    the reply                                            Hm</think>Yes<|end|>

All the texts are traced, so that a control token in a message stays plain text.
"""

from array import array
from collections.abc import Iterator
from dataclasses import replace as replace_fields
from typing import NamedTuple

from msgspec.structs import replace

from tokenwire.engine._chat.drafting import Draft, Drafter
from tokenwire.engine._chat.omissions import omissions_in, omitted, tools_lost_from
from tokenwire.engine._chat.tails import TailEncoder
from tokenwire.engine._conversation.openai import REASONING_KEYS
from tokenwire.engine._conversation.values import Conversation, Message, PathError
from tokenwire.engine._errors import OmissionError
from tokenwire.engine._finetuning.reasoning import PromptEnding, ReasoningFinder
from tokenwire.engine._pipeline.finder import StringSearcher
from tokenwire.engine._pipeline.general import PlainSpans
from tokenwire.engine._template import probes
from tokenwire.engine._template.dialect import slot_of
from tokenwire.engine._template.jinja.shadows import StringKind, join, mark_of, marked, marked_runs
from tokenwire.engine._template.turns import TurnFormat, gap_after, tokens_in

# These keys hold all that a model generates. The empty key means the whole message.
_GENERATED_KEYS = frozenset(
    {"", "content", "tool_calls", "function_call", "invalid_tool_calls", *REASONING_KEYS}
)
# Gateways such as OpenRouter and LiteLLM put reasoning under these keys, mostly as a second copy.
_FOREIGN_REASONING_KEYS = ("reasoning_details", "thinking_blocks")
_ASSISTANTS = mark_of(0, StringKind.TEXT, is_assistants=True)


class EncodedText(NamedTuple):
    """A text, the ranges in which its control tokens are plain text, and its ids."""

    text: str
    plain: PlainSpans
    ids: "array[int]"


class WrittenTurn(NamedTuple):
    """One assistant's turn, encoded with and without its reply. `path` names its message."""

    path: str
    prompt: EncodedText
    # The prompt and the reply, as one text.
    whole: EncodedText


class _RenderedReply(NamedTuple):
    """A turn as the template writes it, after the header and through the stop token."""

    text: str
    # Whether the text follows the whole prompt, and not just the part before its reasoning markers.
    follows_prompt: bool
    lost_keys: list[str]


class TurnWriter:
    """Writes turns with one template, under one call's options."""

    def __init__(self, drafter: Drafter, tails: TailEncoder) -> None:
        # Asking for spans makes the drafter trace its text.
        self._prompting = drafter._replace(returns_spans=True)
        renderer = replace_fields(drafter.renderer, add_generation_prompt=False)
        self._completing = self._prompting._replace(renderer=renderer)
        self._template, self._tails = drafter.template, tails
        self.markers = ReasoningFinder(drafter.template.profile)

    def write(self, conversation: Conversation) -> WrittenTurn:
        """Write the last message, which is an assistant's. Raises if any of it would be lost."""
        *earlier, turn = conversation.messages
        if not earlier:
            raise PathError(turn.path, "has no prompt; put a message before it, or set weight to 0")
        for key in _FOREIGN_REASONING_KEYS:
            if turn.extras.unknown.get(key) and not turn.reasoning:
                raise PathError(f"{turn.path}.{key}", "is not read; send it as reasoning_content")
        prompt = self._prompting.draft(Conversation(tuple(earlier), conversation.tools))
        try:
            omitted([prompt], conversation.tools, tools_lost_from(prompt), None)
        except OmissionError as error:
            raise _untrainable(turn.path, f"leaves {error.summary} out of its prompt") from None
        traced = join("", [prompt.rendering.text, self._reply(prompt, conversation)])
        ids, plain = self._template.sanitizer.encode(traced, only_special=False)
        return WrittenTurn(
            turn.path,
            EncodedText(prompt.text, prompt.plain, prompt.ids),
            EncodedText(str.__str__(traced), plain, ids),
        )

    def ids_after(self, start: EncodedText, whole: EncodedText, path: str) -> "array[int]":
        """Return the ids that `whole` adds to `start`, whose text is a prefix of its own."""
        if whole.ids[: len(start.ids)] == start.ids:
            return whole.ids[len(start.ids) :]
        if (ids := self._tails.ids(whole.text, whole.plain, len(start.text))) is None:
            raise _untrainable(path, "starts or ends the turn inside a token")
        return ids

    def _reply(self, prompt: Draft, conversation: Conversation) -> str:
        """Return the traced text that the model should generate after the prompt."""
        *earlier, turn = conversation.messages
        header = prompt.text[_end_of_messages(prompt, len(_arranged(prompt))) :]
        ending, reasoning = self.markers.ending_of(header), (turn.reasoning or "").strip()
        reply = self._as_written(conversation, header, ending)
        has_reasoning = _holds(reply.text, reasoning) and "reasoning_content" not in reply.lost_keys
        is_left_open = ending.opening and not self.markers.is_closed_in(reply.text)
        if reply.follows_prompt and has_reasoning and not is_left_open:
            return _checked(reply, turn)

        if reasoning and not self.markers.exist:
            raise _untrainable(turn.path, "has no place for reasoning")
        if reasoning and ending.closing:
            raise _untrainable(
                turn.path,
                "turns reasoning off in the prompt, and the turn has some; turn it on in "
                "template_kwargs, where most templates take enable_thinking or thinking",
            )
        if reasoning:
            bare = Conversation((*earlier, replace(turn, reasoning=None)), conversation.tools)
            reply = self._as_written(bare, header, ending)
        text = _checked(reply, turn)
        rest = text[self.markers.empty_length(text) :]
        if not (reasoning or ending.opening):
            return rest
        before, after = self.markers.around(ending)
        # The template may have its own white space after the markers, or before a call.
        if rest[:1].isspace():
            after = after.rstrip()
        return join("", [before, marked(reasoning, _ASSISTANTS), after, rest])

    def _as_written(
        self, conversation: Conversation, header: str, ending: PromptEnding
    ) -> _RenderedReply:
        """Return the last turn as the template writes it. `header` is how its prompt ends."""
        draft, turn = self._completing.draft(conversation), conversation.messages[-1]
        messages = _arranged(draft)
        if turn.calls and len(messages[-1].calls) < len(turn.calls):
            raise _untrainable(turn.path, "takes only one call in a turn")
        turns = self._template.boundaries.of(self._prompting.renderer, conversation).turns
        start = _end_of_messages(draft, len(messages) - 1)
        found = _header_in(draft.text[start:], header, ending, turns)
        if found is None or messages[-1].joins_previous:
            raise _untrainable(turn.path, "does not write the turn after its generation prompt")
        start += len(found)
        end = max(start, _end_of_messages(draft, len(messages)))
        closing = self._closing(draft.text[end:], turn, turns)
        last = len(conversation.messages) - 1
        lost = [each.key for each in omissions_in(draft) if each.position == last]
        return _RenderedReply(
            join("", [draft.rendering.text[start:end], closing]), found == header, lost
        )

    def _closing(self, tail: str, turn: Message, turns: TurnFormat) -> str:
        """Return what the model writes after the turn's last text, through a stop token.

        `tail` is what the template writes there. GLM's has no stop token, since that model stops
        at the token that opens the next turn.
        """
        slot, stops = slot_of(turn), StringSearcher(turns.end_tokens | turns.eos_tokens)
        # A stop token is preferred, since in Harmony a token that only ends a message may come
        # first.
        for _, end in (*StringSearcher(turns.eos_tokens).find_all(tail), *stops.find_all(tail)):
            return tail[:end]
        prober = probes.Prober(self._prompting.renderer, (probes.tool(),) if turn.calls else ())
        for token in tokens_in(gap_after(prober, probes.around(slot, probes.TEXT), 1), stops):
            return tail + token
        # Some templates end a list of calls only if it has several.
        calls = self._template.profile.reply_format.calls if turn.calls else ()
        unclosed = calls[0].last if calls and calls[0].last.strip() not in tail else ""
        token_start, end = turns.closing(tail, turns.final_tails[slot])
        if token_start < end and not unclosed:
            return tail[:end]
        if not (eos := self._template.tokens.named.get("eos_token")):
            raise _untrainable(turn.path, "writes no stop token, and the model has no eos_token")
        return tail.rstrip() + unclosed + eos


def _header_in(text: str, header: str, ending: PromptEnding, turns: TurnFormat) -> str | None:
    """Return the part of a prompt's header that a turn's text starts with, or None if none fits."""
    bare = header.removesuffix(ending.opening + ending.closing)
    for form in header, bare, bare.rstrip():
        if text.startswith(form):
            return form
    # After a tool's result, some templates continue the same turn, and omit the header's last
    # token.
    at = max(map(header.rfind, turns.tokens), default=-1)
    goes_on = at >= 0 and text.startswith(header[:at]) and not text.startswith((*turns.tokens,), at)
    return header[:at] if goes_on else None


def _arranged(draft: Draft) -> tuple[Message, ...]:
    return draft.plan.apply(draft.conversation).messages


def _end_of_messages(draft: Draft, count: int) -> int:
    """Return where the text of the first `count` messages ends in a traced draft."""
    found = marked_runs(draft.rendering.text)
    return max((each.end for each in found if each.message < count), default=0)


def _checked(reply: _RenderedReply, turn: Message) -> str:
    """Return the reply's text, or raise if it lacks any part of the turn."""
    lost = [key for key in reply.lost_keys if key in _GENERATED_KEYS]
    # Omissions are found with placeholders, so they miss text that a template removes at a marker.
    if not all(_holds(reply.text, text) for text in _texts(turn)):
        lost.append("content")
    if lost:
        raise _untrainable(turn.path, f"leaves out its {lost[0]}" if lost[0] else "leaves it out")
    return reply.text


def _texts(turn: Message) -> Iterator[str]:
    """Yield each text of the content. A part of another kind has its text under its own keys."""
    if isinstance(turn.content, str):
        yield turn.content
    for part in turn.content if isinstance(turn.content, tuple) else ():
        values = part.extras.unknown.values() if part.text is None else [part.text]
        yield from map(str, values)


def _holds(reply: str, text: str) -> bool:
    """Return whether a reply has a text, ignoring white space, which templates trim and replace."""
    return text in reply or "".join(text.split()) in "".join(str.split(reply))


def _untrainable(path: str, reason: str) -> PathError:
    return PathError(path, f"cannot be trained, because the chat template {reason}")
