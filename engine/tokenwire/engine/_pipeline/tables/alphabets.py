"""Removes the operation that only converts text to the model's alphabet.

ByteLevel writes " tea" as "Ġtea", and SentencePiece writes it as "▁tea". Converting the vocabulary
back once, at load, is faster than converting every text. So the kernel looks up " tea" itself.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from tokenwire.engine._text.byte_level import spell
from tokenwire.engine._text.ops import Op, Prefix, Replace, Split, ToBytes
from tokenwire.engine._text.pattern import Pattern
from tokenwire.engine.models import BPE, Model, Unigram

_SPACE = Pattern.literal(" ")


class Alphabet(NamedTuple):
    """How the words that the kernel sees differ from those that the model expects."""

    # Whether the kernel's words are raw bytes, where the model's are in ByteLevel's alphabet.
    by_byte: bool = False
    # The character that the model's words have in place of a space.
    space: str = " "

    def spell(self, word: bytes) -> str:
        """Convert one of the kernel's words to the model's alphabet: `b" tea"` to "Ġtea"."""
        return spell(word) if self.by_byte else word.decode().replace(" ", self.space)


def without_alphabet_op(
    normalizer: Sequence[Op], pre_tokenizer: Sequence[Op], model: Model, has_normalized_tokens: bool
) -> tuple[list[Op], Alphabet]:
    """Return the operations for the kernel to run, and the alphabet of the words that they give.

    The first `len(normalizer)` operations of the result are still the normalizer's.
    """
    ops = [*normalizer, *pre_tokenizer]
    if isinstance(model, BPE) and ToBytes() in pre_tokenizer[-1:]:
        return ops[:-1], Alphabet(by_byte=True)
    # Normalized added tokens are searched for in the normalizer's output, so if there are any, that
    # output must not change.
    first_free = len(normalizer) if has_normalized_tokens else 0
    for at, op in list(enumerate(ops))[first_free:]:
        if isinstance(op, Replace) and op.pattern == _SPACE and _is_mark(op.content, model):
            before, mark = ops[:at], op.content
            if at > first_free and before[-1] == Prefix(mark):
                before[-1] = Prefix(" ")
            if (after := _with_spaces(ops[at + 1 :], mark)) is not None:
                # Replace in the other direction. That is cheaper, because the mark is rare in text.
                return [*before, Replace(Pattern.literal(mark), " "), *after], Alphabet(space=mark)
    return ops, Alphabet()


def _is_mark(text: str, model: Model) -> bool:
    """Return whether `text` is a single character that a space can represent for this model.

    The model must have the character as a token, so that it never looks at the character's bytes.
    """
    if len(text) != 1 or text == " " or (id := model._id_of(text)) is None:
        return False
    if id in model._unmatched:
        return False
    if isinstance(model, Unigram):
        return model.unk_id is None or text not in (model._token_of(model.unk_id) or "")
    return (
        isinstance(model, BPE)
        and not (model.continuing_subword_prefix or model.end_of_word_suffix)
        and model._token_of(id) == text
    )


def _with_spaces(ops: Sequence[Op], mark: str) -> list[Op] | None:
    """Adapt operations that expect the mark to text that has spaces instead.

    Return None if any of the operations is not simple enough to adapt.
    """
    result: list[Op] = []
    for op in ops:
        if isinstance(op, Prefix) and op.text == mark:
            result.append(replace(op, text=" "))
        elif isinstance(op, Split) and op.pattern == Pattern.literal(mark):
            result.append(replace(op, pattern=_SPACE))
        elif not (isinstance(op, Split) and op.pattern == _SPACE and not op.invert):
            return None
    return result
