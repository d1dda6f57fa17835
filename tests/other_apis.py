"""A request for Chat Completions, written for Anthropic's Messages and for OpenAI's Responses."""

import json


def as_messages(chat):
    body = {"max_tokens": 99, "messages": []}
    for index, message in enumerate(chat["messages"]):
        role, content = message["role"], message["content"]
        if role == "system" and not index:
            body["system"] = content
        elif role == "tool":
            block = {"type": "tool_result", "tool_use_id": message["tool_call_id"]}
            body["messages"].append({"role": "user", "content": [block | {"content": content}]})
        else:
            blocks = _blocks(message) if role == "assistant" else content
            body["messages"].append({"role": role, "content": blocks})
    if "tools" in chat:
        body["tools"] = [
            {"name": f["name"], "description": f["description"], "input_schema": f["parameters"]}
            for f in (tool["function"] for tool in chat["tools"])
        ]
    if (effort := chat.get("reasoning_effort")) == "none":
        body["thinking"] = {"type": "disabled"}
    elif effort:
        body["output_config"] = {"effort": effort}
    return body


def _blocks(message):
    content, blocks = message["content"], []
    if thought := message.get("reasoning_content"):
        blocks.append({"type": "thinking", "thinking": thought, "signature": ""})
    blocks += [{"type": "text", "text": content}] if isinstance(content, str) else content or []
    for call in message.get("tool_calls", ()):
        name, arguments = call["function"]["name"], json.loads(call["function"]["arguments"])
        blocks.append({"type": "tool_use", "id": call["id"], "name": name, "input": arguments})
    return blocks


def as_responses(chat):
    """The content of each message must be a string."""
    items = []
    for message in chat["messages"]:
        if thought := message.get("reasoning_content"):
            content = [{"type": "reasoning_text", "text": thought}]
            items.append({"type": "reasoning", "id": "rs", "summary": [], "content": content})
        if message["role"] == "tool":
            output = {"call_id": message["tool_call_id"], "output": message["content"]}
            items.append({"type": "function_call_output", **output})
        elif message["content"]:
            items.append({"role": message["role"], "content": message["content"]})
        for call in message.get("tool_calls", ()):
            items.append({"type": "function_call", "call_id": call["id"], **call["function"]})
    body = {"input": items}
    if "tools" in chat:
        body["tools"] = [{"type": "function", **tool["function"]} for tool in chat["tools"]]
    if effort := chat.get("reasoning_effort"):
        body["reasoning"] = {"effort": effort}
    return body
