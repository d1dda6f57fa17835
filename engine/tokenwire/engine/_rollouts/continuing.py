"""Making a conversation's prompt from the ids of the recorded turn that it continues."""

from array import array
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import islice
from typing import TYPE_CHECKING, Generic, Literal, NamedTuple, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from tokenwire.engine._chat.values import ChatOptions
from tokenwire.engine._conversation.values import Conversation, Message
from tokenwire.engine._errors import InputError, UnsupportedError
from tokenwire.engine._rollouts.keys import ConversationKeys, ReplyKeys, text_of

if TYPE_CHECKING:
    from tokenwire.engine._chat.prompting import Prompter

_Turn = TypeVar("_Turn")
_Obstacle = Literal["template", "truncation"]
# If the template cannot go on from the last two turns that match, it can go on from none.
_MOST_ATTEMPTS = 2
_ENDING_CHARACTERS = 32


class Past(NamedTuple, Generic[_Turn]):
    """A recorded turn, as the next prompt needs it."""

    turn: _Turn
    # Its whole prompt and its reply.
    ids: "array[int]"
    # For the fresh id of each of its calls, the id that the model wrote, or else the fresh one.
    call_ids: Mapping[str, str]


# Returns the latest turn that was recorded under a key.
Find = Callable[[bytes], Past[_Turn] | None]


class Origin(Struct, frozen=True, array_like=True):
    """What a turn was asked. Beside that of earlier turns, it shows why the turn forked."""

    # These four are keys.
    tools: bytes
    keywords: bytes
    conversation: bytes
    # Of the messages before the first new one that is the assistant's, if there is one.
    before_unmatched_reply: bytes | None
    # What kept it from going on from a turn that matched.
    obstacle: _Obstacle | None


class TurnPrompt(NamedTuple, Generic[_Turn]):
    ids: "array[int]"
    parent: _Turn | None
    # How many of the ids are the parent's.
    inherited: int
    reply_keys: ReplyKeys
    origin: Origin


def turn_prompt(
    prompter: "Prompter", conversation: Conversation, options: ChatOptions, find: Find[_Turn]
) -> TurnPrompt[_Turn]:
    """Return the prompt that goes on from the deepest turn that matches, or else from nothing.

    With `max_tokens` the oldest messages may be dropped, so that prompt is always made afresh.
    """
    messages, is_continued = conversation.messages, bool(options.get("continue_final_message"))
    keys = ConversationKeys(conversation, options.get("template_kwargs"))
    prefixes = keys.prefixes
    obstacle: _Obstacle | None = None if options.get("max_tokens") is None else "truncation"

    def prompt(ids: "array[int]", matched: int, past: Past[_Turn] | None) -> TurnPrompt[_Turn]:
        replies = (n for n in range(matched, len(messages)) if messages[n].role == "assistant")
        unmatched = next((prefixes[n] for n in replies), None)
        origin = Origin(keys.tools, keys.keywords, prefixes[-1], unmatched, obstacle)
        prefill = text_of(messages[-1]) if is_continued else ""
        reply_keys = ReplyKeys(prefixes[-1 - is_continued], prefill)
        parent, inherited = (past.turn, len(past.ids)) if past else (None, 0)
        return TurnPrompt(ids, parent, inherited, reply_keys, origin)

    for matched, past in islice(
        _matches(messages, prefixes, find), 0 if obstacle else _MOST_ATTEMPTS
    ):
        if is_continued and matched == len(messages):
            if _stops_right_after(prompter, past.ids, text_of(messages[-1])):
                return prompt(past.ids, matched, past)
            continue
        # An error that is the caller's own comes again below, from the whole conversation.
        with suppress(InputError, UnsupportedError):
            return prompt(_ids_after(prompter, conversation, options, matched, past), matched, past)
        obstacle = "template"
    return prompt(prompter.ids(conversation, options), 0, None)


def _matches(
    messages: Sequence[Message], prefixes: Sequence[bytes], find: Find[_Turn]
) -> Iterator[tuple[int, Past[_Turn]]]:
    """Yield each turn that matches, deepest first, with the number of messages up to its end."""
    for count in range(len(messages), 0, -1):
        if messages[count - 1].role == "assistant" and (past := find(prefixes[count])):
            yield count, past


def _stops_right_after(prompter: "Prompter", ids: "array[int]", text: str) -> bool:
    """Whether the ids end with the text, with no end token or white space after it."""
    ending = prompter.detokenizer.decode(ids[-8 * _ENDING_CHARACTERS :], False)
    return bool(text) and ending.endswith(text[-_ENDING_CHARACTERS:])


def _ids_after(
    prompter: "Prompter",
    conversation: Conversation,
    options: ChatOptions,
    matched: int,
    past: Past[_Turn],
) -> "array[int]":
    *earlier, reply = conversation.messages[:matched]
    # The history is rendered but not encoded, and some templates refuse an empty reply in it.
    history = [replace(each, content="-") if each.is_empty_reply else each for each in earlier]
    new = Conversation(conversation.messages[matched:], conversation.tools).without_empty_replies()
    sampled, *rest = (_with_sampled_ids(each, past.call_ids) for each in (reply, *new.messages))
    return prompter.ids_after(
        past.ids, [*history, sampled], replace(new, messages=(*rest,)), options
    )


def _with_sampled_ids(message: Message, call_ids: Mapping[str, str]) -> Message:
    """Return a call or a result under the id that the model wrote, in place of the fresh one."""
    if message.call_id and message.call_id in call_ids:
        return replace(message, call_id=call_ids[message.call_id])
    if not (message.calls and all(call.id in call_ids for call in message.calls)):
        return message
    # A template may number the results by their calls, whose order the agent may have changed.
    by_id = {call.id: call for call in message.calls}
    calls = (replace(by_id[fresh], id=own) for fresh, own in call_ids.items() if fresh in by_id)
    return replace(message, calls=tuple(calls))
