"""Validates and simplifies a request, with the rules that are the same for every API."""

from msgspec.structs import replace

from tokenwire.engine.unstable import Part, Tool
from tokenwire.server.errors import refusal
from tokenwire.server.frontend.requests import ChatRequest


def checked(request: ChatRequest) -> ChatRequest:
    """Validate and simplify the request in place, and return it.

    Each message's parts are joined into one text, empty replies at the end are dropped, and
    `tool_choice` gets the names of the tools that it allows. In `auto` mode those may stay None.
    """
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
    """Join a message's text parts with line breaks, and refuse any other kind of part.

    Given the parts themselves, some templates would print JSON or run the texts together.
    """
    for part in parts:
        if part.text is None:
            raise refusal(part.path, f"is of type {part.kind[:100]!r}, but only text is supported")
    return "\n".join([part.text for part in parts if part.text])


def _name(tool: Tool) -> str:
    """Return a tool's name. A tool without one is hosted by a provider, and is refused."""
    if not tool.name:
        raise refusal(tool.path, "must be a tool with a name, which the caller runs")
    return tool.name
