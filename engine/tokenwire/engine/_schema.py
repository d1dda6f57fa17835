"""The base class of every stage of a tokenizer, and the types that their fields share."""

from typing import Annotated

import msgspec

Count = Annotated[int, msgspec.Meta(ge=0, le=2**63 - 1)]
TokenId = Annotated[int, msgspec.Meta(ge=0, lt=2**31)]
Character = Annotated[str, msgspec.Meta(min_length=1, max_length=1)]


class Stage(msgspec.Struct, frozen=True, tag=True, tag_field="type", dict=True):
    """One part of a tokenizer, such as a normalizer, as an immutable value.

    The class and its fields have the names that they have in tokenizer.json. The annotations are
    the schema, from which msgspec reads, checks and writes a stage. If `__post_init__` raises
    `LoadError` while a file is read, msgspec adds the stage's JSON path to the message.
    """
