"""Checks a caller's messages, tools and keywords, and puts them as templates expect them."""

import json
from collections.abc import Mapping
from typing import Any

import msgspec

from tokenwire.engine._errors import InputError

Message = dict[str, Any]

_ARGUMENTS = ("messages", "tools", "add_generation_prompt", "continue_final_message")
_REASONING_KEYS = ("reasoning_content", "thinking", "reasoning")
# Templates can see this text, so it is the one that transformers uses. The space at its end shows
# whether the template trims.
_END = "CONTINUE_FINAL_MESSAGE_TAG "


def variables(messages: Any, tools: Any, template_kwargs: Any) -> dict[str, Any]:
    """The template's variables that come from the caller, as fresh copies of JSON types only."""
    messages = _plain(messages, list[Message], "messages")
    if not messages:
        raise InputError("messages is empty; give at least one")
    keywords = _plain(template_kwargs, dict[str, Any] | None, "template_kwargs") or {}
    for name in _ARGUMENTS:
        if name in keywords:
            raise InputError(f"template_kwargs cannot hold {name}, which is an argument of its own")
    return {
        "documents": None,
        **keywords,
        "messages": [_message(message, f"messages[{n}]") for n, message in enumerate(messages)],
        "tools": _plain(tools, list[dict[str, Any]] | None, "tools"),
    }


def _plain(value: Any, schema: Any, name: str) -> Any:
    try:
        return msgspec.convert(msgspec.to_builtins(value, enc_hook=_stand_in), schema)
    except (msgspec.ValidationError, TypeError, UnicodeError) as error:
        raise InputError(f"{name}: {error}") from None
    except RecursionError:
        raise InputError(f"{name} is nested too deeply") from None


def _stand_in(value: Any) -> Any:
    """A template never gets a caller's object, whose methods the sandbox knows nothing about."""
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, Mapping):
        return dict(value)
    if hasattr(value, "model_dump"):  # Pydantic, as in the OpenAI client's messages.
        return value.model_dump()
    if getattr(value, "shape", None) == ():  # A NumPy scalar.
        return value.item()
    return f"<{type(value).__name__}>"  # Images and the like: templates only ask if one is there.


def _message(given: Message, path: str) -> Message:
    # Templates cope with a missing key, but print or trip over a null.
    message = {key: value for key, value in given.items() if value is not None}
    if reasoning := [message[key] for key in _REASONING_KEYS if key in message]:
        message = {"thinking": reasoning[0], **message, "reasoning_content": reasoning[0]}
    calls = message.get("tool_calls")
    for n, call in enumerate(calls if isinstance(calls, list) else ()):
        match call:
            case {"function": {"arguments": str(arguments)} as function}:
                try:
                    function["arguments"] = json.loads(arguments or "{}")
                except (ValueError, RecursionError) as error:
                    where = f"{path}.tool_calls[{n}].function.arguments"
                    raise InputError(f"{where} is not valid JSON: {error}") from None
    return message


def mark_end(messages: list[Message]) -> str:
    """Put a mark after the final message's last text, and return that text."""
    holder, key = messages[-1], "content"
    if isinstance(parts := holder.get(key), list | tuple):
        with_text = [part for part in parts if isinstance(part, dict) and "text" in part]
        holder, key = with_text[-1] if with_text else {}, "text"
    if not isinstance(text := holder.get(key), str):
        raise InputError("continue_final_message needs a final message whose content has text")
    holder[key] = text + _END
    return text


def find_end(prompt: str, final_text: str) -> int:
    """Where to cut a prompt so that it ends as the text that `mark_end` marked."""
    end = prompt.rfind(_END.strip())
    if end < 0 or final_text.strip() not in prompt:
        raise InputError(
            "continue_final_message cannot be used: the chat template drops or rewrites "
            "the final message"
        )
    return end if prompt.startswith(_END, end) else len(prompt[:end].rstrip())
