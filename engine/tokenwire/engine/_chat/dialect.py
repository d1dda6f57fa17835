"""How one template wants messages spelt. `learning` finds that out.

The default dialect changes nothing, and each field leaves it only if the template would otherwise
raise, lose text or print Python's repr. So whatever a template renders whole keeps its ids.
"""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from tokenwire.engine._chat.messages import Arguments, Message, has_parts
from tokenwire.engine._forking import cached_property

# A role, or "calling" for an assistant's message with calls. Each may take content differently.
Slot = Literal["system", "developer", "user", "assistant", "calling", "tool"]
# Content that is only text, as it was sent and as it can be given.
Sent = Literal["absent", "empty", "string", "part", "parts"]
Form = Literal["string", "part", "null", "absent"]

_SLOTS: dict[str, Slot] = {
    "system": "system",
    "developer": "developer",
    "assistant": "assistant",
    "tool": "tool",
    "function": "tool",
    "ipython": "tool",
}
_SHORT_ID = 9
TOOL_DEFAULTS: dict[str, Any] = {
    "description": "",
    "parameters": {"type": "object", "properties": {}},
}


@dataclass(frozen=True)
class Dialect:
    content: Mapping[tuple[Slot, Sent], Form] = field(default_factory=dict)
    # The role of a developer's message: one that opens the conversation, and a later one.
    developer: tuple[str, str] = ("developer", "developer")
    arguments_as_text: bool = False
    # Beside calls, the template takes text or reasoning but not both.
    reasoning_replaces_text: bool = False
    # It reads reasoning only as `reasoning`.
    reasoning_alias: bool = False
    # It takes only ids of nine characters.
    short_ids: bool = False
    needs_call_type: bool = False
    needs_result_name: bool = False
    # The keys of TOOL_DEFAULTS that it cannot do without.
    tool_keys: tuple[str, ...] = ()

    def adapt(self, messages: list[Message]) -> list[Message]:
        """One message for each. The caller's are not changed, and may be among them."""
        names: dict[str, Any] = {}
        settled = self._settled_roles
        return [
            message
            if type(content := message.get("content")) is type(role := message.get("role")) is str
            and content
            and role in settled
            and "tool_calls" not in message
            and "reasoning_content" not in message
            else self._adapt(message.copy(), index, names)
            for index, message in enumerate(messages)
        ]

    def adapt_tools(self, tools: list[dict[str, Any]] | None) -> list[dict[str, Any]] | None:
        if not (tools and self.tool_keys):
            return tools

        def filled(function: dict[str, Any]) -> dict[str, Any]:
            missing = (key for key in self.tool_keys if function.get(key) is None)
            return function | {key: TOOL_DEFAULTS[key] for key in missing}

        return [
            tool | {"function": filled(tool["function"])}
            if isinstance(tool.get("function"), dict)
            else tool
            for tool in tools
        ]

    @cached_property
    def joining_parts(self) -> "Dialect":
        """One that only makes a string of parts that the template would print or lose."""
        joined = {key: form for key, form in self.content.items() if form == "string"}
        return Dialect({key: form for key, form in joined.items() if key[1] in ("part", "parts")})

    @cached_property
    def _settled_roles(self) -> set[str]:
        """Those in which a plain text needs no adapting."""
        roles = {"system", "user", "assistant"}
        roles |= set() if self.short_ids or self.needs_result_name else {"tool"}
        return roles if self._takes_strings else set()

    @cached_property
    def _takes_strings(self) -> bool:
        return all(sent != "string" for _, sent in self.content)

    def _adapt(self, message: Message, index: int, names: dict[str, Any]) -> Message:
        """`names` has the function of each earlier call, by its id."""
        if message.get("role") == "developer":
            message["role"] = self.developer[index > 0]
        if "reasoning_content" in message:
            if self.reasoning_alias:
                message.setdefault("reasoning", message["reasoning_content"])
            if self.reasoning_replaces_text and message["reasoning_content"]:
                message |= {"content": ""} if "tool_calls" in message else {}
        if "tool_calls" in message:
            message["tool_calls"] = [self._call(call, names) for call in message["tool_calls"]]
        if isinstance(id := message.get("tool_call_id"), str):
            message["tool_call_id"] = self._id(id)
            if self.needs_result_name and id in names:
                message.setdefault("name", names[id])
        self._put_content(message)
        return message

    def _call(self, given: dict[str, Any], names: dict[str, Any]) -> dict[str, Any]:
        call = dict(given)
        if self.needs_call_type:
            call.setdefault("type", "function")
        function = call.get("function", {})
        if (self.short_ids or self.needs_result_name) and isinstance(id := call.get("id"), str):
            call["id"], names[id] = self._id(id), function.get("name")
        if isinstance(arguments := function.get("arguments"), Arguments):
            value = arguments.value
            if self.arguments_as_text and (arguments.text or not isinstance(value, str)):
                value = arguments.text or json.dumps(value, ensure_ascii=False)
            call["function"] = function | {"arguments": value}
        return call

    def _id(self, id: str) -> str:
        if not self.short_ids or len(id) == _SHORT_ID:
            return id
        return hashlib.sha256(id.encode(errors="replace")).hexdigest()[:_SHORT_ID]

    def _put_content(self, message: Message) -> None:
        content = message.get("content")
        if type(content) is str and content and self._takes_strings:
            return
        slot = slot_of(message)
        sent: Sent
        if content is None or isinstance(content, str):
            text, sent = content or "", "absent" if content is None else "string"
        elif has_parts(message) and all(part["type"] == "text" for part in content):
            text = "\n".join(part["text"] for part in content)
            sent = "part" if len(content) == 1 else "parts"
        else:
            return
        form = None if sent == "string" and not text else self.content.get((slot, sent))
        if not text and (form == "string" or sent == "string"):
            form = self.content.get((slot, "empty"), form)
        match form:
            case "string":
                message["content"] = text
            case "part":
                message["content"] = [{"type": "text", "text": text}]
            case "null":
                message["content"] = None
            case "absent":
                message.pop("content", None)


def slot_of(message: Message) -> Slot:
    role = message.get("role")
    slot = _SLOTS.get(role, "user") if isinstance(role, str) else "user"
    return "calling" if slot == "assistant" and "tool_calls" in message else slot
