"""One side of an input: its ids at once, and all else about its tokens when first asked for."""

from array import array
from collections.abc import Sequence
from dataclasses import dataclass
from random import Random

from tokenwire.engine._encoding import loops
from tokenwire.engine._errors import InputError
from tokenwire.engine._forking import cached_property
from tokenwire.engine._options import OffsetUnit
from tokenwire.engine._pipeline.general import Pipeline, Plain, Tokens
from tokenwire.engine._text.byte_level import BYTE_CHARS
from tokenwire.engine._text.unicode import charset
from tokenwire.engine.models import Model

# Text, or words that are already split.
Text = str | Sequence[str]


class Margins:
    """How many spaces each of a model's tokens starts and ends with."""

    def __init__(self, model: Model) -> None:
        self._model = model

    @cached_property
    def _spaces(self) -> str:
        return "".join(charset("whitespace")) + BYTE_CHARS[ord(" ")]

    @cached_property
    def _by_id(self) -> list["array[int]"]:
        margins = [self._measure(token or "") for token in self._model._tokens]
        return [array("i", [margin[side] for margin in margins]) for side in (0, 1)]

    def _measure(self, token: str) -> tuple[int, int]:
        size = len(token)
        return size - len(token.lstrip(self._spaces)), size - len(token.rstrip(self._spaces))

    def of(self, tokens: Tokens) -> tuple["array[int]", "array[int]"]:
        leading, trailing = (loops.gather(table, tokens.ids) for table in self._by_id)
        for index, spelling in tokens.spellings.items():
            leading[index], trailing[index] = self._measure(spelling)
        return leading, trailing


@dataclass(frozen=True)
class Reading:
    """How the sides of one call's inputs are read."""

    pipeline: Pipeline
    margins: Margins
    plain: Plain
    unit: OffsetUnit
    # The caller will want more than ids, so one aligned pass is cheaper than two.
    aligned: bool


class Side:
    def __init__(
        self, text: Text, reading: Reading, seed: int | None, ids: "array[int] | None" = None
    ) -> None:
        """`seed` is for a model that draws at random: both of its passes must draw alike."""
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
    def tokens(self) -> Tokens:
        read, plain, random = self._reading.pipeline.tokens, self._reading.plain, self._random()
        if isinstance(self._text, str):
            return read(self._text, plain, random)
        whole = Tokens()
        for index, word in enumerate(self._text):
            each = read(word, plain, random)
            whole.spellings |= {len(whole.ids) + at: text for at, text in each.spellings.items()}
            whole.ids += each.ids
            whole.starts += each.starts
            whole.ends += each.ends
            whole.words += array("i", [index]) * len(each.ids)
        return whole

    def spell(self, start: int, end: int) -> list[str]:
        spellings, token_of = self.tokens.spellings, self._reading.pipeline.model._token_of
        numbered = enumerate(self.ids[start:end], start)
        return [spellings.get(index) or token_of(id) or "" for index, id in numbered]

    def offsets(self, start: int, end: int, trims: Sequence[bool], of_ends: bool) -> "array[int]":
        """The starts, or the ends, of some of the tokens, in the caller's unit."""
        starts, ends = self.tokens.starts[start:end], self.tokens.ends[start:end]
        for keep_prefix_space in trims:
            leading, trailing = self._margins
            loops.trim(starts, ends, leading[start:end], trailing[start:end], keep_prefix_space)
        offsets, tables = ends if of_ends else starts, self._positions
        if tables is None:
            return offsets
        if isinstance(self._text, str):
            return loops.gather(tables[0], offsets)
        words = self.tokens.words[start:end]
        return array("i", [tables[word][at] for word, at in zip(words, offsets, strict=True)])

    @cached_property
    def _margins(self) -> tuple["array[int]", "array[int]"]:
        return self._reading.margins.of(self.tokens)

    @cached_property
    def _positions(self) -> list["array[int]"] | None:
        """For the text or each word, its characters' offsets. None when they are their indexes."""
        texts = [self._text] if isinstance(self._text, str) else self._text
        if self._reading.unit == "char" or all(text.isascii() for text in texts):
            return None
        return [loops.positions(text, self._reading.unit == "utf16") for text in texts]
