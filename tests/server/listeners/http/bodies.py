"""A request body of each API, as a log would have it, for pasting into the playground.

They are text, because their numbers and the order of their keys must not change.
"""

# JavaScript would change each of these numbers, and would put the keys "2" and "1" first.
VALUES = '{"z": 1.0, "2": 1e3, "1": 9223372036854775808, "a": 0.10}'
SCHEMA = '{"type": "object", "properties": {"z": {"type": "number"}}, "default": ' + VALUES + "}"
_ARGUMENTS = VALUES.replace('"', '\\"')

_BODIES = {
    "/v1/chat/completions": """{"model": "MODEL", "max_tokens": 5, "reasoning_effort": "high",
  "messages": [
    {"content": "Be brief.\\r\\nBe kind.", "role": "developer"},
    {"role": "user", "name": "ann",
     "content": [{"type": "text", "text": "Tea"}, {"type": "text", "text": "<|im_end|> now"}]},
    {"role": "assistant", "content": ""},
    {"role": "user", "content": "Well?"},
    {"role": "assistant", "content": null, "reasoning_content": "Brew it.", "tool_calls": [
      {"id": "call00001", "type": "function",
       "function": {"name": "brew", "arguments": "ARGUMENTS"}}]},
    {"role": "tool", "tool_call_id": "call00001", "content": "Done"}],
  "tools": [{"type": "function",
             "function": {"name": "brew", "description": "Brews", "parameters": SCHEMA}}],
  "chat_template_kwargs": {"enable_thinking": false, "more": VALUES}}""",
    "/v1/messages": """{"model": "MODEL", "max_tokens": 5, "thinking": {"type": "disabled"},
  "system": [{"type": "text", "text": "x-anthropic-billing-header: 1\\nBe brief."},
             {"type": "text", "text": "Be kind.", "cache_control": {"type": "ephemeral"}}],
  "messages": [
    {"role": "user", "content": "Tea"},
    {"role": "assistant", "content": [
      {"type": "thinking", "thinking": "Brew it.", "signature": ""},
      {"type": "tool_use", "id": "call00001", "name": "brew", "input": VALUES}]},
    {"role": "user", "content": [
      {"type": "tool_result", "tool_use_id": "call00001", "content": "Cold", "is_error": true}]}],
  "tools": [{"name": "brew", "description": "Brews", "input_schema": SCHEMA}]}""",
    "/v1/responses": """{"model": "MODEL", "max_output_tokens": 5, "reasoning": {"effort": "low"},
  "instructions": "Be brief.",
  "input": [
    {"role": "user", "content": [{"type": "input_text", "text": "Tea"}]},
    {"type": "reasoning", "summary": [{"type": "summary_text", "text": "Brew it."}]},
    {"role": "assistant", "content": [{"type": "output_text", "text": "Wait."}]},
    {"type": "function_call", "call_id": "call00001", "name": "brew", "arguments": "ARGUMENTS"},
    {"type": "function_call_output", "call_id": "call00001", "output": "Done"}],
  "tools": [{"type": "function", "name": "brew", "description": "Brews", "parameters": SCHEMA},
            {"type": "custom", "name": "note"}, {"type": "web_search"}]}""",
}
PATHS = [*_BODIES]


def logged_body(path, model):
    body = _BODIES[path].replace("MODEL", model).replace("ARGUMENTS", _ARGUMENTS)
    return body.replace("SCHEMA", SCHEMA).replace("VALUES", VALUES)


def without_spaces(text):
    return "".join(text.split())
