"""What a reader needs of the caller's tools: their names, and the types of their arguments."""

import json
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

from tokenwire.engine._errors import InputError
from tokenwire.engine._replies.literals import as_json, escaped

_TYPES: dict[type, str] = {
    str: "string",
    bool: "boolean",
    int: "number",
    float: "number",
    list: "array",
    dict: "object",
    type(None): "null",
}
_TOOL_BYTES, _PARSED_GROWTH = 200, 16
_MOST_SCHEMAS = 100  # looked at for one argument, since references may go round in a circle


class Tools:
    def __init__(self, tools: object) -> None:
        if tools is not None and not isinstance(tools, list | tuple):
            raise InputError(f"tools must be a list, not {type(tools).__name__}")
        # Schemas stay text until a call needs one, since objects take many times the memory.
        self._texts: dict[str, str] = {}
        self._parsed: dict[str, Any] = {}
        # Roughly the bytes that it keeps.
        self.size = 0
        for index, tool in enumerate(tools or ()):
            if not isinstance(tool, Mapping):
                raise InputError(f"tools[{index}] must be an object, not {type(tool).__name__}")
            function = _field(tool, "function") or tool
            if isinstance(name := _field(function, "name"), str):
                try:
                    text = json.dumps(_field(function, "parameters"), default=dict)
                except (TypeError, ValueError, RecursionError) as error:
                    raise InputError(f"tools[{index}] is not JSON: {error}") from None
                self._texts[name] = text
                self.size += _TOOL_BYTES + len(name) + len(text)

    def __bool__(self) -> bool:
        return bool(self._texts)

    def __contains__(self, name: str) -> bool:
        return name in self._texts

    def types(self, name: str, key: str) -> set[str]:
        """The JSON types that an argument may have. None are named if the schema does not say."""
        if name not in self._parsed:
            self._parsed[name] = None
            self.size += _PARSED_GROWTH * len(self._texts[name])
            with suppress(RecursionError):  # the stack is deeper here than where it was written
                self._parsed[name] = json.loads(self._texts[name])
        root = self._parsed[name]
        schemas, types = [_field(root, "properties", key)], set()
        for _ in range(_MOST_SCHEMAS):
            schema = schemas.pop() if schemas else None
            named = _field(schema, "type")
            types |= {each for each in (named, *_items(named)) if isinstance(each, str)}
            types |= {_TYPES.get(type(each), "string") for each in _items(_field(schema, "enum"))}
            for keyword in "anyOf", "oneOf", "allOf":
                schemas += _items(_field(schema, keyword))
            if isinstance(reference := _field(schema, "$ref"), str):
                schemas.append(_field(root, *reference.split("/")[1:]))
            if not schemas:
                break
        return {"number" if each == "integer" else each for each in types}


def typed(text: str, types: set[str]) -> str:
    """A bare value as JSON. It is a string if it spells nothing else that the types allow."""
    value = as_json(text)
    if value and "string" in types and _TYPES[type(json.loads(value))] not in types - {"string"}:
        value = None
    return value or f'"{escaped(text)}"'


def _field(value: Any, *path: str) -> Any:
    for key in path:
        value = value.get(key) if isinstance(value, Mapping) else None
    return value


def _items(value: Any) -> Iterable[Any]:
    return value if isinstance(value, list | tuple) else ()
