"""Scored pieces as SentencePiece runs them. Its own files hold them, and so do GGUF files."""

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
from tokenwire.engine.models._unigram import tying

SPACE = "▁"
# Format 1.0 lets text match any piece. This far below the others, one loses to any other path.
_UNWANTED = 1000.0


class Kind(IntEnum):
    """Both formats number them so."""

    NORMAL = 1
    UNKNOWN = 2
    CONTROL = 3
    USER_DEFINED = 4
    UNUSED = 5
    BYTE = 6


class Pieces(NamedTuple):
    """Three columns, by id."""

    texts: list[str]
    scores: list[float]
    kinds: list[int]

    def of_kind(self, *kinds: Kind) -> Iterator[tuple[str, float]]:
        return (
            (text, score) for text, score, kind in zip(*self, strict=True) if kind in kinds and text
        )

    def named(self, *kinds: Kind) -> list[str]:
        return [text for text, _ in self.of_kind(*kinds)]

    def bpe(self, builder: SpecBuilder, *, merges: bool = True) -> BPE:
        falls_back = Kind.BYTE in self.kinds
        scores = dict(self.of_kind(Kind.NORMAL))
        model = BPE(
            builder.vocab,
            unk_token=self._unknown,
            fuse_unk=True,
            byte_fallback=falls_back,
            scores=scores if merges and _needs_scores(scores) else UNSET,
        )
        return with_merges(model, list(scores), scores) if merges else model

    def unigram(self, builder: SpecBuilder, favoured: Iterable[tuple[str, float]] = ()) -> Unigram:
        scores = dict(self.of_kind(Kind.NORMAL))
        if not all(map(math.isfinite, scores.values())):
            raise LoadError("a piece's score is not a finite number")
        unwanted = min(scores.values(), default=0) - _UNWANTED
        scores.update(favoured)
        tied = tying([scores.get(text, unwanted) for text in builder.tokens])
        vocab = list(zip(builder.tokens, tied, strict=True))
        # No score is low enough for a piece with an unknown character, as T5's `</s>` has.
        unmatched = [
            id
            for id, text in enumerate(builder.tokens)
            if text not in scores and text != filler(id) and not scores.keys() >= set(text)
        ]
        unknown_id = builder.vocab.get(self._unknown or "")
        return Unigram(vocab, unknown_id, Kind.BYTE in self.kinds, unmatched or UNSET)

    @property
    def _unknown(self) -> str | None:
        return self.texts[self.kinds.index(Kind.UNKNOWN)] if Kind.UNKNOWN in self.kinds else None


def _needs_scores(scores: Mapping[str, float]) -> bool:
    """Whether a list of merges would give other ids than SentencePiece does.

    That happens where pieces were added to a trained model. They may hold a character that is no
    piece, and they often share one score. A list does handle ties among runs of one character.
    """
    if not scores.keys() >= set("".join(scores)):
        return True
    counts = Counter([score for text, score in scores.items() if len(text) > 1])
    return any(counts[score] > 1 and len(set(text)) > 1 for text, score in scores.items())


@dataclass(frozen=True)
class Spacing:
    """What is done to text before it is cut into pieces."""

    # Where a space is put in front: nowhere, where the text opens, or after added tokens too.
    prefix: Literal["never", "first", "always"]
    # Whether spaces go at the ends, and a run of them counts as one.
    collapses: bool = False
    charsmap: bytes = b""

    @cached_property
    def normalizer(self) -> normalizers.Sequence:
        steps: list[normalizers.Normalizer] = []
        if self.charsmap:
            steps.append(normalizers.Precompiled(self.charsmap))
        if self.collapses:
            # A space that opens the text stands in for the prefix, if there is one.
            ends = r"\A +| +\z" if self.prefix == "never" else r" +\z"
            steps.append(normalizers.Replace({"Regex": f"{ends}|(?<= ) +"}, ""))
        return normalizers.Sequence([*steps, normalizers.Replace({"String": " "}, SPACE)])

    def pre_tokenizer(self, pieces: Pieces) -> pre_tokenizers.PreTokenizer | None:
        # Words are cached, so it pays to cut at spaces wherever no piece reaches across one.
        cuts = SPACE in pieces.texts and not any(SPACE in text[1:] for text in pieces.texts)
        if self.collapses:
            return pre_tokenizers.Metaspace(SPACE, self.prefix, cuts)
        words = pre_tokenizers.Metaspace(SPACE, "never", cuts)
        if self.prefix == "never":
            return words if cuts else None
        # Metaspace adds no prefix before its own mark, so it is given one that is not in the text.
        # A Prepend normalizer would put one on each added token too, which then matches too seldom.
        return pre_tokenizers.Sequence([pre_tokenizers.Metaspace(" ", self.prefix, False), words])

    @property
    def decoder(self) -> decoders.Decoder:
        unmark = decoders.Replace({"String": SPACE}, " ")
        strip = [] if self.prefix == "never" else [decoders.Strip(" ", 1)]
        return decoders.Sequence([unmark, decoders.ByteFallback(), decoders.Fuse(), *strip])

    def whole(self, text: str) -> AddedToken:
        """A piece that is never cut or merged. It is found after normalizing, if it lasts that."""
        return AddedToken(text, normalized=run_on_text(self.normalizer._ops(), text) == [text])
