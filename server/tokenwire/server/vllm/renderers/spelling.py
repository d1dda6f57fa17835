"""Writes a message as the JSON that vLLM gives to a template.

For example:

    Message("user", (Part("text", "Assam"), Part("text", "Ceylon")))
    becomes {"role": "user", "content": "Assam\\nCeylon"}, unless the template takes parts
"""

from tokenwire.engine.unstable import BILLING_LINE, Message, ToolCall
from tokenwire.server.errors import refusal
from tokenwire.server.vllm.chat import Json, reasoning_of, texts_of, tools_json, typed


def message_json(given: Message, as_parts: bool) -> Json:
    """Return a message with only the keys that vLLM keeps.

    With `as_parts` the content is a list of parts, except in a tool's result.
    """
    role, unknown = given.role, given.extras.unknown
    message: Json = {"role": role, "content": _content(given, as_parts)}
    if role == "assistant":
        if given.calls:
            message["tool_calls"] = [*map(_call, given.calls)]
        if (reasoning := reasoning_of(given)) is not None:
            message["reasoning"] = message["reasoning_content"] = reasoning
    elif role == "tool" and given.call_id is not None:
        message["tool_call_id"] = given.call_id
    if given.name is not None:
        message["name"] = given.name
    if unknown:
        # The parser leaves one of these keys unknown only if its value is not a string.
        for key in "name", "refusal", "tool_call_id":
            typed(unknown, key, str, given.path)
        if type(task := unknown.get("task")) is str:
            message["task"] = task
    if role == "developer":
        tools = typed(unknown, "tools", list, given.path) or []
        if not all(type(tool) is dict for tool in tools):
            raise refusal(f"{given.path}.tools", "must be a list of objects")
        message["tools"] = tools_json(tools, f"{given.path}.tools")
    return message


def _content(message: Message, as_parts: bool) -> str | list[Json]:
    if type(text := message.content) is str and not as_parts and message.role != "system":
        return text
    texts = texts_of(message)
    if message.role == "system":
        kept = (t.partition("\n")[2] or None if t.startswith(BILLING_LINE) else t for t in texts)
        texts = [each for each in kept if each is not None]
    if as_parts and message.role != "tool":
        return [{"type": "text", "text": each} for each in texts]
    return "\n".join(texts if as_parts else filter(None, texts))


def _call(call: ToolCall) -> Json:
    unknown = call.extras.unknown
    if call.form == "flat" or call.is_custom or "type" in unknown:
        raise refusal(call.path, "must be of type function, and have a function")
    if unknown:
        typed(unknown, "id", str, call.path)
    arguments = call.arguments if type(call.arguments) is dict else {}
    function = {"name": call.name, "arguments": arguments}
    if call.id is None:
        return {"type": "function", "function": function}
    return {"id": call.id, "type": "function", "function": function}
