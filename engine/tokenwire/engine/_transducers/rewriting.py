"""Transducers that rewrite the text within each token."""

from dataclasses import dataclass
from typing import Any

from tokenwire.engine._transducers.base import Fragment, Fragmentation, Transducer


@dataclass(frozen=True)
class Replace(Transducer[str]):
    """Applies `str.replace` to each token.

    The state is the end of the text so far, if that could be the start of `old`.
    """

    old: str
    new: str
    start = ""

    def feed(self, state: str, fragment: Fragment) -> tuple[str, list[Fragment]]:
        text, ends, added = fragment
        text = state + text
        if ends:
            return "", [(text.replace(self.old, self.new), True, added)]
        if not self.old:
            return "", [("".join(self.new + char for char in text), False, added)]
        *done, rest = text.split(self.old)
        cut = max(0, len(rest) - len(self.old) + 1)
        while not self.old.startswith(rest[cut:]):
            cut += 1
        return rest[cut:], [(self.new.join([*done, rest[:cut]]), False, added)]


@dataclass(frozen=True)
class MarksToSpaces(Transducer[bool]):
    """Turns `mark` into a space, but removes every `mark` in the first token.

    With the mark "▁", the tokens "▁a", "▁b" become "a", " b". The state is whether the current
    token is the first.
    """

    mark: str
    start = True

    def feed(self, state: bool, fragment: Fragment) -> tuple[bool, list[Fragment]]:
        text, ends, added = fragment
        return state and not ends, [(text.replace(self.mark, "" if state else " "), ends, added)]


@dataclass(frozen=True)
class WordEnds(Transducer[tuple[str, bool] | None]):
    """Turns `suffix` into a space, but removes it in the last token.

    With the suffix "</w>", the tokens "a</w>", "b</w>" become "a ", "b". Any token may turn out to
    be the last, so its text from the first suffix on is held back until another token arrives. The
    state is that text, and whether its token is an added token.
    """

    suffix: str
    needs_whole_tokens = True
    output_fragmentation = Fragmentation.SPLIT

    def feed(
        self, state: tuple[str, bool] | None, fragment: Fragment
    ) -> tuple[tuple[str, bool] | None, list[Fragment]]:
        text, _, added = fragment
        before = self._release(state, " ")
        cut = text.find(self.suffix)
        if cut < 0:
            return None, [*before, fragment]
        return (text[cut:], added), [*before, (text[:cut], False, added)]

    def close(self, state: tuple[str, bool] | None) -> list[Fragment]:
        return self._release(state, "")

    def adapted(self, fragmentation: Fragmentation) -> Transducer[Any]:
        return Replace(self.suffix, "") if fragmentation is Fragmentation.FUSED else self

    def _release(self, state: tuple[str, bool] | None, new: str) -> list[Fragment]:
        return [(state[0].replace(self.suffix, new), True, state[1])] if state else []


@dataclass(frozen=True)
class Trim(Transducer[tuple[int | None, int]]):
    """Removes up to `leading` and `trailing` copies of a character from the ends of each token.

    The state has two counts: the copies removed from the start, which is None once other text has
    come, and the copies held back because they may be at the end.
    """

    char: str
    leading: int
    trailing: int
    start = (0, 0)

    def feed(
        self, state: tuple[int | None, int], fragment: Fragment
    ) -> tuple[tuple[int | None, int], list[Fragment]]:
        taken, held = state
        text, ends, added = fragment
        if taken is not None:
            cut = min(self.leading - taken, len(text) - len(text.lstrip(self.char)))
            text = text[cut:]
            taken = None if text else taken + cut
        body = text.rstrip(self.char)
        run = len(text) - len(body)
        if body:
            body = self.char * held + body
        else:
            run += held
        held = min(run, self.trailing)
        body += self.char * (run - held)
        return self.start if ends else (taken, held), [(body, ends, added)]
