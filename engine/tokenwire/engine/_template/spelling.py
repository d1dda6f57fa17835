"""Writes a typed conversation as the JSON values that one template takes. This is *spelling*.

For a template that takes only strings and ids of nine characters:

    Message("tool", (Part("text", "21 °C"),), call_id="call_abc123")
    becomes {"role": "tool", "content": "21 °C", "tool_call_id": "3d62e741f"}
"""

import json
import re
from collections.abc import Sequence
from itertools import count
from typing import Any

from msgspec.structs import replace

from tokenwire.engine._conversation.call_ids import shortened
from tokenwire.engine._conversation.values import (
    NO_EXTRAS,
    TEXT_KEYS,
    Content,
    Data,
    Json,
    Message,
    Part,
    Tool,
    ToolCall,
)
from tokenwire.engine._template.dialect import (
    TOOL_DEFAULTS,
    CallIdScheme,
    Dialect,
    Sent,
    Slot,
    slot_of,
)


def spell_messages(messages: Sequence[Message], dialect: Dialect) -> list[Json]:
    """Return a fresh JSON object for each message, in the form that the dialect asks for."""
    speller = _Speller(dialect)
    return [speller.message(message, index) for index, message in enumerate(messages)]


def spell_tools(tools: Sequence[Tool], dialect: Dialect) -> list[Json]:
    """Return each tool's JSON, with a default for any missing key that the dialect requires."""

    def completed(definition: Json) -> Json:
        if not (dialect.tool_keys and isinstance(function := definition.get("function"), dict)):
            return definition
        missing = {
            key: TOOL_DEFAULTS[key] for key in dialect.tool_keys if function.get(key) is None
        }
        return definition | {"function": function | missing}

    return [completed(tool.definition) for tool in tools]


def with_model_call_ids(
    messages: Sequence[Message], scheme: CallIdScheme, earlier_calls: int
) -> list[Message]:
    """Return the messages with the call ids that the model would write, in results too.

    `earlier_calls` is the number of calls that the conversation has before these messages.
    """
    numbers, renamed = count(scheme.first_number + earlier_calls), []
    ids: dict[str, str | None] = {}
    for message in messages:
        numbers = count(scheme.first_number) if scheme.restarts else numbers
        calls = [
            replace(call, id=_model_call_id(call, scheme, next(numbers))) for call in message.calls
        ]
        ids |= {old.id: new.id for old, new in zip(message.calls, calls, strict=True) if old.id}
        call_id = ids.get(message.call_id or "", message.call_id)
        renamed.append(replace(message, calls=tuple(calls), call_id=call_id))
    return renamed


def spell_part(part: Part) -> Json:
    """Return a part as JSON, such as `{"type": "text", "text": "Hi"}`."""
    text = {} if part.text is None else {TEXT_KEYS[part.kind]: part.text}
    return part.extras.fill({"type": part.kind} | text)


class _Speller:
    """Spells one conversation's messages in order, so that a result can refer to its call."""

    def __init__(self, dialect: Dialect) -> None:
        self._dialect = dialect
        # This maps the caller's id of a call to its name and to the id that the template gets. If
        # two calls share an id, the later one counts.
        self._calls: dict[str, tuple[str, str]] = {}
        self._numbers = count(dialect.call_id_scheme.first_number if dialect.call_id_scheme else 0)

    def message(self, message: Message, index: int) -> Json:
        """Return the JSON for the next message, which is at `index` in the conversation."""
        dialect, content = self._dialect, message.content
        if message.role == "developer":
            message = replace(message, role=dialect.developer[index > 0])
        spelt: Json = {"role": message.role}
        if message.invalid_calls:
            content = _with_text(content, "\n\n".join(message.invalid_calls))
        if message.calls and message.reasoning and dialect.reasoning_replaces_text:
            content = ""
        if type(content) is str and content and dialect.takes_strings:
            spelt["content"] = content
        else:
            spelt |= self._content(content, slot_of(message), "content" in message.extras.keys)
        if message.reasoning is not None or (
            dialect.needs_reasoning and message.role == "assistant"
        ):
            spelt["reasoning_content"] = spelt["thinking"] = reasoning = message.reasoning or ""
            if dialect.reasoning_alias or "reasoning" in message.extras.keys:
                spelt["reasoning"] = reasoning
        if message.calls:
            spelt |= self._all_calls(message)
        if message.call_id is not None:
            name, id = self._calls.get(message.call_id) or (None, self._short(message.call_id))
            spelt["tool_call_id"] = id
            if name and dialect.needs_result_name:
                spelt["name"] = name
        if message.name is not None:
            spelt["name"] = message.name
        return spelt if message.extras is NO_EXTRAS else message.extras.fill(spelt)

    def _content(self, content: Content, slot: Slot, has_key: bool) -> Json:
        """Return `{"content": ...}`, or `{}` if the key must be left out.

        `has_key` says whether the caller sent the key, which tells a null from absent content.
        """
        sent: Sent
        value: Any
        if isinstance(content, Data):
            return {"content": content.value}
        if isinstance(content, tuple):
            value = [*map(spell_part, content)]
            if any(part.kind != "text" for part in content):
                return {"content": value}
            text = "\n".join(part.text or "" for part in content)
            sent = "part" if len(content) == 1 else "parts"
        elif content is None and has_key and slot in self._dialect.null_slots:
            return {"content": None}
        else:
            value, text = content, content or ""
            sent = "absent" if content is None else "string" if content else "empty"

        form = self._dialect.content.get((slot, sent))
        if form == "string" and not text:
            form = self._dialect.content.get((slot, "empty"), form)
        match form:
            case "string":
                return {"content": text}
            case "part":
                return {"content": [{"type": "text", "text": text}]}
            case "null":
                return {"content": None}
        return {} if form == "absent" or value is None else {"content": value}

    def _all_calls(self, message: Message) -> Json:
        scheme = self._dialect.call_id_scheme
        if scheme and scheme.restarts and not message.joins_previous:
            self._numbers = count(scheme.first_number)
        spelt: Json = {}
        for call in message.calls:
            if call.form == "legacy":
                spelt["function_call"] = self._function(call)
            else:
                spelt.setdefault("tool_calls", []).append(self._call(call))
        return spelt

    def _call(self, call: ToolCall) -> Json:
        scheme, id = self._dialect.call_id_scheme, call.id
        if scheme:
            id = _model_call_id(call, scheme, next(self._numbers))
        elif id is not None:
            id = self._short(id)
        if id is not None and call.id is not None:
            self._calls[call.id] = call.name, id
        spelt: Json = {} if id is None else {"id": id}
        if self._dialect.needs_call_type or call.extras is NO_EXTRAS or "type" in call.extras.keys:
            spelt["type"] = "function"
        function = self._function(call)
        spelt |= function if call.form == "flat" else {"function": function}
        return spelt if call.extras is NO_EXTRAS else call.extras.fill(spelt)

    def _function(self, call: ToolCall) -> Json:
        # The dialect was learnt on nested calls, so any other call keeps the form that was sent.
        is_nested = call.form == "nested"
        as_text = self._dialect.arguments_as_text if is_nested else call.arguments_text is not None
        spelt: Json = {"name": call.name}
        if call.arguments is not None or "arguments" in call.function_extras.keys:
            spelt["arguments"] = _as_text(call) if as_text else call.arguments
        return call.function_extras.fill(spelt)

    def _short(self, id: str) -> str:
        return shortened(id) if self._dialect.short_ids else id


def _as_text(call: ToolCall) -> str:
    """Return a call's arguments as JSON text, which is the caller's own text if that is usable."""
    text = call.arguments_text
    if text and not (call.lost_arguments or text.isspace()):
        return text
    return json.dumps(call.arguments, ensure_ascii=False)


def _model_call_id(call: ToolCall, scheme: CallIdScheme, number: int) -> str:
    """Return the id that the model would give the call, such as `functions.get_time:0`.

    If the caller's id already has that form, it is kept, unless the template numbers calls itself.
    """
    stem, id = scheme.prefix + call.name + scheme.separator, call.id or ""
    is_models = id.startswith(stem) and re.fullmatch("[0-9]+", id[len(stem) :])
    return id if is_models and not scheme.is_written else f"{stem}{number}"


def _with_text(content: Content, text: str) -> Content:
    """Return the content with a text added at its end."""
    match content:
        case tuple():
            return (*content, Part("text", text))
        case Data(value):
            content = json.dumps(value, ensure_ascii=False)
    return f"{content}\n\n{text}" if content else text
