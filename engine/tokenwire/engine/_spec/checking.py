"""Checks stages that were built in code against the schema of tokenizer.json."""

from dataclasses import fields
from typing import Any

import msgspec

from tokenwire.engine._errors import LoadError
from tokenwire.engine._options import AddedToken
from tokenwire.engine._spec.spec import Spec


def checked(**given: Any) -> dict[str, Any]:
    """Return checked copies of fields of a `Spec`, or raise LoadError if one is invalid.

    Each value is written as JSON and read back. That proves that it can be saved, and later changes
    to the caller's dicts and lists cannot affect the copy.
    """
    kinds: dict[str, Any] = {f.name: f.type for f in fields(Spec) if not f.kw_only}
    copies = {}
    for name, value in given.items():
        if name not in kinds:
            raise LoadError(f"a tokenizer has no {name!r}, only {', '.join(kinds)}")
        members, kind = [value], kinds[name]
        if name == "added_tokens":
            value = members = list(value)
            kind = AddedToken
        for member in members:
            if not isinstance(member, kind):
                raise LoadError(
                    f"{name} cannot take a {type(member).__module__}.{type(member).__name__}"
                )
        try:
            text = msgspec.json.encode(value, enc_hook=_plain)
            copies[name] = msgspec.json.decode(text, type=kinds[name])
        except (msgspec.MsgspecError, TypeError, UnicodeError) as error:
            raise LoadError(f"{name}: {error}") from None
    return copies


def _plain(value: Any) -> Any:
    """Convert a NumPy number, string or array to the equivalent Python value."""
    if not hasattr(value, "tolist"):
        raise TypeError(f"it cannot hold a {type(value).__name__}")
    return value.tolist()
