"""Makes a conversation's prompt from the ids of the recorded turn that it continues."""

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
from tokenwire.engine._rollouts.keys import ConversationKeys, ReplyKeys, text_of, with_details

if TYPE_CHECKING:
    from tokenwire.engine._chat.prompting import Prompter

_Turn = TypeVar("_Turn")
# Why a prompt could not continue a recorded turn: the template failed, or `max_tokens` was set.
_Hindrance = Literal["template", "truncation"]
# The deepest match may be unusable because of the messages after it, and the match before it may
# then work. If that fails too, the template is at fault, and each further attempt would waste a
# rendering.
_MOST_ATTEMPTS = 2
# This many characters at the end of a reply are compared with the text of this many of its ids.
_ENDING_CHARACTERS, _ENDING_IDS = 32, 256


class RecordedTurn(NamedTuple, Generic[_Turn]):
    """A recorded turn, as the next prompt needs it."""

    turn: _Turn
    # The ids of the turn's whole prompt and of its reply.
    ids: "array[int]"
    # This maps each call's fresh id to the id that the model wrote, or to itself if there is none.
    call_ids: Mapping[str, str]


# A function that returns the latest turn which was recorded under a key.
Find = Callable[[bytes], RecordedTurn[_Turn] | None]


class Origin(Struct, frozen=True, array_like=True):
    """The keys of a turn's request. Comparing them with those of earlier turns explains a fork."""

    tools: bytes
    keywords: bytes
    conversation: bytes
    # If the new messages hold a reply, this is the key of all that comes before the reply. If an
    # earlier turn has that key as its `conversation`, the agent has edited that turn's reply.
    before_unmatched_reply: bytes | None
    # The reason why the turn does not continue a recorded turn that it otherwise could, if any.
    hindrance: _Hindrance | None


class TurnPrompt(NamedTuple, Generic[_Turn]):
    """A new turn's prompt, and all that is needed to record the turn once it has a reply."""

    ids: "array[int]"
    parent: _Turn | None
    # The number of leading ids that come from the parent.
    inherited: int
    reply_keys: ReplyKeys
    origin: Origin


def turn_prompt(
    prompter: "Prompter", conversation: Conversation, options: ChatOptions, find: Find[_Turn]
) -> TurnPrompt[_Turn]:
    """Return a prompt that continues the deepest matching turn, or a fresh one if none matches.

    With `max_tokens` the oldest messages may be dropped, so the prompt is then always fresh.
    """
    messages, is_continued = conversation.messages, bool(options.get("continue_final_message"))
    keys = ConversationKeys(conversation, options.get("template_kwargs"))
    ids, matched, parent, hindrance = _prompt_ids(prompter, conversation, options, keys, find)
    replies = (n for n in range(matched, len(messages)) if messages[n].role == "assistant")
    before_unmatched = next((keys.prefixes[n] for n in replies), None)
    return TurnPrompt(
        ids,
        parent.turn if parent else None,
        len(parent.ids) if parent else 0,
        ReplyKeys(keys.prefixes[-1 - is_continued], text_of(messages[-1]) if is_continued else ""),
        Origin(keys.tools, keys.keywords, keys.prefixes[-1], before_unmatched, hindrance),
    )


def _prompt_ids(
    prompter: "Prompter",
    conversation: Conversation,
    options: ChatOptions,
    keys: ConversationKeys,
    find: Find[_Turn],
) -> tuple["array[int]", int, RecordedTurn[_Turn] | None, _Hindrance | None]:
    """Return the ids, how many messages the parent covers, the parent, and any hindrance."""
    if options.get("max_tokens") is not None:
        return prompter.ids(conversation, options), 0, None, "truncation"
    messages = conversation.messages
    hindrance: _Hindrance | None = None
    for matched, parent in islice(_matches(messages, keys.prefixes, find), _MOST_ATTEMPTS):
        if options.get("continue_final_message") and matched == len(messages):
            if _stops_right_after(prompter, parent.ids, text_of(messages[-1])):
                return parent.ids, matched, parent, None
            continue
        # If the caller is at fault, rendering the whole conversation below raises the error again.
        with suppress(InputError, UnsupportedError):
            ids = _ids_after(prompter, conversation, options, matched, parent)
            return ids, matched, parent, hindrance
        hindrance = "template"
    return prompter.ids(conversation, options), 0, None, hindrance


def _matches(
    messages: Sequence[Message], prefixes: Sequence[bytes], find: Find[_Turn]
) -> Iterator[tuple[int, RecordedTurn[_Turn]]]:
    """Yield each turn that matches, deepest first, with the number of messages up to its end."""
    for count in range(len(messages), 0, -1):
        if (reply := messages[count - 1]).role == "assistant":
            key = prefixes[count]
            details = () if reply.calls else (reply.reasoning or "", *reply.invalid_calls)
            if turn := (any(details) and find(with_details(key, details))) or find(key):
                yield count, turn


def _stops_right_after(prompter: "Prompter", ids: "array[int]", text: str) -> bool:
    """Return whether the ids end with the text, with no end token or white space after it."""
    ending = prompter.detokenizer.decode(ids[-_ENDING_IDS:], False)
    return bool(text) and ending.endswith(text[-_ENDING_CHARACTERS:])


def _ids_after(
    prompter: "Prompter",
    conversation: Conversation,
    options: ChatOptions,
    matched: int,
    parent: RecordedTurn[_Turn],
) -> "array[int]":
    """Return the parent's ids, followed by the ids of the messages after the first `matched`."""
    *earlier, reply = conversation.messages[:matched]
    # The history is rendered but not encoded, and some templates refuse an empty reply in it.
    history = [replace(each, content="-") if each.is_empty_reply else each for each in earlier]
    new = Conversation(conversation.messages[matched:], conversation.tools).without_empty_replies()
    sampled, *rest = (_with_sampled_ids(each, parent.call_ids) for each in (reply, *new.messages))
    return prompter.ids_after(
        parent.ids, [*history, sampled], replace(new, messages=(*rest,)), options
    )


def _with_sampled_ids(message: Message, call_ids: Mapping[str, str]) -> Message:
    """Return a message with the model's own call ids in place of the fresh ones."""
    if message.call_id and message.call_id in call_ids:
        return replace(message, call_id=call_ids[message.call_id])
    if not (message.calls and all(call.id in call_ids for call in message.calls)):
        return message
    # A template may number the results by their calls, whose order the agent may have changed.
    by_id = {call.id: call for call in message.calls}
    calls = (replace(by_id[fresh], id=own) for fresh, own in call_ids.items() if fresh in by_id)
    return replace(message, calls=tuple(calls))
