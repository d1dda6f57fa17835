"""The fields of a request that hold JSON."""

import json
from typing import Any

from tokenwire.engine import InputError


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
