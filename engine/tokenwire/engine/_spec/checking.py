"""Holds what was built in code to the schema that files are held to."""

from dataclasses import fields
from typing import Any

import msgspec

from tokenwire.engine._errors import LoadError
from tokenwire.engine._options import AddedToken
from tokenwire.engine._spec.spec import Spec


def checked(**given: Any) -> dict[str, Any]:
    """Copies of fields of a `Spec` that were built in code, held to the schema as a file's are.

    So what is built can be saved, and the caller's dicts and lists cannot change it later.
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
    """NumPy's numbers, strings and arrays as Python's."""
    if not hasattr(value, "tolist"):
        raise TypeError(f"it cannot hold a {type(value).__name__}")
    return value.tolist()
