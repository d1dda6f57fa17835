"""Leaving out the operation that only respells text for the model, and respelling its tokens."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from tokenwire.engine._text.byte_level import spell
from tokenwire.engine._text.ops import Op, Prefix, Replace, Split, ToBytes
from tokenwire.engine._text.pattern import Pattern
from tokenwire.engine.models import BPE, Model, Unigram

_SPACE = Pattern.literal(" ")


class Alphabet(NamedTuple):
    """How the kernel's words differ from the model's."""

    # They are not yet in ByteLevel's alphabet.
    by_byte: bool = False
    # They have a space wherever the model's have this.
    space: str = " "

    def spell(self, word: bytes) -> str:
        return spell(word) if self.by_byte else word.decode().replace(" ", self.space)


def shortened(
    normalizer: Sequence[Op], pre_tokenizer: Sequence[Op], model: Model, has_normalized_tokens: bool
) -> tuple[list[Op], Alphabet]:
    """All the operations, of which as many as before are the normalizer's."""
    ops = [*normalizer, *pre_tokenizer]
    if isinstance(model, BPE) and ToBytes() in pre_tokenizer[-1:]:
        return ops[:-1], Alphabet(by_byte=True)
    # Such tokens are looked for in the normalizer's text, which must then stay as it is.
    first_free = len(normalizer) if has_normalized_tokens else 0
    for at, op in list(enumerate(ops))[first_free:]:
        if isinstance(op, Replace) and op.pattern == _SPACE and _is_mark(op.content, model):
            before, mark = ops[:at], op.content
            if at > first_free and before[-1] == Prefix(mark):
                before[-1] = Prefix(" ")
            if (after := _with_spaces(ops[at + 1 :], mark)) is not None:
                # The mark is rare in text, where spaces are everywhere.
                return [*before, Replace(Pattern.literal(mark), " "), *after], Alphabet(space=mark)
    return ops, Alphabet()


def _is_mark(text: str, model: Model) -> bool:
    """Whether the model has it as a token, and so never looks at its bytes."""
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
    """What does to text with spaces what these do to text with the mark, if that is plain."""
    result: list[Op] = []
    for op in ops:
        if isinstance(op, Prefix) and op.text == mark:
            result.append(replace(op, text=" "))
        elif isinstance(op, Split) and op.pattern == Pattern.literal(mark):
            result.append(replace(op, pattern=_SPACE))
        elif not (isinstance(op, Split) and op.pattern == _SPACE and not op.invert):
            return None
    return result
