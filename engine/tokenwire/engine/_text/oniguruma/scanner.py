"""A cursor over a pattern's source."""

import re
from typing import NoReturn

from tokenwire.engine._errors import LoadError

MAX_DEPTH = 32


class Scanner:
    def __init__(self, source: str) -> None:
        self._source = source
        self.position = 0

    def at_end(self) -> bool:
        return self.position == len(self._source)

    def sees(self, *texts: str) -> bool:
        return self._source.startswith(texts, self.position)

    def since(self, start: int) -> str:
        return self._source[start : self.position]

    def take(self, text: str) -> bool:
        """Step over `text` if it comes next."""
        if found := self.sees(text):
            self.position += len(text)
        return found

    def match(self, syntax: str) -> re.Match[str] | None:
        """Step over a match of `syntax` if one comes next."""
        if found := re.compile(syntax, re.ASCII).match(self._source, self.position):
            self.position = found.end()
        return found

    def next(self) -> str:
        if self.at_end():
            self.refuse("an unfinished escape or class")
        self.position += 1
        return self._source[self.position - 1]

    def check_depth(self, depth: int) -> None:
        if depth > MAX_DEPTH:
            self.refuse(f"nesting over {MAX_DEPTH} deep")

    def refuse(self, construct: str) -> NoReturn:
        near = self._source[max(0, self.position - 20) : self.position + 10]
        raise LoadError(
            f"cannot use a pattern with {construct} (near {near!r}, character {self.position})"
        )
