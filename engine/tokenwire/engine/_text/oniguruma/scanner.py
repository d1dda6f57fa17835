"""The scanner that the pattern parser reads from."""

import re
from typing import NoReturn

from tokenwire.engine._errors import LoadError

MAX_DEPTH = 32


class Scanner:
    """A position in the source of a pattern, which moves forward as the source is parsed."""

    def __init__(self, source: str) -> None:
        self._source = source
        self.position = 0

    def at_end(self) -> bool:
        """Return whether the whole source has been consumed."""
        return self.position == len(self._source)

    def sees(self, *texts: str) -> bool:
        """Return whether one of the texts comes next, without consuming it."""
        return self._source.startswith(texts, self.position)

    def since(self, start: int) -> str:
        """Return the source from the position `start` up to the current position."""
        return self._source[start : self.position]

    def take(self, text: str) -> bool:
        """Consume `text` if it comes next, and return whether it did."""
        if found := self.sees(text):
            self.position += len(text)
        return found

    def match(self, syntax: str) -> re.Match[str] | None:
        """Consume and return a match of the regex `syntax` if one comes next, or return None."""
        if found := re.compile(syntax, re.ASCII).match(self._source, self.position):
            self.position = found.end()
        return found

    def next(self) -> str:
        """Consume and return one character. Raise LoadError if there is none left."""
        if self.at_end():
            self.refuse("an unfinished escape or class")
        self.position += 1
        return self._source[self.position - 1]

    def check_depth(self, depth: int) -> None:
        """Raise LoadError if the nesting is too deep to handle by recursion."""
        if depth > MAX_DEPTH:
            self.refuse(f"nesting over {MAX_DEPTH} deep")

    def refuse(self, construct: str) -> NoReturn:
        """Raise a LoadError that names an unsupported construct and shows where it is."""
        near = self._source[max(0, self.position - 20) : self.position + 10]
        raise LoadError(
            f"cannot use a pattern with {construct} (near {near!r}, character {self.position})"
        )
