"""The four Unicode normalization forms, as of Unicode 9, which is the version in `tokenizers`.

Unicode never changes how an assigned character is normalized. So any later version of `unicodedata`
gives the same answers, as long as it is asked only about the characters in our tables.
"""

import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from itertools import groupby
from typing import Literal, NamedTuple

from tokenwire.engine._forking import cached_property
from tokenwire.engine._text.charset import CharSet
from tokenwire.engine._text.ops import Rewrite, Rewritten, sources_by_weight
from tokenwire.engine._text.unicode import charset

Form = Literal["NFC", "NFD", "NFKC", "NFKD"]


class _Part(NamedTuple):
    """One character of a decomposed cluster."""

    char: str
    combining_class: int
    # The number of input characters that this part consumes.
    weight: int


@dataclass(frozen=True)
class NormalForm(Rewrite):
    """The rewrite that normalizes text to NFC, NFD, NFKC or NFKD."""

    form: Form

    @cached_property
    def changed(self) -> CharSet:
        return charset(f"changed by {self.form}")

    @cached_property
    def binds_previous(self) -> CharSet:
        binding = charset("combining")
        if self.composes:
            binding |= CharSet.of({pair[1] for pair in compositions()})
        members = set(binding)
        starts = (char for char, parts in self.decompositions.items() if parts[0] in members)
        return binding | CharSet.of(starts)

    @property
    def composes(self) -> bool:
        """Whether the form composes characters again after it has decomposed them."""
        return self.form.endswith("C")

    @cached_property
    def decompositions(self) -> dict[str, str]:
        """The full decomposition of each character that has one under this form."""
        return _decompositions("NFKD" if "K" in self.form else "NFD")

    def _rewrite_cluster(self, cluster: str) -> Rewritten:
        classes = combining_classes()
        parts = _in_canonical_order(
            _Part(part, classes.get(part, 0), int(index == 0))
            for char in cluster
            for index, part in enumerate(self.decompositions.get(char, char))
        )
        if self.composes:
            parts = _composed(parts)
        text = "".join(part.char for part in parts)
        return text, sources_by_weight(part.weight for part in parts)


normal_form = cache(NormalForm)


def _in_canonical_order(parts: Iterable[_Part]) -> list[_Part]:
    """Sort each run of combining marks by combining class."""
    runs = groupby(parts, key=lambda part: part.combining_class == 0)
    return [part for _, run in runs for part in sorted(run, key=lambda part: part.combining_class)]


def _composed(parts: list[_Part]) -> list[_Part]:
    """Apply Unicode's canonical composition to parts that are in canonical order."""
    composites = compositions()
    result: list[_Part] = []
    starter = None
    for part in parts:
        if starter is not None:
            base = result[starter]
            reaches = (
                starter == len(result) - 1 or result[-1].combining_class < part.combining_class
            )
            if reaches and (composite := composites.get((base.char, part.char))):
                result[starter] = _Part(composite, 0, base.weight + part.weight)
                continue
        if part.combining_class == 0:
            starter = len(result)
        result.append(part)
    return result


@cache
def combining_classes() -> dict[str, int]:
    """Return the canonical combining class of each character whose class is not 0."""
    return {char: unicodedata.combining(char) for char in charset("combining")}


@cache
def _decompositions(form: Form) -> dict[str, str]:
    return {char: unicodedata.normalize(form, char) for char in charset(f"changed by {form}")}


@cache
def compositions() -> dict[tuple[str, str], str]:
    """Return the character that each pair composes to: "e" and U+0301 compose to "é"."""
    excluded = set(charset("changed by NFC"))
    return {
        (unicodedata.normalize("NFC", parts[:-1]), parts[-1]): char
        for char, parts in _decompositions("NFD").items()
        if char not in excluded
    }
