"""Callers' ids, as plain integers."""

import operator
from collections.abc import Iterable
from typing import SupportsIndex, cast

from tokenwire.engine._errors import InputError


def id_list(ids: Iterable[SupportsIndex], name: str) -> list[int]:
    """Checks every id before any is used, so that a bad one changes nothing."""
    if isinstance(ids, str | bytes):
        raise InputError(f"{name} must be integers, not {type(ids).__name__}")
    try:
        return list(map(operator.index, ids))
    except TypeError as error:
        raise InputError(f"{name} must be a flat list of integers: {error}") from None


def one_or_more(ids: SupportsIndex | Iterable[SupportsIndex]) -> list[int]:
    # A NumPy array has `__index__` whatever its shape, and `__iter__` even as a scalar.
    single = getattr(ids, "ndim", None) == 0 or not hasattr(ids, "__iter__")
    return id_list(cast("Iterable[SupportsIndex]", [ids] if single else ids), "ids")
