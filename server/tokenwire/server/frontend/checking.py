"""Refusing what no API's request may have, and putting its messages into their simplest form."""

from msgspec.structs import replace

from tokenwire.engine.unstable import Part, Tool
from tokenwire.server.errors import refusal
from tokenwire.server.frontend.requests import Request


def checked(request: Request) -> Request:
    """Return the request, which is changed in place."""
    request.messages = [
        replace(each, content=_text_of(each.content)) if type(each.content) is tuple else each
        for each in request.messages
    ]
    while request.messages and request.messages[-1].is_empty_reply:
        request.messages.pop()
    if not request.messages:
        raise refusal("messages", "must hold some content")
    request.continues &= request.messages[-1].role == "assistant"

    choice, names = request.options.tool_choice, [*map(_name, request.tools)]
    if not set(choice.names or ()).issubset(names):
        raise refusal("tool_choice", "names a tool that is not in tools")
    if choice.mode == "none":
        choice.names = ()
    elif choice.mode == "required" and choice.names is None:
        choice.names = tuple(names)
    return request


def _text_of(parts: tuple[Part, ...]) -> str:
    """Join the parts by line breaks. Templates would print some as JSON, or run them together."""
    for part in parts:
        if part.text is None:
            raise refusal(part.path, f"is of type {part.kind[:100]!r}, but only text is supported")
    return "\n".join([part.text for part in parts if part.text])


def _name(tool: Tool) -> str:
    if not tool.name:
        raise refusal(tool.path, "must be a tool with a name, which the caller runs")
    return tool.name
