"""Transducers that work on the boundaries of tokens, by joining, separating or dropping tokens."""

from dataclasses import dataclass
from typing import Any, TypeAlias

from tokenwire.engine._transducers.base import END, Fragment, Fragmentation, Transducer


class Fuse(Transducer[None]):
    """Joins all tokens into one."""

    output_fragmentation = Fragmentation.FUSED

    def feed(self, state: None, fragment: Fragment) -> tuple[None, list[Fragment]]:
        return None, [(fragment[0], False, False)]

    def close(self, state: None) -> list[Fragment]:
        return [END]


_Gathered: TypeAlias = "tuple[_Gathered, str] | None"


class Gather(Transducer[_Gathered]):
    """Collects the fragments of each token into one, for a transducer that needs whole tokens.

    The state is a linked list of texts, which keeps the time linear. Its size is bounded only if
    the length of a token is.
    """

    output_fragmentation = Fragmentation.WHOLE

    def feed(self, state: _Gathered, fragment: Fragment) -> tuple[_Gathered, list[Fragment]]:
        text, ends, added = fragment
        if not ends:
            return (state, text), []
        texts = [text]
        while state:
            state, text = state
            texts.append(text)
        return None, [("".join(reversed(texts)), True, added)]


@dataclass(frozen=True)
class Spaces(Transducer[str | None]):
    """Puts a space before each token after the first, or removes `prefix` from it if it has one.

    With the prefix "##", the tokens "a", "b", "##c" become "a", " b", "c". The state is the start
    of the current token while that could still be the prefix, and None otherwise.
    """

    prefix: str | None = None

    def feed(self, state: str | None, fragment: Fragment) -> tuple[str | None, list[Fragment]]:
        text, ends, added = fragment
        if state is not None:
            text = state + text
            if self.prefix is not None and text.startswith(self.prefix):
                text = text[len(self.prefix) :]
            elif self.prefix is not None and self.prefix.startswith(text) and not ends:
                return text, []
            else:
                text = " " + text
        return "" if ends else None, [(text, ends, added)]


class DropRepeats(Transducer[str | None]):
    """Drops a token that equals the previous token. The state is the previous token."""

    needs_whole_tokens = True

    def feed(self, state: str | None, fragment: Fragment) -> tuple[str | None, list[Fragment]]:
        return fragment[0], [] if fragment[0] == state else [fragment]

    def adapted(self, fragmentation: Fragmentation) -> Transducer[Any]:
        # A single token cannot repeat.
        return _Pass() if fragmentation is Fragmentation.FUSED else self


class DropEmpty(Transducer[bool]):
    """Drops empty tokens. The state is whether the current token has had any text."""

    start = False

    def feed(self, state: bool, fragment: Fragment) -> tuple[bool, list[Fragment]]:
        text, ends, _ = fragment
        exists = state or bool(text)
        return exists and not ends, [fragment] if exists else []


class _Pass(Transducer[None]):
    """Passes every fragment on unchanged."""

    def feed(self, state: None, fragment: Fragment) -> tuple[None, list[Fragment]]:
        return None, [fragment]
