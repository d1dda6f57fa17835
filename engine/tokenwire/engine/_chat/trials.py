"""What no dialect can foresee is tried on the template itself, one value at a time.

These change the messages that they are given.
"""

import json
import re
from typing import Any

from tokenwire.engine._chat import probes
from tokenwire.engine._chat.dialect import Slot, slot_of
from tokenwire.engine._chat.messages import (
    MEDIA,
    TEXT_KEYS,
    Arguments,
    Conversation,
    Message,
    functions,
    has_parts,
)
from tokenwire.engine._chat.renderer import Renderer
from tokenwire.engine._errors import InputError

_REPR = re.compile(r"(\[|': )'qz|\{'type': ")
_SOME_TEXT = {"type": "text", "text": probes.TEXT}


def try_unusual_values(renderer: Renderer, conversation: Conversation) -> None:
    for index in sorted(conversation.unusual):
        message = conversation.messages[index]
        if _mend_calls(renderer, message, dict):
            conversation.emptied.add(index)
        if not isinstance(content := message.get("content", ""), str):
            slot = slot_of(message)
            if has_parts(message):
                path = f"messages[{index}].content"
                content[:] = [
                    _placed(renderer, slot, p, f"{path}[{n}]") for n, p in enumerate(content)
                ]
            elif not _takes_data(renderer, slot, content):
                try:
                    message["content"] = json.dumps(content, ensure_ascii=False)
                except ValueError as error:
                    raise InputError(f"messages[{index}].content: {error}") from None


def try_all_arguments(renderer: Renderer, conversation: Conversation) -> bool:
    """After the template has raised. Returns whether any were at fault, and are now empty."""
    before = _arguments_of(conversation)
    for index, message in enumerate(conversation.messages):
        if _mend_calls(renderer, message, ()):
            conversation.emptied.add(index)
    return any(old is not new for old, new in zip(before, _arguments_of(conversation), strict=True))


def _arguments_of(conversation: Conversation) -> list[Any]:
    return [f.get("arguments") for message in conversation.messages for f in functions(message)]


def _mend_calls(renderer: Renderer, message: Message, trusted: type | tuple[()]) -> bool:
    """Empty the arguments that raise or vanish. Returns whether that lost anything."""
    lost = False
    for function in functions(message):
        value = function["arguments"].value if "arguments" in function else None
        if isinstance(value, trusted):
            continue
        mended = function | {"arguments": Arguments({})}
        as_given, as_empty = (_render_call(renderer, each) for each in (function, mended))
        if as_empty and (not as_given or (value and as_given == as_empty)):
            function |= mended
            lost |= bool(value)
    return lost


def _render_call(renderer: Renderer, function: dict[str, Any]) -> str:
    calling = probes.says("assistant", "", tool_calls=[probes.call() | {"function": function}])
    return _attempt(renderer, [probes.asks(), calling, probes.result()])


def _attempt(renderer: Renderer, probe: list[Message]) -> str:
    # The caller's tools could make each trial as dear as the whole conversation.
    tools = renderer.variables["tools"] and [probes.tool()]
    return renderer.probing(tools=tools).attempt(probe)


def _placed(renderer: Renderer, slot: Slot, part: dict[str, Any], path: str) -> dict[str, Any]:
    """The part, under a type that the template shows."""
    kind = part["type"]
    if kind == "text":
        return part
    without = _attempt(renderer, probes.around(slot, [_SOME_TEXT]))
    for each in part, *([part | {"type": MEDIA[kind]}] if kind in MEDIA else []):
        text = _attempt(renderer, probes.around(slot, [each, _SOME_TEXT]))
        if probes.TEXT in text and text.split() != without.split() and repr(each) not in text:
            return each
    if kind in TEXT_KEYS and isinstance(part.get(TEXT_KEYS[kind]), str):
        return {"type": "text", "text": part[TEXT_KEYS[kind]]}
    raise InputError(
        f"{path} is a part of type {kind[:100]!r}, which the chat template cannot place"
    )


def _takes_data(renderer: Renderer, slot: Slot, content: Any) -> bool:
    """Whether the template shows all of a number, an object or a list, and not as Python would."""
    text = _attempt(renderer, probes.around(slot, content))
    if not text or text == _attempt(renderer, probes.around(slot, "")):
        return False
    if not isinstance(content, dict | list):
        return True
    markers = probes.Markers()

    def marked(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: item if key == "type" else marked(item) for key, item in value.items()}
        return list(map(marked, value)) if isinstance(value, list | tuple) else markers.new()

    text = _attempt(renderer, probes.around(slot, marked(content)))
    return bool(text) and not markers.missing_from(text) and not _REPR.search(text)
