"""The rewrite that replaces, removes or pads single characters."""

from dataclasses import dataclass
from functools import cache

from tokenwire.engine._forking import cached_property
from tokenwire.engine._text.charset import NOTHING, CharSet
from tokenwire.engine._text.ops import Rewrite, Rewritten
from tokenwire.engine._text.unicode import lowercase


@dataclass(frozen=True)
class CharMap(Rewrite):
    """A rewrite that handles each character on its own.

    If a character is covered by several fields, the first of those fields applies.
    """

    # The characters that get a space on each side.
    padded: CharSet = NOTHING
    dropped: CharSet = NOTHING
    # The characters that become a space.
    blanked: CharSet = NOTHING
    lowercases: bool = False

    @cached_property
    def changed(self) -> CharSet:
        return self.padded | self.dropped | CharSet.of(self.replacements)

    @cached_property
    def replacements(self) -> dict[str, str]:
        """The new text of each character that is changed, but neither padded nor dropped."""
        every = (lowercase() if self.lowercases else {}) | dict.fromkeys(self.blanked, " ")
        others = self.padded | self.dropped
        return {char: new for char, new in every.items() if char not in others}

    def _rewrite_cluster(self, cluster: str) -> Rewritten:
        text = f" {cluster} " if cluster in self.padded else self.replacements.get(cluster, "")
        return text, [0] * len(text)


# An instance builds tables when it is first used, so calls with equal arguments share one.
char_map = cache(CharMap)
