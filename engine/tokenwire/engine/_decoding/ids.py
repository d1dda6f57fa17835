"""Converts the ids that callers pass to lists of plain integers."""

import operator
from collections.abc import Iterable
from typing import SupportsIndex, cast

from tokenwire.engine._errors import InputError


def id_list(ids: Iterable[SupportsIndex], name: str) -> list[int]:
    """Return the ids as a list of int, or raise an InputError that calls them `name`.

    Every id is checked before any is used, so a bad id leaves a stream unchanged.
    """
    if isinstance(ids, str | bytes):
        raise InputError(f"{name} must be integers, not {type(ids).__name__}")
    try:
        return list(map(operator.index, ids))
    except TypeError as error:
        raise InputError(f"{name} must be a flat list of integers: {error}") from None


def one_or_more(ids: SupportsIndex | Iterable[SupportsIndex]) -> list[int]:
    """Return a single id or an iterable of ids as a list of int."""
    # A NumPy array has `__index__` whatever its shape, and `__iter__` even as a scalar.
    single = getattr(ids, "ndim", None) == 0 or not hasattr(ids, "__iter__")
    return id_list(cast("Iterable[SupportsIndex]", [ids] if single else ids), "ids")
