"""Making the prompt of the page's chat as the front end would, with each message's span.

The page numbers its messages from 1, and so does every text that is made here.
"""

import re
from array import array
from contextlib import suppress

from msgspec import Struct, structs

from tokenwire.engine import ChatOptions, ChatPrompt, InputError, Tokenizer
from tokenwire.engine.unstable import Conversation, PathError
from tokenwire.server.core.catalog import Entry
from tokenwire.server.core.json_fields import read_json, write_json
from tokenwire.server.core.routes import RequestContext
from tokenwire.server.errors import StatusError
from tokenwire.server.frontend.apis.chat_completions import request as chat_completions
from tokenwire.server.frontend.checking import checked
from tokenwire.server.frontend.prompts import prompt_of
from tokenwire.server.frontend.requests import Json
from tokenwire.server.listeners.http.playground.boxes import Mistake, mistake_at, read_boxes
from tokenwire.server.listeners.http.playground.chat import PageChat

_MESSAGE_PATH = re.compile(r"messages\[(\d+)\](?:\.(\w+)|\['(\w+)'\])?")


class ChatForModel(PageChat, kw_only=True):
    """The page's request for a prompt."""

    model: str


class Span(Struct):
    """The range of a prompt's ids that belongs to the message with this number."""

    number: int
    start: int
    end: int


class Prompt(Struct):
    """A chat's prompt. If there are mistakes, it has nothing else."""

    ids: list[int] = []
    spans: list[Span] = []
    # What the template has no place for, such as "tools" or "message 3's name".
    omitted: list[str] = []
    # The numbers of the assistant's empty messages, which the front end leaves out.
    empty: list[int] = []
    tool_count: int = 0
    mistakes: list[Mistake] = []


def make_prompt(entry: Entry, chat: ChatForModel, _: RequestContext) -> tuple[Prompt, int]:
    """Return a chat's prompt or the mistakes in its boxes, and the count of tokens."""
    body, mistakes = read_boxes(chat)
    if mistakes:
        return Prompt(mistakes=mistakes), 0
    try:
        prompt = _prompt(entry.tokenizer, chat, body)
    except (InputError, StatusError) as error:
        if not (mistake := _mistake_behind(error, entry.tokenizer, chat, body)):
            raise
        prompt = Prompt(mistakes=[mistake])
    return prompt, len(prompt.ids)


def _prompt(tokenizer: Tokenizer, chat: PageChat, body: Json) -> Prompt:
    request = checked(chat_completions.read(read_json(write_json(body), chat_completions.Body)))
    thinks = {"on": True, "off": False}.get(chat.thinking)
    request = structs.replace(request, thinks=thinks, effort=chat.effort or None)
    # Only `render_chat` gives spans. It takes JSON, so it gets the JSON of what was checked.
    kept: dict[int, Json] = {}
    for number, (sent, each) in enumerate(zip(body["messages"], request.messages, strict=False), 1):
        if not each.is_empty_reply:
            has_parts = isinstance(sent.get("content"), list) and isinstance(each.content, str)
            kept[number] = sent | {"content": each.content} if has_parts else sent
    numbers, rendered = [*kept], list[ChatPrompt]()

    def encode(_: Tokenizer, __: Conversation, options: ChatOptions) -> "array[int]":
        options = options | {"tools": body["tools"] or None, "strict": False, "return_spans": True}
        if chat.ending == "closed":
            options["add_generation_prompt"] = False
        rendered.append(tokenizer.render_chat([*kept.values()], return_text=False, **options))
        return array("i", rendered[-1].ids)

    try:
        ids = prompt_of(tokenizer, request, encode)
    except InputError as error:
        raise InputError(_with_numbers(str(error), numbers)) from None
    last = rendered[-1]
    return Prompt(
        # `prompt_of` opens the assistant's turn if the template has not.
        ids=(last.ids if chat.ending == "closed" else ids).tolist(),
        spans=[Span(n, *span) for n, span in zip(numbers, last.spans or (), strict=True)],
        omitted=[_with_numbers(path, numbers) for path in last.omitted],
        empty=[n for n in range(1, len(chat.messages) + 1) if n not in kept],
        tool_count=len(request.tools),
    )


def _mistake_behind(
    error: InputError | StatusError, tokenizer: Tokenizer, chat: PageChat, body: Json
) -> Mistake | None:
    """Return the box that caused an error, or None if the template refuses the chat as a whole.

    A template's own error has no path. A box is then at fault if the chat works without it.
    """
    if isinstance(error, PathError):
        return mistake_at(error.path, error.problem)
    if isinstance(error, StatusError):
        path = error.field or ""
        return mistake_at(path, error.message.removeprefix(path).lstrip(": "))
    for key, mistake in (
        ("chat_template_kwargs", Mistake("keywords", f"These keywords are refused: {error}")),
        ("tools", Mistake("tools", f"These tools are refused: {error}")),
    ):
        if body[key]:
            with suppress(InputError):
                _prompt(tokenizer, chat, body | {key: None})
                return mistake
    return None


def _with_numbers(text: str, numbers: list[int]) -> str:
    """Write each path with the page's numbers: `messages[2].name` becomes `message 3's name`."""

    def named(path: re.Match[str]) -> str:
        index = int(path[1])
        if index >= len(numbers):
            return path[0]
        # A key of the caller's own stays in quotes, so that the log leaves it out.
        key = path[2] or (path[3] and f'"{path[3]}"')
        return f"message {numbers[index]}" + (f"'s {key}" if key else "")

    return _MESSAGE_PATH.sub(named, text)
