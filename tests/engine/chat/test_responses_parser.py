"""What the parser of OpenAI's Responses keeps that vLLM's routes do not use."""

from tokenwire.engine.unstable import responses


def test_a_custom_tool_and_its_call_become_a_function_of_input():
    tool = responses.parse_flat_tool("tools[0]", responses.ToolDefinition("custom", name="patch"))
    assert (tool.name, tool.is_custom, [*tool.parameters["properties"]]) == (
        "patch",
        True,
        ["input"],
    )

    item = responses.Item("custom_tool_call", call_id="a", name="patch", input="+ milk")
    (message,) = responses.parse_items([item])
    (call,) = message.calls
    assert (call.name, call.is_custom, call.arguments) == ("patch", True, {"input": "+ milk"})
