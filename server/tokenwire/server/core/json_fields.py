"""JSON from callers: whole bodies, and the fields of a request that hold some."""

import json
import re
from typing import Any

import msgspec

from tokenwire.engine import InputError
from tokenwire.server.core.tasks import Bytes
from tokenwire.server.errors import Code, StatusError

_TOO_DEEP = "the body is nested too deeply"
_MALFORMED = "JSON is malformed: "
# The JSON escapes for the two halves of a surrogate pair.
_HIGH, _LOW = rb"\\u[dD][89abAB][0-9a-fA-F]{2}", rb"\\u[dD][c-fC-F][0-9a-fA-F]{2}"
_LONE_SURROGATE = re.compile(rb"%b(?!%b)|%b(?<!%b%b)" % (_HIGH, _LOW, _LOW, _HIGH, _LOW))


def read_json(body: Bytes, schema: Any) -> Any:
    field = None
    try:
        return msgspec.json.decode(body, type=schema, strict=False)
    except msgspec.ValidationError as error:
        problem, _, path = str(error).partition(" - at `$")
        field = path.strip(".`") or None
        message = f"{field or 'the body'}: {problem}"
    except msgspec.DecodeError as error:
        message = f"the body is not JSON: {_cause(body, error)}"
    except UnicodeError:
        message = "the body is not UTF-8"
    except RecursionError:
        message = _TOO_DEEP
    raise StatusError(Code.INVALID_ARGUMENT, message, field)


def write_json(value: Any) -> bytes:
    try:
        return msgspec.json.encode(value)
    except RecursionError:  # a value that a reply passes on lies a little deeper there
        raise StatusError(Code.INVALID_ARGUMENT, _TOO_DEEP) from None


def _cause(body: Bytes, error: msgspec.DecodeError) -> str:
    """Say what is wrong with a body that msgspec could not parse.

    A lone surrogate is looked for in the body itself, because msgspec has no type for that error,
    and reports one near the end of a body as truncated input.
    """
    # An escaped backslash starts no escape. Text after the last quote is in no finished string.
    text = bytes(body).replace(b"\\\\", b"__")
    if _LONE_SURROGATE.search(text, 0, text.rfind(b'"') + 1):
        return "a string has a lone surrogate"
    return str(error).removeprefix(_MALFORMED)


def json_field(field: str, text: str, kind: Any) -> Any:
    try:
        value = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{field} is not JSON: {error}") from None
    if not isinstance(value, kind):
        raise InputError(f"{field} must be a JSON {'object' if kind is dict else 'array'}")
    return value


def tools_field(text: str) -> Any:
    return json_field("tools_json", text or "null", list | None)
