"""Reading the JSON in the page's boxes, and saying which box has a mistake and where."""

import json
import re
from typing import Any, Literal

import msgspec
from msgspec import Struct

from tokenwire.server.frontend.requests import Json
from tokenwire.server.listeners.http.playground.chat import ChatMessage, PageChat

Box = Literal["tools", "keywords", "fields"]

_EXAMPLES: dict[Box, str] = {
    "tools": 'a list of objects, such as [{"type": "function", "function": {"name": "brew"}}]',
    "keywords": 'an object, such as {"enable_thinking": false}',
    "fields": 'an object, such as {"tool_call_id": "call00001"}',
}
_PATH = re.compile(r"tools\b|messages\[(\d+)\]\.?")
# How many characters are quoted from where a mistake is.
_QUOTED = 20


class Mistake(Struct):
    """What is wrong in one box."""

    box: Box
    problem: str
    # For a message's other fields, the message's index.
    message: int | None = None


def read_boxes(chat: PageChat) -> tuple[Json, list[Mistake]]:
    """Return a chat as a body of Chat Completions, and the mistakes in all of its boxes."""
    mistakes: list[Mistake] = []

    def read(box: Box, text: str, kind: Any, index: int | None = None) -> Any:
        if not text.strip():
            return None
        try:
            return msgspec.json.decode(text, type=kind)
        except (msgspec.DecodeError, RecursionError):
            mistakes.append(Mistake(box, _problem(box, text), index))
            return None

    messages = []
    for index, boxes in enumerate(chat.messages):
        fields = read("fields", boxes.fields, Json, index) or {}
        if problem := _conflict(boxes, fields):
            mistakes.append(Mistake("fields", problem, index))
        messages.append(_message(boxes, fields))
    body = {
        "messages": messages,
        "tools": read("tools", chat.tools, list[Json]),
        "chat_template_kwargs": read("keywords", chat.keywords, Json),
        "continue_final_message": chat.ending == "continue",
    }
    return body, mistakes


def mistake_at(path: str, problem: str) -> Mistake | None:
    """Return the mistake for a path such as `messages[1].tool_calls`, or None if no box has it."""
    if not (found := _PATH.match(path)):
        return None
    if found[1] is None:
        return Mistake("tools", f"{path} {problem}.")
    return Mistake("fields", f"{path[found.end() :]} {problem}.", int(found[1]))


def _problem(box: Box, text: str) -> str:
    """Say why msgspec refused a text. Python's own parser is asked, since it gives the line."""
    try:
        msgspec.json.decode(text)
    except RecursionError:
        return "This JSON is nested too deeply."
    except msgspec.DecodeError as refusal:
        try:
            json.loads(text)
        except json.JSONDecodeError as error:
            rest = text[error.pos : error.pos + _QUOTED].partition("\n")[0]
            place = f"line {error.lineno}, column {error.colno}" + (f", at {rest}" if rest else "")
            return f"This is not JSON. {error.msg.removesuffix(' at')}: {place}"
        except (ValueError, RecursionError):
            pass
        return f"This is not JSON that a request can have. {refusal}"
    return f"This must be {_EXAMPLES[box]}"


def _conflict(boxes: ChatMessage, fields: Json) -> str | None:
    """Say what the other fields repeat of a message's own boxes, which would then not count."""
    if "role" in fields:
        return 'Remove "role" from here, and choose the role in the list above.'
    if boxes.content and fields.get("content") is not None:
        return 'The message has content in both boxes. Remove "content" here, or the text above.'
    return None


def _message(boxes: ChatMessage, fields: Json) -> Json:
    values = {"role": boxes.role} | fields
    if boxes.content or ("content" in boxes.keys and "content" not in fields):
        values["content"] = boxes.content
    return {key: values[key] for key in boxes.keys if key in values} | values
