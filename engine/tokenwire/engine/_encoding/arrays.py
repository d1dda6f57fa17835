"""Converts a padded batch to NumPy arrays. NumPy is optional, so it is imported on first use."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from tokenwire.engine._encoding.result import Encoding
from tokenwire.engine._encoding.runs import Column
from tokenwire.engine._errors import InputError
from tokenwire.engine._forking import IMPORTING

if TYPE_CHECKING:
    from numpy import int64
    from numpy.typing import NDArray

_COLUMNS: tuple[Column, ...] = "ids", "attention_mask", "type_ids"


class PaddedBatch(NamedTuple):
    """A batch that is ready for a model, as `Tokenizer.encode_padded` returns it.

    Each field is a NumPy array of int64 with a row for each input and a column for each token.

    Attributes:
        ids: The token ids, padding included.
        attention_mask: 0 for padding, and 1 for every other token.
        type_ids: The segment ids. BERT, for example, has 1 for the second text of a pair.
    """

    ids: "NDArray[int64]"
    attention_mask: "NDArray[int64]"
    type_ids: "NDArray[int64]"


def as_arrays(encodings: Sequence[Encoding]) -> PaddedBatch:
    """Stack the encodings into arrays. Raise InputError unless they all have the same length."""
    with IMPORTING:
        import numpy

    lengths = set(map(len, encodings))
    if len(lengths) > 1:
        raise InputError(
            f"an input has {max(lengths)} tokens, and padding never shortens: add a truncation"
        )
    shape = len(encodings), max(lengths, default=0)
    columns = (b"".join(encoding._column(name) for encoding in encodings) for name in _COLUMNS)
    arrays = (numpy.frombuffer(each, numpy.int32).reshape(shape) for each in columns)
    return PaddedBatch(*(each.astype(numpy.int64) for each in arrays))
