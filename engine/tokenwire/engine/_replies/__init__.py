"""Turns the ids that a model generated into a message with content, reasoning and tool calls.

    <think>Hm</think>One moment.<tool_call>{"name": "brew", "arguments": {}}</tool_call>

gives the reasoning `Hm`, the content `One moment.` and a call to `brew`. Start with these modules:

1. `format` describes how a model writes a reply, in terms of `markers` such as `<think>`.
2. `learning` derives that description from the model's chat template.
3. `reader` parses a reply's text in any such format, and emits `events`.
4. `stream` decodes ids for the reader, applies the stop rules, and returns deltas to the caller.
"""
