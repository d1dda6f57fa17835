"""Compiles markers to regular expressions that also recognize an unfinished match.

For the marker `</think>`, the text `</think>` is a whole match. A text that ends in `</thi` has
begun a match, so the reader must wait for more.
"""

import re
from functools import lru_cache
from itertools import product, takewhile

from tokenwire.engine._forking import cached_property
from tokenwire.engine._replies import markers

# A pattern is a list of steps. Each step matches a bounded length, so the text that is held back
# for an unfinished marker is bounded too.
_SPACE = r"\s{0,64}+"
_WORD, _TAG_NAME = r"[\w.:/-]{0,128}", r"[\w:|｜▁-]{1,40}"
_WORD_END = r"(?=[^\w.:/-])"
# Each character of padding may be left out, so each doubles the ways in which a marker can start.
_MAX_ENUMERATED_PADDING = 8
_STEPS = {
    markers.CAPTURE: [f"({_WORD})"],
    markers.WORD: [_WORD],
    markers.TOOL_NAME: [_WORD],
    markers.ANYTHING: [r"[^=]{0,128}?"],
    markers.ANY_TAG: ["<", _TAG_NAME, ">"],
    markers.ANY_END_TAG: ["<", "[/|]", _TAG_NAME, ">"],
    markers.FENCE: ["`", "`", "`", r"\w{0,16}+", r"(?=[\s\S])"],
    # Models mix up the two quotes.
    '"': ["[\"']"],
}


class MarkerPattern:
    """The regular expressions for one marker, which are compiled when they are first needed."""

    def __init__(self, marker: str, *, is_spaced: bool, is_word: bool) -> None:
        self.marker, self._is_spaced = marker, is_spaced
        atoms = markers.atoms(marker)
        steps = [step for atom in atoms for step in (_SPACE, *_steps(atom))]
        if not is_spaced:
            steps[:1] = [f"{re.escape(char)}?" for char in markers.padding(marker)]
        if _WORD in steps[-1]:
            steps.append(_WORD_END)
        elif is_word and atoms[-1][-1].isalnum():
            steps.append(r"(?=\W)")
        self._exact = "".join(steps)
        # This also matches where the text ends before the marker does.
        self.partial = "".join(rf"(?:{step}|\Z)" for step in steps)

    @cached_property
    def whole(self) -> re.Pattern[str]:
        """The expression that matches the complete marker."""
        return re.compile(self._exact)

    @cached_property
    def begun(self) -> re.Pattern[str]:
        """The expression that matches a text which ends inside the marker, or right after it."""
        return re.compile(self.partial + r"\Z")

    def starts(self) -> set[str]:
        """Return the texts that a match can start with: `</a>` and `\\n</a>` for `\\n</a> b`.

        An empty text among them means that the start of a match is not a fixed text.
        """
        if self._is_spaced:
            return {""}
        padding, steps = markers.padding(self.marker), _steps(markers.atoms(self.marker)[0])
        fixed = takewhile(lambda step: step == re.escape(step[-1]), steps)
        text = "".join(step[-1] for step in fixed)
        if len(padding) > _MAX_ENUMERATED_PADDING:
            return {*padding, text}
        return {"".join(kept) + text for kept in product(*((char, "") for char in padding))}


class MarkerSet:
    """Several markers to look for at once. The first one that matches wins."""

    def __init__(self, patterns: list[MarkerPattern]) -> None:
        self.patterns = patterns

    @cached_property
    def scan(self) -> re.Pattern[str]:
        """The expression that finds the next whole or unfinished marker, or else the text's end."""
        return re.compile("|".join([*(each.partial for each in self.patterns), r"\Z"]))

    @cached_property
    def starts(self) -> tuple[str, ...]:
        """The texts that a match of any of the markers can start with."""
        return tuple(sorted({start for each in self.patterns for start in each.starts()}))


@lru_cache(maxsize=4096)
def one_of(*spellings: str, is_spaced: bool = True, is_word: bool = False) -> MarkerSet:
    """Return a `MarkerSet` of those markers that are not blank.

    A marker also matches the white space before it. Without `is_spaced`, it matches only the white
    space that it starts with itself. With `is_word`, `call` does not match in `caller`.
    """
    kept = filter(str.strip, dict.fromkeys(spellings))
    return MarkerSet(
        [MarkerPattern(marker, is_spaced=is_spaced, is_word=is_word) for marker in kept]
    )


def _steps(atom: str) -> list[str]:
    return _STEPS.get(atom) or list(map(re.escape, atom))
