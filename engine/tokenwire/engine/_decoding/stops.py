"""Finding stop strings in text that arrives in pieces.

All that must be kept between pieces is the longest tail that could start a stop string. Nothing is
built beforehand, so opening a sequence costs no more than sorting its stop strings.
"""

from bisect import bisect_right
from collections.abc import Iterable

from tokenwire.engine._errors import InputError


class StopStrings:
    __slots__ = ("_initials", "_longest", "_sorted", "strings")

    def __init__(self, strings: Iterable[str]) -> None:
        if isinstance(strings, str | bytes) or not isinstance(strings, Iterable):
            raise InputError(f"stop_strings must be a list of str, not {type(strings).__name__}")
        self.strings: list[str] = []
        for index, string in enumerate(strings):
            if not isinstance(string, str):
                raise InputError(f"stop_strings[{index}] must be str, not {type(string).__name__}")
            if not string:
                raise InputError(f"stop_strings[{index}] is empty, so it would match anywhere")
            self.strings.append(str(string))
        self._sorted = sorted(self.strings)
        self._initials = "".join({string[0] for string in self.strings})
        self._longest = max(map(len, self.strings), default=0)

    def first_match(self, text: str, searched: int) -> tuple[str, int] | None:
        """The string that ends first past `text[:searched]`, and where. List order breaks ties."""
        best, limit = None, len(text)
        for string in self.strings:
            if string in text:
                start = text.find(string, max(0, searched - len(string) + 1), limit)
                if start >= 0:
                    best = string, start + len(string)
                    limit = start + len(string) - 1
        return best

    def open_tail(self, text: str) -> str:
        """The longest tail of `text` that is a proper prefix of a stop string.

        Each character tried in vain is one that is never held again, so the tries are linear in
        the whole text.
        """
        for start in range(max(0, len(text) - self._longest + 1), len(text)):
            if text[start] in self._initials:
                tail = text[start:]
                # Whatever extends a string sorts directly after it.
                index = bisect_right(self._sorted, tail)
                if index < len(self._sorted) and self._sorted[index].startswith(tail):
                    return tail
        return ""
