"""Markers as regular expressions that can also tell a match that is not finished yet."""

import re
from functools import lru_cache
from itertools import product, takewhile

from tokenwire.engine._forking import cached_property
from tokenwire.engine._replies import markers

# Every step has a longest match, so the text that waits on a marker is bounded.
_SPACE = r"\s{0,64}+"
_WORD, _TAG_NAME = r"[\w.:/-]{0,128}", r"[\w:|｜▁-]{1,40}"
_WORD_END = r"(?=[^\w.:/-])"
# Each character of padding may be left out, so each doubles the ways in which a marker can start.
_MOST_SPELT_PADDING = 8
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


class Pattern:
    """One marker. Its expressions are compiled when they are first needed."""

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
        return re.compile(self._exact)

    @cached_property
    def begun(self) -> re.Pattern[str]:
        """Matches a text that ends inside the marker."""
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
        if len(padding) > _MOST_SPELT_PADDING:
            return {*padding, text}
        return {"".join(kept) + text for kept in product(*((char, "") for char in padding))}


class Choice:
    """Some markers, of which the first that matches wins."""

    def __init__(self, patterns: list[Pattern]) -> None:
        self.patterns = patterns

    @cached_property
    def scan(self) -> re.Pattern[str]:
        """Finds the next place where a marker stands or has begun, or else the text's end."""
        return re.compile("|".join([*(each.partial for each in self.patterns), r"\Z"]))

    @cached_property
    def starts(self) -> tuple[str, ...]:
        """Texts, one of which starts every match of any of the markers."""
        return tuple(sorted({start for each in self.patterns for start in each.starts()}))


@lru_cache(maxsize=4096)
def choice(*spellings: str, is_spaced: bool = True, is_word: bool = False) -> Choice:
    """Return a choice between those of the markers that are not blank.

    A marker takes any white space before it. If it is not `is_spaced`, it takes only the white
    space that its own spelling starts with. With `is_word`, `call` does not match in `caller`.
    """
    kept = filter(str.strip, dict.fromkeys(spellings))
    return Choice([Pattern(marker, is_spaced=is_spaced, is_word=is_word) for marker in kept])


def _steps(atom: str) -> list[str]:
    return _STEPS.get(atom) or list(map(re.escape, atom))
