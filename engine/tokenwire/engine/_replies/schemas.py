"""What a reader needs of the caller's tools: their names, and the types of their arguments."""

from bisect import bisect_left
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from functools import cache, cached_property
from itertools import chain
from typing import Any, Self

from tokenwire.engine._conversation.values import Tool
from tokenwire.engine._errors import InputError

_TYPES_OF_VALUES = {
    str: "string",
    bool: "boolean",
    int: "number",
    float: "number",
    list: "array",
    tuple: "array",
    dict: "object",
    type(None): "null",
}
# Schemas that were written by hand often have Python's names for types.
_TYPES_BY_NAME = {name: name for name in _TYPES_OF_VALUES.values()} | {"integer": "number"}
_TYPES_BY_NAME |= {kind.__name__: name for kind, name in _TYPES_OF_VALUES.items()}
_COMBINERS = ("anyOf", "oneOf", "allOf")
_NESTING = frozenset(
    [*_COMBINERS, "$ref", "properties", "additionalProperties", "patternProperties"]
) | {"items", "prefixItems"}
# A look-up follows at most this many alternatives and references, so that it stays quick.
_MOST_PARTS = 64
_SCHEMA_BYTES, _ENTRY_BYTES = 500, 120


class Schema:
    """The part of a JSON schema that tells types. Descriptions and constraints are left out."""

    __slots__ = ("items", "other_keys", "own_types", "parts", "properties")

    def __init__(self, types: frozenset[str] = frozenset(), parts: Iterable["Schema"] = ()) -> None:
        self.own_types = types
        # Its alternatives and what it refers to. They may lead back to it.
        self.parts = list(parts)
        self.properties: dict[str, Schema] = {}
        self.other_keys: list[Schema] = []
        self.items: list[Schema] = []

    @property
    def types(self) -> frozenset[str]:
        """The JSON types that a value may have. There are none if the schema does not say."""
        return frozenset().union(*(part.own_types for part in self._reached()))

    @property
    def declares_keys(self) -> bool:
        return any(part.properties for part in self._reached())

    def declares(self, key: str) -> bool:
        return any(key in part.properties for part in self._reached())

    def of_key(self, key: str) -> "Schema":
        reached = self._reached()
        declared = [part.properties[key] for part in reached if key in part.properties]
        others = (each for part in reached for each in part.other_keys[:_MOST_PARTS])
        return Schema(parts=declared or others)

    def of_items(self) -> "Schema":
        return Schema(parts=(each for part in self._reached() for each in part.items[:_MOST_PARTS]))

    def _reached(self) -> list["Schema"]:
        reached = [self]
        for schema in reached:
            reached += [p for p in schema.parts[: _MOST_PARTS - len(reached)] if p not in reached]
        return reached


@cache
def plain_schema(types: frozenset[str] = frozenset()) -> Schema:
    """Return the one schema that has these types and nothing more."""
    return Schema(types)


class ToolSchemas:
    """The tools that a reply may call, by name."""

    def __init__(self) -> None:
        self._schemas: dict[str, Schema] = {}
        # Whether there were any tools, if only those that a provider hosts, which have no name.
        self.were_given = False
        # Roughly the bytes that it keeps.
        self.size = 0

    @classmethod
    def of(cls, tools: Iterable[Tool]) -> Self:
        deque((schemas := cls()).add(tools), maxlen=0)
        return schemas

    def __bool__(self) -> bool:
        return bool(self._schemas)

    def __contains__(self, name: str) -> bool:
        return name in self._schemas

    def __getitem__(self, name: str) -> Schema:
        """Return a tool's schema. That of an unknown tool says nothing."""
        return self._schemas.get(name) or plain_schema()

    def has_name_that_starts(self, start: str) -> bool:
        at = bisect_left(self._names, start)
        return at < len(self._names) and self._names[at].startswith(start)

    @cached_property
    def _names(self) -> list[str]:
        return sorted(self._schemas)

    def add(self, tools: Iterable[Tool]) -> Iterator[None]:
        """Add the tools, and yield after each small piece of work, so that a server can pause."""
        for tool in tools:
            self.were_given = True
            yield
            if tool.name is not None:
                if not tool.name.isprintable():
                    raise InputError(f"{tool.path} has a name that is not printable")
                builder = _SchemaBuilder(tool.parameters)
                self._schemas[tool.name] = builder.schema_for(tool.parameters)
                for size in builder.fill():
                    self.size += size
                    yield
                self.size += _ENTRY_BYTES + len(tool.name)


class _SchemaBuilder:
    """Makes one Schema for each object of a JSON schema, however many others refer to it."""

    def __init__(self, root: Any) -> None:
        self._root = root
        self._made: dict[int, Schema] = {}
        self._unfilled: list[tuple[Mapping[str, Any], Schema]] = []

    def schema_for(self, given: Any) -> Schema:
        """Return an object's schema. What is nested in it is left for `fill`."""
        if not isinstance(given, dict):
            return plain_schema()
        if id(given) not in self._made:
            is_plain = _NESTING.isdisjoint(given)
            schema = plain_schema(_types(given)) if is_plain else Schema(_types(given))
            self._made[id(given)] = schema
            self._unfilled += [] if is_plain else [(given, schema)]
        return self._made[id(given)]

    def fill(self) -> Iterator[int]:
        """Fill in every nested schema, and yield the bytes that each step adds."""
        while self._unfilled:
            given, schema = self._unfilled.pop()
            yield _SCHEMA_BYTES
            for key, each in _mapping(given.get("properties")).items():
                schema.properties[key] = self.schema_for(each)
                yield _ENTRY_BYTES + len(key)
            patterns = _mapping(given.get("patternProperties")).values()
            for nested, sources in (
                (schema.parts, [self._referred(given), *map(given.get, _COMBINERS)]),
                (schema.other_keys, [given.get("additionalProperties"), list(patterns)]),
                (schema.items, [given.get("items"), given.get("prefixItems")]),
            ):
                for each in chain.from_iterable(map(_listed, filter(None, sources))):
                    if len(nested) < _MOST_PARTS and (made := self.schema_for(each)) not in nested:
                        nested.append(made)
                    yield 0

    def _referred(self, given: Mapping[str, Any]) -> Any:
        """Return what a `$ref` such as `#/$defs/Place` points at."""
        if not isinstance(reference := given.get("$ref"), str):
            return None
        target = self._root
        for step in reference.split("/", _MOST_PARTS)[1:]:
            is_list = isinstance(target, list)
            steps = {str(n): x for n, x in enumerate(target[:_MOST_PARTS])} if is_list else target
            target = _mapping(steps).get(step.replace("~1", "/").replace("~0", "~"))
        return target


def _types(given: Mapping[str, Any]) -> frozenset[str]:
    """Return the types that an object names, or shows by its `enum` or `const`."""
    names = (name for name in _listed(given.get("type"))[:_MOST_PARTS] if isinstance(name, str))
    types = {_TYPES_BY_NAME.get(name.lower()) for name in names}
    if not types:
        values = [given["const"]] if "const" in given else _listed(given.get("enum", ()))
        types = {_TYPES_OF_VALUES.get(kind) for kind in set(map(type, values))}
    if types and given.get("nullable") is True:
        types.add("null")
    return frozenset(filter(None, types))


def _mapping(value: Any) -> Mapping[str, Any]:
    return value if isinstance(value, dict) else {}


def _listed(value: Any) -> list[Any] | tuple[Any, ...]:
    return value if isinstance(value, list | tuple) else [value]
