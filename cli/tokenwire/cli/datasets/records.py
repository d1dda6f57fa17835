"""Finds the text or the chat in a dataset's record."""

import json
from collections.abc import Sequence
from functools import cache
from typing import Any

from tokenwire.cli.datasets.chats import ChatRecord, as_openai, none_for_nan
from tokenwire.engine import InputError

# What a record may have beside its chat.
_COMPANIONS = ("tools", "system", "chat_template_kwargs")


def content_of(record: Any, fields: Sequence[str]) -> str | ChatRecord:
    """Return the text or the chat in the first of the fields that has one."""
    if not isinstance(record, dict):
        raise InputError("it is not a JSON object")
    name, value = _first_value(record, fields)
    if isinstance(value, str) and not is_chat_key(name):
        return value
    tools, system, keywords = (_beside(record, name, key) for key in _COMPANIONS)
    messages = _objects(value)
    if not (isinstance(messages, list) and all(isinstance(each, dict) for each in messages)):
        raise InputError(f"{name!r} is neither text nor a list of messages")
    return as_openai(name, messages, _objects(tools), system, _unquoted(keywords))


@cache
def is_chat_key(name: str) -> bool:
    """Whether a string under this key is a chat that was exported as JSON, and not a text."""
    return name.rpartition(".")[2] in ("messages", "conversations")


def paths_read(fields: Sequence[str]) -> list[str]:
    """Return the dotted name of every field that `content_of` may read."""
    siblings = (_sibling(name, key) for name in fields for key in _COMPANIONS)
    return [*dict.fromkeys([*fields, *siblings, *_COMPANIONS])]


def missing_fields_message(fields: Sequence[str], kind: str, names: Sequence[str]) -> str:
    """Return a message that none of the fields has a value, listing the actual keys or columns."""
    shown = ", ".join(repr(name[:40]) for name in names[:8]) or "none"
    return f"it has no value for {' or '.join(map(repr, fields))}; its {kind} are {shown}"


def parse_json(line: bytes) -> Any:
    """Parse one line of JSON. This uses Python's own parser, which accepts NaN as datasets need."""
    try:
        return json.loads(line.decode())
    except json.JSONDecodeError as error:
        is_several = b"}\r{" in line
        cause = (
            "its lines end in CR alone" if is_several else f"{error.msg} at column {error.colno}"
        )
        raise InputError(f"it is not JSON: {cause}") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"it is not JSON in UTF-8: {error}") from None


def _first_value(record: dict[str, Any], fields: Sequence[str]) -> tuple[str, Any]:
    """Return the first field that is not empty or, failing that, the first that is not null.

    An exported table has every column in every row, with a null or empty value where unused.
    """
    empty = None
    for name in fields:
        if value := _at(record, name):
            return name, value
        if value is not None:
            empty = empty or (name, value)
    if empty is None:
        raise InputError(missing_fields_message(fields, "keys", [*record]))
    return empty


def _at(record: Any, name: str) -> Any:
    """Return the value at a dotted name. A key that itself contains the dots takes precedence."""
    if name in record:
        return none_for_nan(record[name])
    for key in name.split("."):
        record = record.get(key) if isinstance(record, dict) else None
    return none_for_nan(record)


def _beside(record: Any, name: str, key: str) -> Any:
    """For the chat at `body.messages`, return the value of `body.tools` or else of `tools`."""
    return _at(record, _sibling(name, key)) or _at(record, key) or None


def _sibling(name: str, key: str) -> str:
    """Return the dotted name of `key` beside `name`: `body.tools` beside `body.messages`."""
    return "".join(name.rpartition(".")[:2]) + key


def _objects(value: Any) -> Any:
    """Return a list of objects, parsing it or its items if an export stored them as JSON text."""
    value = _unquoted(value)
    return [*map(_unquoted, value)] if isinstance(value, list) and _are_quoted(value) else value


def _are_quoted(items: list[Any]) -> bool:
    return all(isinstance(each, str) and each.startswith("{") for each in items)


def _unquoted(value: Any) -> Any:
    """Parse a value if it is JSON text, and otherwise return it unchanged."""
    return parse_json(value.encode(errors="surrogatepass")) if isinstance(value, str) else value
