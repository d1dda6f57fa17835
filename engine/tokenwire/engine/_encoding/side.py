"""Tokenizes one side of an input, which is a single text or one text of a pair."""

from array import array
from collections.abc import Sequence
from dataclasses import dataclass
from random import Random

from tokenwire.engine._encoding import loops
from tokenwire.engine._errors import InputError
from tokenwire.engine._forking import cached_property
from tokenwire.engine._options import OffsetUnit
from tokenwire.engine._pipeline.general import AlignedTokens, Pipeline, PlainSpans
from tokenwire.engine._text.byte_level import BYTE_CHARS
from tokenwire.engine._text.unicode import charset
from tokenwire.engine.models import Model

# One side is a text, or a list of words that are already split.
Text = str | Sequence[str]


class SpaceCounter:
    """Counts the spaces at the start and the end of a model's tokens, for trimming offsets."""

    def __init__(self, model: Model) -> None:
        self._model = model

    @cached_property
    def _spaces(self) -> str:
        return "".join(charset("whitespace")) + BYTE_CHARS[ord(" ")]

    @cached_property
    def _by_id(self) -> list["array[int]"]:
        counts = [self._measure(token or "") for token in self._model._tokens]
        return [array("i", [pair[end] for pair in counts]) for end in (0, 1)]

    def _measure(self, token: str) -> tuple[int, int]:
        size = len(token)
        return size - len(token.lstrip(self._spaces)), size - len(token.rstrip(self._spaces))

    def of(self, tokens: AlignedTokens) -> tuple["array[int]", "array[int]"]:
        """Return the number of leading spaces and the number of trailing spaces of each token."""
        leading, trailing = (loops.gather(table, tokens.ids) for table in self._by_id)
        for index, spelling in tokens.spellings.items():
            leading[index], trailing[index] = self._measure(spelling)
        return leading, trailing


@dataclass(frozen=True)
class ReadSettings:
    """All that is needed to tokenize the sides of one call's inputs."""

    pipeline: Pipeline
    space_counter: SpaceCounter
    plain: PlainSpans
    unit: OffsetUnit
    # Whether the caller will want more than ids. If so, one pass that also finds the offsets is
    # cheaper than a pass for the ids and a second pass later.
    aligned: bool


class Side:
    """One side's tokens. The ids are computed at once, and everything else on first use."""

    def __init__(
        self, text: Text, reading: ReadSettings, seed: int | None, ids: "array[int] | None" = None
    ) -> None:
        """Tokenize the text, unless its `ids` are given.

        `seed` is for a model that samples, such as BPE with dropout. The pass for the ids and the
        later pass for the offsets both use the seed, so that they choose the same tokens.
        """
        if not isinstance(text, str):
            if not isinstance(text, list | tuple):
                raise InputError(f"text must be a str or a list of str, not {type(text).__name__}")
            text = tuple(text)
        self._text, self._reading, self._seed = text, reading, seed
        if ids is None:
            ids = self.tokens.ids if reading.aligned else self._read_ids()
        self.ids: array[int] = ids

    def _random(self) -> Random | None:
        return None if self._seed is None else Random(self._seed)

    def _read_ids(self) -> "array[int]":
        read, plain, random = self._reading.pipeline.ids, self._reading.plain, self._random()
        if isinstance(self._text, str):
            return read(self._text, plain, random)
        ids = array("i")
        for word in self._text:
            ids += read(word, plain, random)
        return ids

    @cached_property
    def tokens(self) -> AlignedTokens:
        """The tokens with their offsets in characters and their word indexes."""
        read, plain, random = self._reading.pipeline.tokens, self._reading.plain, self._random()
        if isinstance(self._text, str):
            return read(self._text, plain, random)
        whole = AlignedTokens()
        for index, word in enumerate(self._text):
            each = read(word, plain, random)
            whole.spellings |= {len(whole.ids) + at: text for at, text in each.spellings.items()}
            whole.ids += each.ids
            whole.starts += each.starts
            whole.ends += each.ends
            whole.words += array("i", [index]) * len(each.ids)
        return whole

    def token_strings(self, start: int, end: int) -> list[str]:
        """Return the strings of the tokens from index `start` to `end`."""
        spellings, token_of = self.tokens.spellings, self._reading.pipeline.model._token_of
        numbered = enumerate(self.ids[start:end], start)
        return [spellings.get(index) or token_of(id) or "" for index, id in numbered]

    def offsets(self, start: int, end: int, trims: Sequence[bool], of_ends: bool) -> "array[int]":
        """Return the start offsets of the tokens from `start` to `end`, in the caller's unit.

        With `of_ends`, return their end offsets instead.
        """
        starts, ends = self.tokens.starts[start:end], self.tokens.ends[start:end]
        for keep_prefix_space in trims:
            leading, trailing = self._space_counts
            loops.trim(starts, ends, leading[start:end], trailing[start:end], keep_prefix_space)
        offsets, tables = ends if of_ends else starts, self._positions
        if tables is None:
            return offsets
        if isinstance(self._text, str):
            return loops.gather(tables[0], offsets)
        words = self.tokens.words[start:end]
        return array("i", [tables[word][at] for word, at in zip(words, offsets, strict=True)])

    @cached_property
    def _space_counts(self) -> tuple["array[int]", "array[int]"]:
        return self._reading.space_counter.of(self.tokens)

    @cached_property
    def _positions(self) -> list["array[int]"] | None:
        """For the text or for each word, a table from character indexes to the caller's unit.

        It is None when the two are the same.
        """
        texts = [self._text] if isinstance(self._text, str) else self._text
        if self._reading.unit == "char" or all(text.isascii() for text in texts):
            return None
        return [loops.positions(text, self._reading.unit == "utf16") for text in texts]
