"""Marks the caller's strings in a message, so that a traced prompt shows where each one went."""

from typing import Any

from tokenwire.engine._conversation.openai import REASONING_KEYS
from tokenwire.engine._conversation.values import MEDIA_KINDS, Json
from tokenwire.engine._template.jinja.shadows import StringKind, mark_of, marked

# Some templates build a token as "<|" + role + "|>", so these roles are left unmarked and count as
# the template's own text.
ROLES = frozenset({
    "system", "developer", "user", "assistant", "model",
    "tool", "function", "ipython", "observation", "environment",
})  # fmt: skip
PART_KINDS = frozenset({"text", *MEDIA_KINDS, *MEDIA_KINDS.values()})
_LABEL_KEYS = frozenset({"role", "id", "type", "name", "tool_call_id"})
_KEYS = _LABEL_KEYS | {"content", "text", "tool_calls", "function", "arguments", *REASONING_KEYS}


def marked_message(message: Json, index: int) -> Json:
    """Return a copy of a message whose strings are marked as coming from message number `index`.

    The usual keys, roles and kinds of part stay unmarked.
    """
    role, content = message["role"], message.get("content")
    text = mark_of(index, StringKind.TEXT, role == "assistant")
    if len(message) == 2 and type(content) is str and role in ROLES:
        return message | {"content": marked(content, text)}
    name, label = (
        mark_of(index, kind, role == "assistant") for kind in (StringKind.NAME, StringKind.LABEL)
    )

    def mark(value: Any, key: str, parent: str) -> Any:
        if key == "name" and parent in ("function", "tool_calls"):
            return marked(value, name)
        if key == "arguments" or key not in _KEYS:
            return marked(value, text)
        if isinstance(value, dict):
            return {k if k in _KEYS else marked(k, text): mark(v, k, key) for k, v in value.items()}
        if isinstance(value, list):
            return [mark(item, key, parent) for item in value]
        if (key == "role" and value in ROLES) or (key == "type" and value in PART_KINDS):
            return value
        return marked(value, label if key in _LABEL_KEYS else text)

    copy: Json = mark(message, "content", "")
    return copy
