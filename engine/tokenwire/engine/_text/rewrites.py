"""The rewrite that maps, drops or pads single characters."""

from dataclasses import dataclass
from functools import cache

from tokenwire.engine._forking import cached_property
from tokenwire.engine._text.charset import NOTHING, CharSet
from tokenwire.engine._text.ops import Rewrite, Rewritten
from tokenwire.engine._text.unicode import lowercase


@dataclass(frozen=True)
class CharMap(Rewrite):
    """No character binds, so a cluster is one character. The first field that holds it decides."""

    # These get a space on each side.
    padded: CharSet = NOTHING
    dropped: CharSet = NOTHING
    # These become a space.
    blanked: CharSet = NOTHING
    lowercases: bool = False

    @cached_property
    def changed(self) -> CharSet:
        return self.padded | self.dropped | CharSet.of(self.replacements)

    @cached_property
    def replacements(self) -> dict[str, str]:
        """For the characters that are neither padded nor dropped."""
        every = (lowercase() if self.lowercases else {}) | dict.fromkeys(self.blanked, " ")
        others = self.padded | self.dropped
        return {char: new for char, new in every.items() if char not in others}

    def _rewrite_cluster(self, cluster: str) -> Rewritten:
        text = f" {cluster} " if cluster in self.padded else self.replacements.get(cluster, "")
        return text, [0] * len(text)


# One instance for each value, since an instance builds tables when it is first used.
char_map = cache(CharMap)
