"""What a reader needs of the caller's tools: their names, and the types of their arguments."""

import json
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

from tokenwire.engine._conversation.values import Tool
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
_KNOWN = frozenset(_TYPES.values())
_COMBINERS = ("anyOf", "oneOf", "allOf")


class ToolSchemas:
    """The tools that a reply may call, by name."""

    def __init__(self, tools: Iterable[Tool]) -> None:
        # Schemas stay text until a call needs one, since objects take many times the memory.
        self._texts: dict[str, str] = {}
        self._types: dict[str, dict[str, frozenset[str]]] = {}
        # Roughly the bytes that it keeps.
        self.size = 0
        for tool in tools:
            if tool.name is not None:
                try:
                    text = json.dumps(tool.parameters)
                    self.size += _TOOL_BYTES + len(tool.name.encode()) + len(text)
                except (ValueError, RecursionError) as error:
                    raise InputError(f"{tool.path} is not JSON: {error}") from None
                self._texts[tool.name] = text

    def __bool__(self) -> bool:
        return bool(self._texts)

    def __contains__(self, name: str) -> bool:
        return name in self._texts

    def types(self, name: str, key: str) -> frozenset[str]:
        """The JSON types that an argument may have. None are named if the schema does not say."""
        if name not in self._types:
            self.size += _PARSED_GROWTH * len(self._texts[name])
            self._types[name] = {}
            with suppress(RecursionError):  # the stack is deeper here than where it was written
                self._types[name] = _Schema(json.loads(self._texts[name])).of_properties()
        return self._types[name].get(key, frozenset())


class _Schema:
    def __init__(self, root: Any) -> None:
        self._root = root
        # Each part is looked at once, however many refer to it, and even if they do so in a circle.
        self._seen: dict[int, frozenset[str]] = {}

    def of_properties(self) -> dict[str, frozenset[str]]:
        properties = _field(self._root, "properties")
        named = properties if isinstance(properties, dict) else {}
        return {key: self._of(schema) for key, schema in named.items()}

    def _of(self, schema: Any) -> frozenset[str]:
        if id(schema) not in self._seen:
            self._seen[id(schema)] = frozenset()
            named = _field(schema, "type")
            names = (each for each in (named, *_items(named)) if isinstance(each, str))
            types = {"number" if each == "integer" else each for each in names}
            types |= {_TYPES[type(each)] for each in _items(_field(schema, "enum"))}
            parts = [part for key in _COMBINERS for part in _items(_field(schema, key))]
            if isinstance(reference := _field(schema, "$ref"), str):
                parts.append(_field(self._root, *reference.split("/")[1:]))
            self._seen[id(schema)] = _KNOWN & types.union(*map(self._of, parts))
        return self._seen[id(schema)]


def typed(text: str, types: frozenset[str]) -> str:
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
