"""Parsing long JSON one level at a time, so that no step of it holds up a server's event loop.

Parsing a megabyte at once can take over 100 ms. Skipping over it takes about one.
"""

from collections.abc import Iterator
from typing import Any

import msgspec
from msgspec import Raw

from tokenwire.engine._errors import InputError

_ONE_LEVEL = msgspec.json.Decoder(dict[str, Raw] | list[Raw] | str | int | float | bool | None)
# What is needed of a tool to find its name and its schema.
_TOOL_KEYS = ("type", "name", "function", "custom")


def opened(value: Any) -> Any:
    """Parse the outermost level of JSON that is still text: `[Raw(b"[1]")]` for `Raw(b"[[1]]")`."""
    try:
        return _ONE_LEVEL.decode(value) if isinstance(value, Raw) else value
    except (msgspec.MsgspecError, RecursionError) as error:
        raise InputError(f"tools_json is not JSON: {error}") from None


def lazy_tools(text: str) -> Iterator[Any]:
    """Return the tools in a JSON array. Each is parsed as it is reached, but not its schema."""
    tools = opened(Raw(text))
    if not isinstance(tools, list | None):
        raise InputError("tools_json must be a JSON array")
    return (_opened_tool(tool, levels=2) for tool in tools or ())


def _opened_tool(value: Any, levels: int) -> Any:
    if isinstance(value := opened(value), dict) and levels:
        value |= {key: _opened_tool(value[key], levels - 1) for key in _TOOL_KEYS if key in value}
    return value
