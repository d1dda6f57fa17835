"""Copies a caller's Python objects into plain JSON values."""

from collections.abc import Mapping
from typing import Any

import msgspec

from tokenwire.engine._errors import InputError


def json_copy(value: Any, schema: Any, name: str) -> Any:
    """Return a fresh copy that fits `schema`, or raise an InputError that starts with `name`.

    A template must never get a caller's own object, because the sandbox cannot know what that
    object's methods do.
    """
    try:
        return msgspec.convert(msgspec.to_builtins(value, enc_hook=_as_json), schema)
    except (msgspec.ValidationError, TypeError, UnicodeError) as error:
        problem, _, path = str(error).partition(" - at `$")
        raise InputError(f"{name}{path.rstrip('`')}: {problem}") from None
    except RecursionError:
        raise InputError(f"{name} is nested too deeply") from None


def _as_json(value: Any) -> Any:
    """Convert an object that msgspec does not know to a value that it does."""
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, Mapping):
        return dict(value)
    if hasattr(value, "model_dump"):  # The OpenAI client's messages are Pydantic models.
        return value.model_dump()
    if getattr(value, "shape", None) == ():  # NumPy's scalars have an empty shape.
        return value.item()
    # A name is enough for an object such as an image, since templates only test that one is there.
    return f"<{type(value).__name__}>"
