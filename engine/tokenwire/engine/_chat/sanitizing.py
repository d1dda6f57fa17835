"""Encoding a prompt so that the control tokens that its caller wrote are only text."""

from array import array
from bisect import bisect_left, bisect_right
from collections import Counter

from tokenwire.engine._chat.jinja.shadows import is_assistants, marks_in, shadow_of
from tokenwire.engine._errors import InputError
from tokenwire.engine._pipeline.finder import Texts
from tokenwire.engine._pipeline.general import Pipeline, Plain
from tokenwire.engine._spec.vocabulary import Vocabulary
from tokenwire.engine.models import Model

# Counting more tokens than this costs as much as finding every token's offsets.
_FEW = 4


class Sanitizer:
    """The control tokens are the special ones, and the added ones that are in `written`."""

    def __init__(self, vocabulary: Vocabulary, model: Model, written: str) -> None:
        self._special = vocabulary.special
        # Only a token that the model has too can come of plain text.
        self._in_model = {text for text in self._special if model._id_of(text) is not None}
        added = (token.content for token in vocabulary.added.values() if token.content in written)
        # Some vocabularies add runs of white space, which templates write as anyone does.
        self._controls = Texts(text for text in (*self._special, *added) if text.strip())

    def plain_spans(self, text: str, *, only_special: bool) -> Plain:
        """Those of the control tokens in a traced text that the caller wrote any part of.

        An assistant's own `<think>` is no forgery, so its messages keep all but special tokens.
        """
        shadow, text, spans = shadow_of(text), str.__str__(text), []
        for start, end in self._controls.find_all(text):
            token, marks = text[start:end], shadow[start:end]
            if token == marks or (only_special and token not in self._special):
                continue
            if token in self._special or not all(map(is_assistants, marks_in(marks))):
                spans.append((start, end))
        return spans

    def check(self, pipeline: Pipeline, text: str, plain: Plain, ids: "array[int]") -> None:
        """Refuse if the model itself has made a special token of plain text, as T5's does."""
        if not self._in_model:
            return
        forged = Counter(
            token for start, end in plain if (token := text[start:end]) in self._in_model
        )
        as_bytes = ids.tobytes()

        def has_too_many(token: str) -> bool:
            """Far cheaper than the offsets that settle it, and so asked first."""
            written = text.count(token) - forged[token]
            return as_bytes.count(array("i", [self._special[token]]).tobytes()) != written

        if len(forged) <= _FEW and not any(map(has_too_many, forged)):
            return
        tokens = pipeline.tokens(text, plain)
        for start, end in plain:
            token = text[start:end]
            covering = tokens.ids[
                bisect_right(tokens.ends, start) : bisect_left(tokens.starts, end)
            ]
            if self._special.get(token) in covering:
                raise InputError(
                    f"{token!r} cannot be sanitized, because this tokenizer's model gives its "
                    "id for plain text too: remove it from the messages"
                )
