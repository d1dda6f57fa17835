"""What a reader needs of the caller's tools: their names, and the types of their arguments."""

import json
from collections.abc import Iterable, Mapping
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
_MOST_SCHEMAS = 100  # looked at for one argument, since references may go round in a circle


class Tools:
    def __init__(self, tools: object) -> None:
        if tools is not None and not isinstance(tools, list | tuple):
            raise InputError(f"tools must be a list, not {type(tools).__name__}")
        self._parameters: dict[str, Any] = {}
        for index, tool in enumerate(tools or ()):
            if not isinstance(tool, Mapping):
                raise InputError(f"tools[{index}] must be an object, not {type(tool).__name__}")
            function = _field(tool, "function") or tool
            if isinstance(name := _field(function, "name"), str):
                self._parameters[name] = _field(function, "parameters")

    def __bool__(self) -> bool:
        return bool(self._parameters)

    def __contains__(self, name: str) -> bool:
        return name in self._parameters

    def types(self, name: str, key: str) -> set[str]:
        """The JSON types that an argument may have. None are named if the schema does not say."""
        root = self._parameters[name]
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
