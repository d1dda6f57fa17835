"""Builds the stages for a SentencePiece vocabulary, which comes from a model file or a GGUF file.

SentencePiece calls its tokens pieces. Each piece has a text, a score and a type.
"""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from enum import IntEnum
from typing import Literal, NamedTuple

from msgspec import UNSET

from tokenwire.engine import decoders, normalizers, pre_tokenizers
from tokenwire.engine._errors import LoadError
from tokenwire.engine._forking import cached_property
from tokenwire.engine._formats.merges import with_merges
from tokenwire.engine._formats.spec_builder import SpecBuilder
from tokenwire.engine._options import AddedToken
from tokenwire.engine._spec.vocabulary import filler
from tokenwire.engine._text.ops import run_on_text
from tokenwire.engine.models import BPE, Unigram
from tokenwire.engine.models._unigram import tie_preserving_scores

SPACE = "▁"
# Format 1.0 of tokenizer.json lets text match any piece. A piece that must not match gets a score
# this far below the others, so that it loses to any other path.
_UNWANTED = 1000.0


class PieceType(IntEnum):
    """The type of a piece. SentencePiece and GGUF use the same numbers."""

    NORMAL = 1
    UNKNOWN = 2
    CONTROL = 3
    USER_DEFINED = 4
    UNUSED = 5
    BYTE = 6


class Pieces(NamedTuple):
    """The text, score and type of every piece, as three lists that are indexed by id."""

    texts: list[str]
    scores: list[float]
    types: list[int]

    def texts_and_scores(self, *wanted: PieceType) -> Iterator[tuple[str, float]]:
        """Yield the text and score of each non-empty piece that has one of these types."""
        return (
            (text, score)
            for text, score, piece_type in zip(*self, strict=True)
            if piece_type in wanted and text
        )

    def texts_of(self, *wanted: PieceType) -> list[str]:
        """Return the text of each non-empty piece that has one of these types."""
        return [text for text, _ in self.texts_and_scores(*wanted)]

    def bpe(self, builder: SpecBuilder, *, merges: bool = True) -> BPE:
        """Return a BPE model of the pieces. Without `merges`, it encodes single characters."""
        falls_back = PieceType.BYTE in self.types
        scores = dict(self.texts_and_scores(PieceType.NORMAL))
        model = BPE(
            builder.vocab,
            unk_token=self._unknown,
            fuse_unk=True,
            byte_fallback=falls_back,
            scores=scores if merges and _needs_scores(scores) else UNSET,
        )
        return with_merges(model, list(scores), scores) if merges else model

    def unigram(self, builder: SpecBuilder, favoured: Iterable[tuple[str, float]] = ()) -> Unigram:
        """Return a Unigram model of the pieces. `favoured` gives scores to further pieces.

        Otherwise, only the normal pieces keep their scores.
        """
        scores = dict(self.texts_and_scores(PieceType.NORMAL))
        if not all(map(math.isfinite, scores.values())):
            raise LoadError("a piece's score is not a finite number")
        unwanted = min(scores.values(), default=0) - _UNWANTED
        scores.update(favoured)
        tied = tie_preserving_scores([scores.get(text, unwanted) for text in builder.tokens])
        vocab = list(zip(builder.tokens, tied, strict=True))
        # A piece that contains an unknown character, as T5's `</s>` does, would win however low its
        # score is, so it is listed as unmatched.
        unmatched = [
            id
            for id, text in enumerate(builder.tokens)
            if text not in scores and text != filler(id) and not scores.keys() >= set(text)
        ]
        unknown_id = builder.vocab.get(self._unknown or "")
        return Unigram(vocab, unknown_id, PieceType.BYTE in self.types, unmatched or UNSET)

    @property
    def _unknown(self) -> str | None:
        return (
            self.texts[self.types.index(PieceType.UNKNOWN)]
            if PieceType.UNKNOWN in self.types
            else None
        )


def _needs_scores(scores: Mapping[str, float]) -> bool:
    """Return whether a list of merges could give different ids than SentencePiece does.

    That happens if pieces were added to a trained model. Such pieces may contain a character that
    is not a piece itself, and they often share one score. Ties among runs of one character do not
    count, because a list of merges handles those.
    """
    if not scores.keys() >= set("".join(scores)):
        return True
    counts = Counter([score for text, score in scores.items() if len(text) > 1])
    return any(counts[score] > 1 and len(set(text)) > 1 for text, score in scores.items())


@dataclass(frozen=True)
class Spacing:
    """SentencePiece's settings for spaces and normalization, and the stages that implement them."""

    # Where a space is added in front: nowhere, at the start of the text, or after added tokens too.
    prefix: Literal["never", "first", "always"]
    # Whether spaces are removed from the ends, and a run of spaces becomes one.
    collapses: bool = False
    charsmap: bytes = b""

    @cached_property
    def normalizer(self) -> normalizers.Sequence:
        """The normalizer, which applies the charsmap, collapses spaces, and writes them as "▁"."""
        steps: list[normalizers.Normalizer] = []
        if self.charsmap:
            steps.append(normalizers.Precompiled(self.charsmap))
        if self.collapses:
            # If there is a prefix, a space at the start of the text is kept and serves as that
            # prefix.
            ends = r"\A +| +\z" if self.prefix == "never" else r" +\z"
            steps.append(normalizers.Replace({"Regex": f"{ends}|(?<= ) +"}, ""))
        return normalizers.Sequence([*steps, normalizers.Replace({"String": " "}, SPACE)])

    def pre_tokenizer(self, pieces: Pieces) -> pre_tokenizers.PreTokenizer | None:
        """Return the pre-tokenizer, which adds the prefix and, if it is safe, splits at spaces."""
        # Words are cached, so splitting at spaces is faster. It is safe if no piece spans a space.
        can_split = SPACE in pieces.texts and not any(SPACE in text[1:] for text in pieces.texts)
        if self.collapses:
            return pre_tokenizers.Metaspace(SPACE, self.prefix, can_split)
        words = pre_tokenizers.Metaspace(SPACE, "never", can_split)
        if self.prefix == "never":
            return words if can_split else None
        # Metaspace adds no prefix to a text that starts with its replacement. So the first one uses
        # a plain space, which normalized text never has. A Prepend normalizer would also prefix
        # each normalized added token, which would then miss most of its matches.
        return pre_tokenizers.Sequence([pre_tokenizers.Metaspace(" ", self.prefix, False), words])

    @property
    def decoder(self) -> decoders.Decoder:
        """The decoder, which restores spaces and bytes, and removes the prefix."""
        unmark = decoders.Replace({"String": SPACE}, " ")
        strip = [] if self.prefix == "never" else [decoders.Strip(" ", 1)]
        return decoders.Sequence([unmark, decoders.ByteFallback(), decoders.Fuse(), *strip])

    def unsplit_token(self, text: str) -> AddedToken:
        """Return an added token for a piece that must never be split or merged.

        The token is matched in the normalized text, unless normalizing would change the token
        itself.
        """
        return AddedToken(text, normalized=run_on_text(self.normalizer._ops(), text) == [text])
