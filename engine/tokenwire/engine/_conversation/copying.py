"""Copying a caller's Python objects into plain JSON values."""

from collections.abc import Mapping
from typing import Any

import msgspec

from tokenwire.engine._errors import InputError


def json_copy(value: Any, schema: Any, name: str) -> Any:
    """Return a fresh copy that fits `schema`, or raise an error that starts with `name`.

    A template never gets a caller's own object, whose methods its sandbox knows nothing about.
    """
    try:
        return msgspec.convert(msgspec.to_builtins(value, enc_hook=_as_json), schema)
    except (msgspec.ValidationError, TypeError, UnicodeError) as error:
        problem, _, path = str(error).partition(" - at `$")
        raise InputError(f"{name}{path.rstrip('`')}: {problem}") from None
    except RecursionError:
        raise InputError(f"{name} is nested too deeply") from None


def _as_json(value: Any) -> Any:
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, Mapping):
        return dict(value)
    if hasattr(value, "model_dump"):  # Pydantic, as in the OpenAI client's messages.
        return value.model_dump()
    if getattr(value, "shape", None) == ():  # A NumPy scalar.
        return value.item()
    return f"<{type(value).__name__}>"  # Images and the like: templates only ask if one is there.
