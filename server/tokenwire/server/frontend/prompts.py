"""Renders a request's prompt with the model's chat template."""

from array import array
from collections.abc import Callable, Collection
from contextlib import suppress
from functools import partial

from tokenwire.engine import ChatOptions, InputError, OmissionError, Tokenizer
from tokenwire.engine.unstable import Conversation, Message, Tool, chat_profile, conversation_ids
from tokenwire.server.frontend.requests import ChatRequest, Json

# The variables by which templates turn reasoning on and off.
_THINKING = "enable_thinking", "thinking"
# The levels of reasoning effort, from the highest to the lowest.
_EFFORTS = "max", "xhigh", "high", "medium", "low", "minimal"


# A function that turns a conversation into a prompt. A rollout's own one starts from recorded ids.
Encode = Callable[[Tokenizer, Conversation, ChatOptions], "array[int]"]


def prompt_of(
    tokenizer: Tokenizer, request: ChatRequest, encode: Encode, max_tokens: int | None = None
) -> "array[int]":
    """Return the prompt's ids. With `max_tokens`, its oldest turns are dropped until it fits."""
    conversation = Conversation(tuple(request.messages), shown_tools(request))
    syntax = chat_profile(tokenizer, has_tools=bool(conversation.tools)).syntax
    keywords = _keywords(request, syntax.names, syntax.tested)
    options = ChatOptions(continue_final_message=request.continues, max_tokens=max_tokens)
    try:
        ids = encode(tokenizer, conversation, options | {"template_kwargs": keywords or None})
    except OmissionError as error:
        raise InputError(f"this model's chat template has no place for {error.summary}") from None
    except InputError:
        # Each template has its own levels of effort, and may refuse any others.
        if not (effort := _nearest_effort(keywords.get("reasoning_effort"), syntax.tested)):
            raise
        keywords["reasoning_effort"] = effort
        ids = encode(tokenizer, conversation, options | {"template_kwargs": keywords})
    if not request.continues and _ends_a_turn(tokenizer, ids):
        opening = _generation_prompt(tokenizer, conversation, keywords)
        if ids[-len(opening) :] != opening:
            ids += opening
    return ids


def truncated(
    tokenizer: Tokenizer, request: ChatRequest, encode: Encode, length: int
) -> "array[int] | None":
    """Return a prompt without its oldest turns, so that a reply fits in the model's `length`.

    Returns None if even the last turn alone is too long.
    """
    room = min(request.options.max_tokens or length // 8, length // 2)
    with suppress(InputError):
        return prompt_of(tokenizer, request, encode, length - room)
    return None


def must_end_reasoning(tokenizer: Tokenizer, request: ChatRequest) -> bool:
    """Return whether any reasoning must be ended at once, because the caller turned it off.

    Some templates cannot turn reasoning off, and some models reason anyway. In a rollout whose
    template has a switch, the model is left alone, since its trainer must see if it disobeys.
    """
    is_turned_on = any(map((request.keywords or {}).get, _THINKING))
    if request.thinks is not False or is_turned_on or request.continues:
        return False
    if not request.options.is_recorded:
        return True
    return chat_profile(tokenizer, has_tools=bool(request.tools)).syntax.names.isdisjoint(_THINKING)


def ids_in_mid_text(tokenizer: Tokenizer, text: str) -> list[int]:
    """Encode a template's text, without the space that some tokenizers add at a text's start."""
    encode = partial(tokenizer.encode_ids, add_special_tokens=False, split_special_tokens=False)
    ids = encode(text).tolist()
    if ids and not text.startswith(" ") and (tokenizer.token_bytes(ids[0]) or b"")[:1] == b" ":
        lead, whole = encode("\n").tolist(), encode(f"\n{text}").tolist()
        if whole[: len(lead)] == lead:
            return whole[len(lead) :]
    return ids


def is_space(tokenizer: Tokenizer, id: int) -> bool:
    """Return whether a token is only white space."""
    return (tokenizer.token_bytes(id) or b"").isspace()


def shown_tools(request: ChatRequest) -> tuple[Tool, ...]:
    """Return the tools to put in the prompt.

    Unless a call is forced, only hiding a tool keeps the model from calling it. A rollout hides
    none, because its turns share the ids in which the tools are shown.
    """
    choice = request.options.tool_choice
    if choice.mode == "required" or choice.names is None or request.options.is_recorded:
        return tuple(request.tools)
    allowed = set(choice.names)
    return tuple(tool for tool in request.tools if tool.name in allowed)


def _keywords(request: ChatRequest, variables: frozenset[str], words: Collection[str]) -> Json:
    """Return the template's variables for a request.

    `variables` are those that the template reads, and `words` are the strings that it tests for.
    """
    keywords: Json = {} if request.thinks is None else dict.fromkeys(_THINKING, request.thinks)
    if request.thinks is False:
        keywords["reasoning_effort"] = "none" if "none" in words else "low"
    elif request.effort:
        keywords["reasoning_effort"] = request.effort
    elif request.thinks and "none" in words and variables.isdisjoint(_THINKING):
        keywords["reasoning_effort"] = "high"  # The effort is this template's only switch.
    return keywords | (request.keywords or {})


def _nearest_effort(asked: object, words: Collection[str]) -> str | None:
    """Return the nearest level of effort that the template names, if it lacks the one asked for."""
    if asked not in _EFFORTS or asked in words:
        return None
    rank = _EFFORTS.index(asked)
    known = (each for each in _EFFORTS if each in words)
    return min(known, key=lambda each: abs(_EFFORTS.index(each) - rank), default=None)


def _ends_a_turn(tokenizer: Tokenizer, ids: "array[int]") -> bool:
    """Return whether a prompt ends with an end token and perhaps white space, so no reply is open.

    Gemma 4's template ends that way after a tool's result, if the call came with text.
    """
    last = (id for id in reversed(ids[-4:]) if not is_space(tokenizer, id))
    return next(last, None) in tokenizer.eos_ids


def _generation_prompt(
    tokenizer: Tokenizer, conversation: Conversation, keywords: Json
) -> "array[int]":
    """Return the ids with which the template opens a reply to a user's message."""
    question = Conversation((Message("user", "Hi"),), conversation.tools)
    closed, opened = (
        conversation_ids(
            tokenizer, question, {"template_kwargs": keywords, "add_generation_prompt": opens}
        )
        for opens in (False, True)
    )
    return opened[len(closed) if opened[: len(closed)] == closed else len(opened) :]
