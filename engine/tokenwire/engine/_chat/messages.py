"""A caller's messages, tools and keywords as fresh JSON values, each message in one spelling."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import astuple, dataclass
from typing import Any, NamedTuple

import msgspec

from tokenwire.engine._errors import InputError

Message = dict[str, Any]

REASONING_KEYS = ("reasoning_content", "thinking", "reasoning")
# The types of part that hold text, and under which key.
TEXT_KEYS = {"text": "text", "input_text": "text", "output_text": "text", "refusal": "refusal"}
# OpenAI's other types, and what templates call them.
MEDIA = {
    "image_url": "image",
    "input_image": "image",
    "audio_url": "audio",
    "input_audio": "audio",
    "video_url": "video",
}
_OBJECTS = list[dict[str, Any]]
_parse_json = json.JSONDecoder().decode
_USUAL_KEYS = "role", "content", "name", "tool_calls", "tool_call_id", *REASONING_KEYS
_OWN_ARGUMENTS = ("messages", "tools", "add_generation_prompt", "continue_final_message")


@dataclass(slots=True)
class Arguments:
    """Those of a call, which a dialect gives to its template in either form."""

    value: Any
    # The caller's own, if they came as text.
    text: str | None = None


class Fault(NamedTuple):
    """What is wrong with a message. It is an error only if the template cannot do without it."""

    message: int
    text: str


class Conversation(NamedTuple):
    messages: list[Message]
    faults: list[Fault]
    # The messages whose calls have lost their arguments.
    emptied: set[int]
    # Those with content that is not only text, or arguments that are not an object.
    unusual: set[int]


def read_variables(tools: Any, template_kwargs: Any) -> dict[str, Any]:
    """The template's variables that come from the caller, but for the messages."""
    variables = {"documents": None, "tools": None}
    if template_kwargs is not None:
        keywords = _plain(template_kwargs, dict[str, Any], "template_kwargs")
        for name in keywords.keys() & _OWN_ARGUMENTS:
            raise InputError(f"template_kwargs cannot hold {name}, which is an argument of its own")
        variables |= keywords
    if tools is not None:
        variables["tools"] = _plain(tools, _OBJECTS, "tools")
    return variables


def read_messages(given: Any) -> Conversation:
    conversation = Conversation(_plain(given, _OBJECTS, "messages"), [], set(), set())
    if not conversation.messages:
        raise InputError("messages is empty; give at least one")
    for index, message in enumerate(conversation.messages):
        if len(message) != 2 or not is_simple(message):
            conversation.messages[index] = _read(message, index, conversation)
    return conversation


def is_simple(message: Message) -> bool:
    """Whether it is a role and a text, as most are."""
    return len(message) == 2 and type(message.get("content")) is type(message.get("role")) is str


def has_parts(message: Message) -> bool:
    """Whether its content is a list of parts. A tool's list may well be its data instead."""
    content = message.get("content")
    if not isinstance(content, list):
        return False
    if not all(isinstance(part, dict) and isinstance(part.get("type"), str) for part in content):
        return False
    return message.get("role") != "tool" or (bool(content) and all(map(_is_known_part, content)))


def _is_known_part(part: dict[str, Any]) -> bool:
    if key := TEXT_KEYS.get(part["type"]):
        return isinstance(part.get(key), str)
    return part["type"] in (*MEDIA, *MEDIA.values())


def functions(message: Message) -> Iterator[dict[str, Any]]:
    """The `function` of each of its calls that is in OpenAI's form."""
    for call in message.get("tool_calls", ()):
        if isinstance(function := call.get("function"), dict):
            yield function


def find_surrogate(messages: list[Message]) -> None:
    """For an error that names the place."""
    for index, message in enumerate(messages):
        for key, value in message.items():
            try:
                json.dumps([key, value], ensure_ascii=False, default=astuple).encode()
            except UnicodeError:
                # Any other key is the caller's own text, and quotes keep that out of logs.
                place = f".{key}" if key in _USUAL_KEYS else f"[{key[:100]!a}]"
                raise InputError(f"messages[{index}]{place} has a lone surrogate") from None


def _plain(value: Any, schema: Any, name: str) -> Any:
    try:
        return msgspec.convert(msgspec.to_builtins(value, enc_hook=_stand_in), schema)
    except (msgspec.ValidationError, TypeError, UnicodeError) as error:
        problem, _, path = str(error).partition(" - at `$")
        raise InputError(f"{name}{path.rstrip('`')}: {problem}") from None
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


def _read(message: Message, index: int, conversation: Conversation) -> Message:
    if None in message.values():  # Templates cope with a missing key, but trip over a null.
        message = {key: value for key, value in message.items() if value is not None}
    if type(message.get("role")) is not str:
        conversation.faults.append(Fault(index, f"messages[{index}].role must be a string"))
    if not message.keys().isdisjoint(REASONING_KEYS):
        message = _with_reasoning(message, index, conversation)
    if "refusal" in message and message["refusal"] and not message.get("content"):
        message["content"] = message["refusal"]
    if type(message.get("content")) is not str:
        _read_content(message, index, conversation)
    if "tool_calls" in message:
        if not (calls := message["tool_calls"]):
            del message["tool_calls"]
        elif not isinstance(calls, list | tuple):
            raise InputError(f"messages[{index}].tool_calls must be a list")
        for n, call in enumerate(calls or ()):
            _read_call(call, index, n, conversation)
    return message


def _with_reasoning(message: Message, index: int, conversation: Conversation) -> Message:
    """Templates read it under one name or the other."""
    key = max((key for key in REASONING_KEYS if key in message), key=lambda k: bool(message[k]))
    if not isinstance(reasoning := message[key], str):
        conversation.faults.append(Fault(index, f"messages[{index}].{key} must be a string"))
    thinking = message.get("thinking") or reasoning
    return {"thinking": thinking, **message} | {
        "thinking": thinking,
        "reasoning_content": reasoning,
    }


def _read_content(message: Message, index: int, conversation: Conversation) -> None:
    if "content" not in message:
        if message.get("role") in ("user", "system", "developer"):
            conversation.faults.append(Fault(index, f"messages[{index}].content is missing"))
        return
    if isinstance(content := message["content"], tuple):
        content = message["content"] = list(content)
    if not has_parts(message):
        conversation.unusual.add(index)
        return
    for n, part in enumerate(content):
        if part["type"] != "text":
            conversation.unusual.add(index)
        elif not isinstance(part.get("text"), str):
            raise InputError(f"messages[{index}].content[{n}].text must be a string")


def _read_call(call: Any, index: int, n: int, conversation: Conversation) -> None:
    if isinstance(call, dict) and "function" not in call and isinstance(call.get("custom"), dict):
        custom = call.pop("custom")  # a tool that takes free text, which no template knows of
        as_function = {"name": custom.get("name"), "arguments": {"input": custom.get("input")}}
        call |= {"type": "function", "function": as_function}
    # Many templates also take a call that is its own function.
    function = call.get("function", call) if isinstance(call, dict) else None
    if not isinstance(function, dict):
        raise InputError(f"messages[{index}].tool_calls[{n}] must be an object with a function")
    if type(function.get("name")) is not str:
        path = f"messages[{index}].tool_calls[{n}].function.name"
        conversation.faults.append(Fault(index, f"{path} must be a string"))
    if function is call:
        return
    value = given = function.get("arguments")
    text = given if type(given) is str else None
    if text is not None:
        try:
            value = _parse_json(text)
            if "\\u" in text:  # an escape can spell half a character
                json.dumps(value, ensure_ascii=False).encode()
        except (ValueError, RecursionError):
            # A model's call that was cut short must not fail every later turn.
            conversation.emptied.update([index] if text.strip() else [])
            value, text = {}, None
    if "arguments" in function:
        function["arguments"] = Arguments(value, text)
    if type(value) is not dict:
        conversation.unusual.add(index)
