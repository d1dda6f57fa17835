"""Parses long JSON one level at a time, so that no step blocks a server's event loop.

Parsing a megabyte at once can take over 100 ms, while skipping over it takes about 1 ms.
"""

from collections.abc import Iterator
from typing import Any

import msgspec
from msgspec import Raw

from tokenwire.engine._errors import InputError

_ONE_LEVEL = msgspec.json.Decoder(dict[str, Raw] | list[Raw] | str | int | float | bool | None)
# The keys of a tool that lead to its name and its schema.
_TOOL_KEYS = ("type", "name", "function", "custom")


def parse_one_level(value: Any) -> Any:
    """Parse the outermost level of a `Raw`, and return any other value unchanged.

    `Raw(b"[[1]]")` gives `[Raw(b"[1]")]`.
    """
    try:
        return _ONE_LEVEL.decode(value) if isinstance(value, Raw) else value
    except (msgspec.MsgspecError, RecursionError) as error:
        raise InputError(f"tools_json is not JSON: {error}") from None


def lazy_tools(text: str) -> Iterator[Any]:
    """Return an iterator that parses each tool of a JSON array, but leaves its schema as text."""
    tools = parse_one_level(Raw(text))
    if not isinstance(tools, list | None):
        raise InputError("tools_json must be a JSON array")
    return (_parse_tool(tool, levels=2) for tool in tools or ())


def _parse_tool(value: Any, levels: int) -> Any:
    if isinstance(value := parse_one_level(value), dict) and levels:
        value |= {key: _parse_tool(value[key], levels - 1) for key in _TOOL_KEYS if key in value}
    return value
