"""Extends the ids that a model sampled with new messages, for `after_ids` and for rollouts.

The earlier ids must stay exactly as they are, so only the text that follows them is encoded. The
template is given a *stand-in* for the sampled turn, which holds only the placeholder SAMPLED:

    the earlier ids   ...<|im_start|>assistant\\nRed
    the rendering     ...<|im_start|>assistant\\nSAMPLED<|im_end|>\\n<|im_start|>user\\nWhy?...
    the new ids                                        <|im_end|>\\n<|im_start|>user\\nWhy?...

If the model had closed its turn itself, the new ids would start after `<|im_end|>`. The messages
before the stand-in are the caller's `history`, or a made-up question if there is no history.
"""

from array import array
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import takewhile
from typing import NamedTuple

from tokenwire.engine._chat.boundaries import ChatBoundaries
from tokenwire.engine._chat.drafting import Draft, Drafter
from tokenwire.engine._chat.rearranging import modernize_calls, pair_results
from tokenwire.engine._chat.tails import TailEncoder
from tokenwire.engine._chat.word_search import WordSearch
from tokenwire.engine._conversation.values import (
    SYSTEM_ROLES,
    Conversation,
    Message,
    Tool,
    ToolCall,
)
from tokenwire.engine._decoding.detokenizer import Detokenizer
from tokenwire.engine._errors import InputError, UnsupportedError
from tokenwire.engine._spec.spec import Spec
from tokenwire.engine._template import probes
from tokenwire.engine._template.dialect import SLOTS
from tokenwire.engine._template.spelling import with_model_call_ids
from tokenwire.engine._template.transitions import NEXT_SLOTS, SAMPLED, Transition, sampled_calls
from tokenwire.engine._template.turns import TurnFormat

_QUESTION = (probes.asks(),)
_SAMPLED_TEXT = probes.says("assistant", SAMPLED)
_NEW_ROLES = ("user", "tool", "system", "developer", "function")
# At most this many ids of white space are expected after the end of a sampled turn.
_SPACE_IDS = 8
# The search for tools' names first decodes this many of the earlier ids.
_FIRST_IDS = 4096


class PromptPiece(NamedTuple):
    """The draft of some messages, and the ids that it adds to the prompt."""

    draft: Draft
    # The position in the draft's text at which `ids` start. It is 0 without `after_ids`.
    new_start: int
    ids: "array[int]"


class NextTurn:
    """Makes the ids that follow the `earlier` ids in one call."""

    def __init__(
        self,
        drafter: Drafter,
        spec: Spec,
        detokenizer: Detokenizer,
        tails: TailEncoder,
        earlier: "array[int]",
    ) -> None:
        self._drafter, self._spec, self._earlier = drafter, spec, earlier
        self._detokenizer, self._tails = detokenizer, tails

    def pieces(self, new: Conversation, history: Sequence[Message]) -> list[PromptPiece]:
        """Render and encode the new messages.

        The result has one piece, unless the template takes only one call in a turn and the sampled
        turn had several. Each call's results then make a piece.
        """
        drafter, messages = self._drafter, new.messages
        # Results of the sampled calls already have the model's ids, so the dialect must not number
        # them again. But if a template shows a new call's name only within its id, the dialect has
        # to make that id. Otherwise the check for omissions would find the name missing.
        scheme = drafter.renderer.dialect.call_id_scheme
        if scheme and (scheme.is_written or not any(message.calls for message in messages)):
            messages = (
                *with_model_call_ids(messages, scheme, sum(len(each.calls) for each in history)),
            )
            dialect = replace(drafter.renderer.dialect, call_id_scheme=None)
            drafter = drafter._replace(renderer=replace(drafter.renderer, dialect=dialect))
        so_far = Conversation(tuple(history or _QUESTION), new.tools)
        boundaries = drafter.template.boundaries.of(drafter.renderer, so_far)
        transition = self._transition(boundaries, messages, has_history=bool(history))
        rounds: list[tuple[Message, Sequence[Message]]] = [(_SAMPLED_TEXT, messages)]
        if transition.has_calls:
            # The model wrote a real call, so OpenAI's older `function_call` must become one too.
            modern = modernize_calls([*history, *messages])
            history, results = modern[: len(history)], modern[len(history) :]
            rounds = _rounds(results, history[-1].calls if history else (), transition)

        pieces: list[PromptPiece] = []
        for n, (sampled, following) in enumerate(rounds, 1):
            each, past, tools = drafter, history[:-1] if history else _QUESTION, new.tools
            # Only the last round gets the real history and tools. Otherwise every round would cost
            # as much as the whole conversation.
            if n < len(rounds):
                renderer = replace(drafter.renderer, add_generation_prompt=False, continued=None)
                each, past = drafter._replace(renderer=renderer), _QUESTION
                tools = tools and (probes.tool(),)
            draft = each.draft(Conversation((*past, sampled, *following), tools), len(past) + 1)
            pieces.append(self._piece(draft, boundaries.turns, transition, is_first=not pieces))
        return pieces

    def needed_history(self, new: Conversation, history: Sequence[Message]) -> Sequence[Message]:
        """Return a history that gives the same pieces, but is shorter if possible.

        Most templates need only the sampled turn. Rendering the rest of a long conversation would
        take most of the call's time.
        """
        own_results = {None, *(call.id for call in history[-1].calls)}
        if any(
            each.role == "assistant" or each.call_id not in own_results for each in new.messages
        ):
            return history
        so_far = Conversation(tuple(history), new.tools)
        boundaries = self._drafter.template.boundaries.of(self._drafter.renderer, so_far)
        if any(transition.depends_on for transition in _transitions(boundaries, new.messages)):
            return history
        return (*_QUESTION, history[-1])

    def lost_tools(self, tools: Sequence[Tool], pieces: Sequence[PromptPiece]) -> list[int]:
        """Return the indexes of the tools whose names are nowhere in the whole prompt."""
        missing = {n: tool.name for n, tool in enumerate(tools) if tool.name}
        for text in self._texts(pieces) if missing else ():
            prompt = WordSearch(text)
            missing = {n: name for n, name in missing.items() if name not in prompt}
            if not missing:
                break
        return [*missing]

    def _texts(self, pieces: Sequence[PromptPiece]) -> Iterator[str]:
        """Yield the new text, and then longer and longer prefixes of the earlier text.

        Tools tend to come first in a prompt, so a short prefix is usually enough.
        """
        yield " ".join([piece.draft.text[piece.new_start :] for piece in pieces])
        length = 0
        while length < len(self._earlier):
            length = 4 * length or _FIRST_IDS
            yield self._decode(self._earlier[:length])

    def _transition(
        self, boundaries: ChatBoundaries, new: Sequence[Message], *, has_history: bool
    ) -> Transition:
        """Return the transition to the first new message, or raise if any cannot be written."""
        transitions = _transitions(boundaries, new)
        if transitions[0].obstacle:
            raise _unsupported(transitions[0].obstacle, "send the whole conversation")
        needs = () if has_history else {transition.depends_on for transition in transitions}
        if "messages" in needs or ("count" in needs and not self._is_first_turn(boundaries.turns)):
            reason = "writes a turn differently according to the messages before it"
            raise _unsupported(reason, "pass those as history")
        return transitions[0]

    def _is_first_turn(self, turns: TurnFormat) -> bool:
        """Return whether the earlier ids hold exactly one turn of the assistant's."""
        return self._decode(self._earlier).count(turns.generation_prompt) == 1

    def _piece(
        self, draft: Draft, turns: TurnFormat, transition: Transition, *, is_first: bool
    ) -> PromptPiece:
        """Return the part of a draft that comes after what the prompt already has."""
        token_start, end = _closing(draft, turns, transition)
        following = draft.conversation.messages[draft.first : draft.first + 1]
        if token_start == end and all(message.role == "assistant" for message in following):
            raise _unsupported("runs two replies together", "send the whole conversation")
        token_id = self._spec.vocabulary.id_of(draft.text[token_start:end])
        is_closed = not is_first or token_id == self._earlier[-1]
        new_start = (
            end
            if is_closed
            else self._resume_position(draft.text, turns, token_start, end, transition.has_calls)
        )
        # The new ids nearly always start at the closing token or right after it. That token can be
        # found among the ids, with no need to compute offsets.
        if new_start in (token_start, end) and token_id in self._spec.vocabulary.added:
            with suppress(ValueError):
                return PromptPiece(
                    draft, new_start, draft.ids[draft.ids.index(token_id) + (new_start == end) :]
                )
        if (ids := self._tails.ids(draft.text, draft.plain, new_start)) is None:
            raise _unsupported("ends a turn inside a token", "send the whole conversation")
        return PromptPiece(draft, new_start, ids)

    def _resume_position(
        self, text: str, turns: TurnFormat, token_start: int, end: int, has_calls: bool
    ) -> int:
        """Return where in `text` the new ids start, by how much of the turn the model wrote.

        `text` starts with SAMPLED, and `text[token_start:end]` is the token that closes that turn.
        For `SAMPLED<|im_end|>\\n...`, the result is `token_start` if the earlier ids end with
        `Red`, and `end + 1` if they end with `Red<|im_end|>\\n`.
        """
        after, token = len(SAMPLED), text[token_start:end]
        ending = self._decode(self._earlier[-(_SPACE_IDS + token_start - after + 1) :])
        bare = ending.rstrip()
        is_closed = bare.endswith((token or text[after:end], *turns.end_tokens))
        is_stopped = self._earlier[-1] in self._spec.eos_ids
        # Gemma 4's `<|tool_response>` ends a turn, but also opens the result. So it is still needed
        # if the model ended the turn another way, unless the next message has an opener of its own.
        lacks_opener = turns.opens_the_next(token) and not bare.endswith(token)
        if lacks_opener and (
            not text.startswith((*turns.tokens,), end) if is_closed else is_stopped
        ):
            return token_start
        if is_closed or (has_calls and not token):
            # The ids may also have some of the white space that follows the turn's end.
            spaces = ending[len(bare) :]
            return end + (len(spaces) if text.startswith(spaces, end) else 0)
        if is_stopped:
            return end
        # The reply was truncated, so the new ids must close its turn.
        return token_start if has_calls or ending.endswith(text[after:token_start]) else after

    def _decode(self, ids: "array[int]") -> str:
        return self._detokenizer.decode(ids, False)


def check_after_ids(new: Sequence[Message], history: Sequence[Message]) -> None:
    """Refuse what is most likely a caller's mistake, such as sending the sampled turn again."""
    for message in new:
        if message.role not in _NEW_ROLES:
            problem = "must be user, tool, system or developer, with after_ids"
            raise InputError(f"{message.path}.role {problem}")
    if history and history[-1].role != "assistant":
        raise InputError("history must end with the assistant's turn that after_ids ends with")


def _transitions(boundaries: ChatBoundaries, new: Sequence[Message]) -> list[Transition]:
    """Return the transition to each new message, or to a user's message if there are none."""
    slots = [SLOTS.get(message.role, "user") for message in new] or ["user"]
    transitions = [boundaries.transition(slot if slot in NEXT_SLOTS else "user") for slot in slots]
    for n, message in enumerate(new):
        # If the template has no place for a later system message, that message becomes the user's.
        if transitions[n].obstacle and message.role in SYSTEM_ROLES:
            transitions[n] = boundaries.transition("user")
    return transitions


def _rounds(
    new: Sequence[Message], sampled: Sequence[ToolCall], transition: Transition
) -> list[tuple[Message, Sequence[Message]]]:
    """Return each stand-in for the sampled calls, with the new messages to render after it."""
    results = [*takewhile(lambda each: each.role == "tool", new)]
    rest = new[len(results) :]
    calls = [ToolCall(call.name, {}, call.id) for call in sampled] or [
        _call_of(result, transition) for result in results
    ]
    if len(calls) == 1 or transition.takes_several_calls:
        return [(sampled_calls(calls, is_null=transition.has_null_content), new)]
    # The template takes only one call in a turn, so each result is rendered after a stand-in for
    # its own call. No stand-in reaches the prompt, since the earlier ids already have all the
    # calls.
    for message in takewhile(lambda each: not each.calls, rest):
        if message.role == "tool":
            raise InputError(f"{message.path} must come with the other results, right at the start")
    paired = [pair for pair in zip(calls, pair_results(calls, results), strict=True) if pair[1]]
    paired[-1][1].extend(rest)
    return [
        (sampled_calls([call], is_null=transition.has_null_content), answers)
        for call, answers in paired
    ]


def _call_of(result: Message, transition: Transition) -> ToolCall:
    """Make up the call that a result answers, for use when there is no history."""
    if transition.repeats_names and result.name is None:
        raise InputError(
            f"{result.path}.name is needed, because the chat template writes it above the "
            "result; give it, or pass history"
        )
    return ToolCall(result.name or probes.NAME, {}, result.call_id or probes.CALL_ID)


def _closing(draft: Draft, turns: TurnFormat, transition: Transition) -> tuple[int, int]:
    """Return the start of the token that closes the stand-in's turn, and the turn's end.

    The token is looked for in the skeleton's prompt, where no caller's text can imitate it.
    """
    text, after = draft.text, len(SAMPLED)
    lead = text[after:] if draft.plan.lead is None else draft.plan.lead
    token_start, end = turns.closing(lead, transition.final_tail)
    if text.startswith(lead[:end], after):
        return after + token_start, after + end
    # The text before the token differs from the skeleton's if it has the call's id.
    token = lead[token_start:end]
    if not token or (start := text.find(token, after)) < 0:
        raise _unsupported("closes this turn in an unusual way", "send the whole conversation")
    return start, start + len(token)


def _unsupported(reason: str, remedy: str) -> UnsupportedError:
    return UnsupportedError(f"after_ids cannot be used: the chat template {reason}; {remedy}")
