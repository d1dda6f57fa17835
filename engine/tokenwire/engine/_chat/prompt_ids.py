"""A rendered prompt's ids."""

from array import array
from collections.abc import Mapping
from dataclasses import dataclass

from tokenwire.engine._errors import InputError
from tokenwire.engine._pipeline.general import Pipeline, Plain, overlaps


@dataclass(frozen=True)
class ChatPrompt:
    """A conversation as the model gets it. `Tokenizer.render_chat` makes one."""

    ids: "array[int]"
    text: str


def encode_prompt(
    pipeline: Pipeline, special_tokens: Mapping[str, int], text: str, plain: Plain
) -> "array[int]":
    """Refuses where the model itself makes a special token of plain text, as T5's does."""
    if not plain:
        return pipeline.ids(text)
    tokens = pipeline.tokens(text, plain)
    special = {id: token for token, id in special_tokens.items()}
    for id, start, end in zip(tokens.ids, tokens.starts, tokens.ends, strict=True):
        if id in special and special[id] in text[start:end] and overlaps(plain, start, end):
            raise InputError(
                f"{special[id]!r} cannot be sanitized, because this tokenizer's model gives its "
                "id for plain text too: remove it from the messages"
            )
    return tokens.ids
