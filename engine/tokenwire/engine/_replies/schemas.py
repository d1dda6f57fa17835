"""Extracts what the reader needs from the caller's tools: their names and their arguments' types.

Given `{"properties": {"version": {"type": "string"}}}`, `schema.of_key("version").types` is
`{"string"}`. So the reader knows that `<arg=version>3.10</arg>` is not a number.
"""

from bisect import bisect_left
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from functools import cache
from itertools import chain, islice
from types import MappingProxyType
from typing import Any, Self
from urllib.parse import unquote

from msgspec import Raw

from tokenwire.engine._conversation.values import Tool
from tokenwire.engine._errors import InputError
from tokenwire.engine._forking import cached_property
from tokenwire.engine._replies.lazy_json import parse_one_level

_TYPES_OF_VALUES = {
    str: "string",
    bool: "boolean",
    int: "integer",
    float: "number",
    list: "array",
    tuple: "array",
    dict: "object",
    type(None): "null",
}
# Schemas that were written by hand often have Python's names for types.
_TYPES_BY_NAME = {name: name for name in _TYPES_OF_VALUES.values()}
_TYPES_BY_NAME |= {kind.__name__: name for kind, name in _TYPES_OF_VALUES.items()}
_NESTING = frozenset(["anyOf", "oneOf", "allOf", "$ref", "items", "prefixItems", "properties"])
_NESTING |= {"additionalProperties", "patternProperties"}
# A look-up follows at most this many alternatives and references, so that it stays quick.
_MOST_SUBSCHEMAS = 64
# These limit the values that are examined in an `enum` or an `anyOf`, and the steps and the
# characters of a `$ref`.
_MOST_VALUES, _MOST_STEPS, _LONGEST_REFERENCE = 1024, 16, 1024
_SCHEMA_BYTES, _ENTRY_BYTES = 320, 120
_NO_PROPERTIES: Mapping[str, "Schema"] = MappingProxyType({})


class Schema:
    """The part of a JSON schema that gives types, without descriptions and constraints."""

    __slots__ = ("is_choice", "items", "other_keys", "own_types", "properties", "subschemas")

    def __init__(self, types: frozenset[str] = frozenset()) -> None:
        self.own_types = types
        # A value must fit all the subschemas or, if `is_choice`, any one of them. They may refer
        # back to this schema.
        self.subschemas: tuple[Schema, ...] = ()
        self.is_choice = False
        # These are usually empty. Shared empty values cost no memory and no garbage collection.
        self.properties: Mapping[str, Schema] = _NO_PROPERTIES
        self.other_keys: tuple[Schema, ...] = ()
        self.items: tuple[Schema, ...] = ()

    @property
    def types(self) -> frozenset[str]:
        """The JSON types that a value may have. There are none if the schema does not say."""
        found: dict[Schema, frozenset[str]] = {}
        for schema in reversed(self._reachable()):
            given = [schema.own_types, *map(found.get, schema.subschemas)]
            combine = frozenset.union if schema.is_choice else frozenset.intersection
            named = [each for each in given if each]
            found[schema] = combine(*named) if named else frozenset()
        return found[self]

    @property
    def declares_keys(self) -> bool:
        """Whether the schema lists any properties."""
        return any(schema.properties for schema in self._reachable())

    def declares(self, key: str) -> bool:
        """Return whether the schema lists this key among its properties."""
        return any(key in schema.properties for schema in self._reachable())

    def may_have(self, key: str) -> bool:
        """Return whether the schema lists the key, or lists no keys and so may take any."""
        return self.declares(key) or not self.declares_keys

    def of_key(self, key: str) -> "Schema":
        """Return the schema for the value of an object's key."""
        reached = self._reachable()
        declared = [schema.properties[key] for schema in reached if key in schema.properties]
        others = (each for schema in reached for each in schema.other_keys)
        return _any_of(declared or others)

    def of_items(self) -> "Schema":
        """Return the schema for an array's items."""
        return _any_of(each for schema in self._reachable() for each in schema.items)

    def _reachable(self) -> list["Schema"]:
        """Return this schema and its subschemas at any depth, breadth first and up to a limit."""
        reached = [self]
        for schema in reached:
            more = schema.subschemas[: _MOST_SUBSCHEMAS - len(reached)]
            reached += [each for each in more if each not in reached]
        return reached


def _any_of(schemas: Iterable[Schema]) -> Schema:
    union = Schema()
    union.subschemas, union.is_choice = tuple(dict.fromkeys(schemas)), True
    return union


@cache
def _plain_schema(types: frozenset[str] = frozenset()) -> Schema:
    """Return the shared schema that has these types and nothing more."""
    return Schema(types)


class ToolSchemas:
    """The tools that a reply may call, by name."""

    def __init__(self) -> None:
        self._schemas: dict[str, Schema] = {}
        # Whether the caller gave any tools. That includes tools that a provider hosts, which have
        # no name and so cannot be called.
        self.were_given = False
        # Roughly the bytes that the schemas take.
        self.size = 0

    @classmethod
    def of(cls, tools: Iterable[Tool]) -> Self:
        """Return the schemas of these tools, built without any pause."""
        schemas = cls()
        for _ in schemas.add(tools):
            pass
        return schemas

    def __bool__(self) -> bool:
        return bool(self._schemas)

    def __contains__(self, name: str) -> bool:
        return name in self._schemas

    def __getitem__(self, name: str) -> Schema:
        """Return a tool's schema. An unknown tool gets a schema that allows anything."""
        return self._schemas.get(name) or _plain_schema()

    def has_name_that_starts(self, start: str) -> bool:
        """Return whether any tool's name starts with this text."""
        at = bisect_left(self._names, start)
        return at < len(self._names) and self._names[at].startswith(start)

    @cached_property
    def _names(self) -> list[str]:
        return sorted(self._schemas)

    def add(self, tools: Iterable[Tool]) -> Iterator[int]:
        """Add the tools in small steps, and yield each step's effort so that a server can pause.

        A schema may contain JSON that is not parsed yet. One unit of effort takes a few
        microseconds.
        """
        for tool in tools:
            self.were_given = True
            if tool.name is not None:
                if not tool.name.isprintable():
                    raise InputError(f"{tool.path} has a name that is not printable")
                builder = _SchemaBuilder(tool.parameters)
                self._schemas[tool.name] = builder.schema_for(tool.parameters)
                yield from builder.fill()
                self.size += _ENTRY_BYTES + len(tool.name) + builder.size
            yield 1


class _SchemaBuilder:
    """Makes one Schema for each object of a JSON schema, however many others refer to it."""

    def __init__(self, root: Any) -> None:
        self._root = root
        # Both are keyed by the id() of a JSON value, which the root or `_opened` keeps alive.
        self._made: dict[int, Schema] = {}
        self._opened: dict[int, Any] = {}
        self._unfilled: list[tuple[Mapping[str, Any], Schema]] = []
        self._parsed_bytes = self.size = 0

    def schema_for(self, value: Any) -> Schema:
        """Return the schema for a JSON object. Its nested schemas are left for `fill`."""
        if not (given := self._mapping(value)):
            return _plain_schema()
        if id(given) not in self._made:
            is_plain, types = _NESTING.isdisjoint(given), self._types(given)
            self._made[id(given)] = schema = _plain_schema(types) if is_plain else Schema(types)
            if not is_plain:
                self._unfilled.append((given, schema))
        return self._made[id(given)]

    def fill(self) -> Iterator[int]:
        """Fill in every nested schema, and yield each step's effort."""
        yield self._effort()
        while self._unfilled:
            given, schema = self._unfilled.pop()
            self.size += _SCHEMA_BYTES
            if properties := self._mapping(given.get("properties")):
                schema.properties = made = {}
                for key, each in properties.items():
                    yield self._effort()
                    made[key] = self.schema_for(each)
                    self.size += _ENTRY_BYTES + len(key)
            patterns = islice(self._mapping(given.get("patternProperties")).values(), _MOST_VALUES)
            other_keys = given.get("additionalProperties"), [*patterns]
            schema.subschemas = yield from self._all(self._referred(given), given.get("allOf"))
            if choices := (yield from self._all(given.get("anyOf"), given.get("oneOf"))):
                schema.subschemas += (_any_of(choices),)
                self.size += _SCHEMA_BYTES
            schema.other_keys = yield from self._all(*other_keys)
            schema.items = yield from self._all(given.get("items"), given.get("prefixItems"))
            yield self._effort()

    def _all(self, *sources: Any) -> Generator[int, None, tuple[Schema, ...]]:
        """Return the distinct schemas in these values, each of which is one or a list of them."""
        found: dict[Schema, None] = {}
        for each in chain.from_iterable(map(self._listed, filter(None, sources))):
            yield self._effort()
            found[self.schema_for(each)] = None
        return tuple(found)[:_MOST_SUBSCHEMAS]

    def _effort(self) -> int:
        """Return the effort of one step, which includes the JSON parsed since the last step."""
        effort, self._parsed_bytes = 1 + self._parsed_bytes // 256, 0
        return effort

    def _referred(self, given: Mapping[str, Any]) -> Any:
        """Return what a `$ref` such as `#/$defs/Place` points at."""
        if not isinstance(reference := self._open(given.get("$ref")), str):
            return None
        target = self._root
        for step in unquote(reference[:_LONGEST_REFERENCE]).split("/", _MOST_STEPS)[1:]:
            if isinstance(target := self._open(target), list):
                target = {str(n): each for n, each in enumerate(target[:_MOST_SUBSCHEMAS])}
            target = self._mapping(target).get(step.replace("~1", "/").replace("~0", "~"))
        return target

    def _types(self, given: Mapping[str, Any]) -> frozenset[str]:
        """Return the types that an object names, or shows by its `enum` or `const`."""
        names = map(self._open, self._listed(given.get("type")))
        types = {_TYPES_BY_NAME.get(name.lower()) for name in names if isinstance(name, str)}
        if not types:
            values = [given["const"]] if "const" in given else self._listed(given.get("enum", ()))
            types = {_TYPES_OF_VALUES.get(type(self._open(each))) for each in values}
        if "number" in types:
            types.add("integer")
        if types and self._open(given.get("nullable")) is True:
            types.add("null")
        return frozenset(filter(None, types))

    def _mapping(self, value: Any) -> Mapping[str, Any]:
        value = self._open(value)
        return value if isinstance(value, dict) else {}

    def _listed(self, value: Any) -> Sequence[Any]:
        value = self._open(value)
        return value[:_MOST_VALUES] if isinstance(value, list | tuple) else [value]

    def _open(self, value: Any) -> Any:
        """Parse one level of a value that is still JSON text, at most once for each value."""
        if not isinstance(value, Raw):
            return value
        if id(value) not in self._opened:
            self._opened[id(value)] = parse_one_level(value)
            self._parsed_bytes += len(value)
        return self._opened[id(value)]
