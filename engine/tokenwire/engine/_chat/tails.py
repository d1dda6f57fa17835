"""Encodes the end of a text whose start already has its ids.

Encoded alone, the end might gain a leading space. So the whole text is encoded, and only the ids of
the end are taken. If one token has characters of both parts, its second part is encoded again:

    the text       assistant\\n|\\nHi
    its tokens     assistant  \\n\\n  Hi
    the tail                    \\n  Hi
"""

from array import array
from bisect import bisect_left

from tokenwire.engine._decoding.detokenizer import Detokenizer
from tokenwire.engine._pipeline.general import Pipeline, PlainSpans
from tokenwire.engine._spec.vocabulary import Vocabulary


class TailEncoder:
    """Encodes the ends of texts with one tokenizer."""

    def __init__(
        self, pipeline: Pipeline, vocabulary: Vocabulary, detokenizer: Detokenizer
    ) -> None:
        self._pipeline, self._vocabulary, self._detokenizer = pipeline, vocabulary, detokenizer

    def ids(self, text: str, plain: PlainSpans, new_start: int) -> "array[int] | None":
        """Return the ids of `text[new_start:]`, or None if a token there cannot be split."""
        tokens = self._pipeline.tokens(text, plain)
        first = bisect_left(tokens.starts, new_start)
        # An added token may absorb the space after it, and the earlier ids then include that space.
        if tokens.ends[first - 1] <= new_start or tokens.ids[first - 1] in self._vocabulary.added:
            return tokens.ids[first:]
        remainder, context = text[new_start : tokens.ends[first - 1]], tokens.ids[first - 1 : first]
        # After a line break, the part gains no leading space even from SentencePiece.
        for before in "", "\n":
            bridge = self._pipeline.ids(before + remainder)[len(self._pipeline.ids(before)) :]
            if self._decode(context + bridge) == self._decode(context) + remainder:
                return bridge + tokens.ids[first:]
        return None

    def _decode(self, ids: "array[int]") -> str:
        return self._detokenizer.decode(ids, False)
