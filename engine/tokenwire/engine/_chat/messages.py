"""A caller's messages, tools and keywords as fresh JSON values, each message in one spelling."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import msgspec

from tokenwire.engine._errors import InputError

Message = dict[str, Any]

REASONING_KEYS = ("reasoning_content", "thinking", "reasoning")
_OWN_ARGUMENTS = ("messages", "tools", "add_generation_prompt", "continue_final_message")


@dataclass(frozen=True)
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


def read_variables(tools: Any, template_kwargs: Any) -> dict[str, Any]:
    """The template's variables that come from the caller, but for the messages."""
    variables = {"documents": None, "tools": None}
    if template_kwargs is not None:
        keywords = _plain(template_kwargs, dict[str, Any], "template_kwargs")
        for name in keywords.keys() & _OWN_ARGUMENTS:
            raise InputError(f"template_kwargs cannot hold {name}, which is an argument of its own")
        variables |= keywords
    if tools is not None:
        variables["tools"] = _plain(tools, list[dict[str, Any]], "tools")
    return variables


def read_messages(given: Any) -> Conversation:
    conversation = Conversation(_plain(given, list[Message], "messages"), [], set())
    if not conversation.messages:
        raise InputError("messages is empty; give at least one")
    for index, message in enumerate(conversation.messages):
        if not is_simple(message):
            conversation.messages[index] = _read(message, index, conversation)
    return conversation


def is_simple(message: Message) -> bool:
    """Whether it is a role and a text, as most are."""
    return len(message) == 2 and type(message.get("content")) is type(message.get("role")) is str


def is_parts(content: Any) -> bool:
    return isinstance(content, list) and all(
        isinstance(part, dict) and isinstance(part.get("type"), str) for part in content
    )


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
                json.dumps([key, value], ensure_ascii=False, default=vars).encode()
            except UnicodeError:
                raise InputError(
                    f"messages[{index}].{ascii(key)[1:-1]} has a lone surrogate"
                ) from None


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


def _read(given: Message, index: int, conversation: Conversation) -> Message:
    # Templates cope with a missing key, but print or trip over a null.
    message = {key: value for key, value in given.items() if value is not None}
    path = f"messages[{index}]"
    if not isinstance(message.get("role"), str):
        conversation.faults.append(Fault(index, f"{path}.role must be a string"))
    if reasoning := [message[key] for key in REASONING_KEYS if key in message]:
        message = {"thinking": reasoning[0], **message, "reasoning_content": reasoning[0]}
    if message.get("refusal") and not message.get("content"):
        message["content"] = message["refusal"]
    if isinstance(content := message.get("content"), tuple):
        content = message["content"] = list(content)
    for n, part in enumerate(content if is_parts(content) and content else ()):
        if part["type"] == "text" and not isinstance(part.get("text"), str):
            raise InputError(f"{path}.content[{n}].text must be a string")
    if not (calls := message.get("tool_calls")):
        message.pop("tool_calls", None)
    elif not isinstance(calls, list | tuple):
        raise InputError(f"{path}.tool_calls must be a list")
    for n, call in enumerate(calls or ()):
        _read_call(call, index, f"{path}.tool_calls[{n}]", conversation)
    return message


def _read_call(call: Any, index: int, path: str, conversation: Conversation) -> None:
    if not isinstance(call, dict):
        raise InputError(f"{path} must be an object")
    # Many templates also take a call that is its own function.
    function = call.get("function", call)
    if not isinstance(function, dict):
        raise InputError(f"{path}.function must be an object")
    if not isinstance(function.get("name"), str):
        conversation.faults.append(Fault(index, f"{path}.function.name must be a string"))
    if function is call or "arguments" not in function:
        return
    given = function["arguments"]
    if not isinstance(given, str):
        function["arguments"] = Arguments(given)
        return
    try:
        value = json.loads(given)
        if "\\u" in given:  # an escape can spell half a character
            json.dumps(value, ensure_ascii=False).encode()
        function["arguments"] = Arguments(value, given)
    except (ValueError, RecursionError):
        # A model's call that was cut short must not fail every later turn.
        function["arguments"] = Arguments({})
        if given.strip():
            conversation.emptied.add(index)
