"""The base of every pipeline stage."""

from typing import Annotated

import msgspec

Count = Annotated[int, msgspec.Meta(ge=0, le=2**63 - 1)]
TokenId = Annotated[int, msgspec.Meta(ge=0, lt=2**31)]
Character = Annotated[str, msgspec.Meta(min_length=1, max_length=1)]


class Stage(msgspec.Struct, frozen=True, tag=True, tag_field="type", dict=True):
    """An immutable value whose class and fields are named as in tokenizer.json.

    The annotations are the schema: msgspec reads, checks and writes a stage from them. A
    `LoadError` raised in `__post_init__` gains the stage's JSON path on its way out.
    """
