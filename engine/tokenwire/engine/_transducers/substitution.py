"""Transducers that replace the matches of a pattern, in whole tokens or in fragments.

To work on fragments, a matcher must be able to answer "that depends on what comes next". The
`regex` package cannot do that inside a look-around. So a pattern whose matches are short, such as
`^ ` after `Fuse`, is matched here from its tree. Any other pattern needs whole tokens.
"""

from dataclasses import dataclass
from typing import Any, TypeAlias

from tokenwire.engine._text.charset import partition
from tokenwire.engine._text.pattern import Pattern
from tokenwire.engine._text.tree import Atomic, Chars, Concat, Either, Look, Node, Repeat, walk
from tokenwire.engine._transducers.base import Fragment, Fragmentation, Transducer

# A pattern that can look at more characters than this counts as unbounded.
_MAX_REACH = 256
# This replaces a position if the text ran out before the match was decided.
_UNDECIDED = -1


@dataclass(frozen=True)
class Substitute(Transducer[None]):
    """Replaces each match of `pattern` in each token with `new`."""

    pattern: Pattern
    new: str
    needs_whole_tokens = True

    def feed(self, state: None, fragment: Fragment) -> tuple[None, list[Fragment]]:
        text, _, added = fragment
        kept, at = [], 0
        for start, end in self.pattern.spans(text):
            kept.append(text[at:start])
            at = end
        return None, [(self.new.join([*kept, text[at:]]), True, added)]

    def adapted(self, fragmentation: Fragmentation) -> Transducer[Any]:
        if fragmentation is Fragmentation.WHOLE or _reach(self.pattern.tree) > _MAX_REACH:
            return self
        return _SubstituteInFragments(self.pattern.tree, self.new)


_Scan: TypeAlias = tuple[str, str, bool]


class _SubstituteInFragments(Transducer[_Scan]):
    """Does what `Substitute` does, for tokens that arrive in fragments.

    The state has three parts: the earlier text that a look-behind can see, the text that is held
    back, and whether a match ends between the two.

    Matching works on classes of characters that the pattern cannot tell apart. The earlier text is
    stored as such classes too, which keeps the number of distinct states small.
    """

    start = ("", "", False)

    def __init__(self, tree: Node, new: str) -> None:
        sets = list({node.chars: None for node in walk(tree) if isinstance(node, Chars)})
        self._classify, members = partition(sets)
        self._classes = dict(zip(sets, map(frozenset, members), strict=True))
        self._tree, self._new = tree, new
        behind = [node for node in walk(tree) if isinstance(node, Look) and not node.ahead]
        # Keep at least one character, to tell the end of a token from an empty token, which has no
        # matches.
        self._context = max(1, sum(map(_reach, behind)))

    def feed(self, state: _Scan, fragment: Fragment) -> tuple[_Scan, list[Fragment]]:
        before, held, just_matched = state
        text, ends, added = fragment
        text = before + held + text
        classes = before + text[len(before) :].translate(self._classify)
        at, given = len(before), []
        while at < len(text) or (ends and text and at == len(text)):
            found = self._ends(self._tree, classes, at, final=ends, forwards=True)
            if found and found[0] == _UNDECIDED:
                break
            just_matched = bool(found) and not (just_matched and found[0] == at)
            given.append(self._new if just_matched else text[at : at + 1])
            at = found[0] if just_matched else at + 1
        state = classes[:at][-self._context :], text[at:], just_matched
        return self.start if ends else state, [("".join(given), ends, added)]

    def _ends(self, node: Node, text: str, at: int, *, final: bool, forwards: bool) -> list[int]:
        """Return the end of each match of `node` from `at`, in the order of backtracking."""

        def ends(item: Node, start: int, forwards: bool = forwards) -> list[int]:
            return self._ends(item, text, start, final=final, forwards=forwards)

        if at == _UNDECIDED:
            return [at]
        match node:
            case Chars(chars):
                index, end = (at, at + 1) if forwards else (at - 1, at - 1)
                if index == len(text) and not final:
                    return [_UNDECIDED]
                fits = 0 <= index < len(text) and ord(text[index]) in self._classes[chars]
                return [end] if fits else []
            case Concat(items):
                found = [at]
                for item in items if forwards else reversed(items):
                    found = list({end: None for start in found for end in ends(item, start)})
                return found
            case Either(options):
                return [end for option in options for end in ends(option, at)]
            case Repeat(item, least, most, greedy):
                # Each path is a position, and whether the item may match again from there.
                paths = [(at, True)]
                for count in range(most or 0):
                    grown = []
                    for start, goes_on in paths:
                        more = [(end, True) for end in ends(item, start)] if goes_on else []
                        enough = [(start, False)] if count >= least else []
                        grown += more + enough if greedy else enough + more
                    paths = list(dict.fromkeys(grown))
                return [end for end, _ in paths]
            case Atomic(item):
                return ends(item, at)[:1]
            case Look(item, ahead, negated):
                seen = set(ends(item, at, ahead))
                if seen == {_UNDECIDED}:
                    return [_UNDECIDED]
                return [at] if bool(seen) != negated else []


def _reach(node: Node) -> int:
    """Return an upper bound on how many characters a match can look at.

    If there is no bound, the result is some number above `_MAX_REACH`.
    """
    match node:
        case Chars():
            return 1
        case Concat(items):
            return sum(map(_reach, items))
        case Either(options):
            return max(map(_reach, options))
        case Repeat(item, _, most):
            return _MAX_REACH + 1 if most is None else most * _reach(item)
        case Atomic(item) | Look(item):
            return _reach(item)
