"""Joins neighbouring messages into one, with a blank line between their texts.

    {"role": "user", "content": "Hi"} and {"role": "user", "content": "Anyone there?"}
    become {"role": "user", "content": "Hi\\n\\nAnyone there?"}

Joining comes after spelling and marking, so each text keeps the mark of its own message.
"""

from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import Any

from tokenwire.engine._conversation.openai import REASONING_KEYS
from tokenwire.engine._conversation.values import Json, Message
from tokenwire.engine._template.jinja.shadows import join

_BLANK_LINE = "\n\n"


def joined(spelt: list[Json], messages: Sequence[Message]) -> list[Json]:
    """Join each object in `spelt` to the one before it, if its message has `joins_previous`."""
    groups: list[list[Json]] = []
    for each, message in zip(spelt, messages, strict=True):
        if message.joins_previous:
            groups[-1].append(each)
        else:
            groups.append([each])
    return [group[0] if len(group) == 1 else _as_one(group) for group in groups]


def _as_one(group: list[Json]) -> Json:
    """Join messages' content, calls and reasoning. Any other key keeps its first value."""
    values: dict[str, list[Any]] = {}
    for message in group:
        for key, value in message.items():
            values.setdefault(key, []).append(value)
    one = {key: each[0] for key, each in values.items()}
    if contents := [each for each in values.get("content", ()) if each not in (None, "", [])]:
        one["content"] = contents[0] if len(contents) == 1 else _content(contents)
    if "tool_calls" in values:
        one["tool_calls"] = [call for calls in values["tool_calls"] for call in calls]
    return one | {key: _text(values[key]) for key in REASONING_KEYS if key in values}


def _content(contents: list[Any]) -> str | list[Json]:
    """Join several contents into a string if all are strings, and otherwise into parts."""
    if all(isinstance(each, str) for each in contents):
        return _text(contents)
    parts: list[Json] = []
    for is_text, run in groupby((part for each in contents for part in _parts(each)), _is_text):
        some = [*run]
        parts += [{"type": "text", "text": _text(p["text"] for p in some)}] if is_text else some
    return parts


def _parts(content: Any) -> list[Json]:
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def _is_text(part: Json) -> bool:
    return bool(part["type"] == "text")


def _text(texts: Iterable[str]) -> str:
    return join(_BLANK_LINE, [*filter(None, texts)])
