"""Reading and writing callers' JSON, with errors that say what is wrong and where."""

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
    """Parse a request's body as the msgspec type `schema`, or raise INVALID_ARGUMENT.

    For `{"n": "x"}`, where `n` must be an integer, the message is "n: Expected `int`, got `str`".
    """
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
    """Return a value as JSON, or raise INVALID_ARGUMENT if it is nested too deeply."""
    try:
        return msgspec.json.encode(value)
    # A caller's value that just fitted in the request can be nested deeper in the response.
    except RecursionError:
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
    """Parse a protobuf field that holds JSON, such as `messages_json`, and check its type."""
    try:
        value = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{field} is not JSON: {error}") from None
    if not isinstance(value, kind):
        raise InputError(f"{field} must be a JSON {'object' if kind is dict else 'array'}")
    return value


def tools_field(text: str) -> Any:
    """Parse a `tools_json` field into a list of tools, or None if it is empty or `null`."""
    return json_field("tools_json", text or "null", list | None)
