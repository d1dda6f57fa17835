"""What stops a sequence, and finding stop strings in text that arrives in pieces.

All that must be kept between pieces is the longest tail that could start a stop string.
"""

from bisect import bisect_right
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Literal, SupportsIndex

from tokenwire.engine._decoding.ids import id_list
from tokenwire.engine._errors import InputError
from tokenwire.engine._options import integer


@dataclass(frozen=True, slots=True)
class Finish:
    """Why a sequence ended. `token_count` includes the id that stopped it, but not the prompt."""

    reason: Literal["closed", "stop_string", "stop_id"]
    token_count: int
    stop_string: str | None = None
    stop_id: int | None = None


class StopStrings:
    __slots__ = ("_finals", "_initials", "_longest", "_sorted", "strings")

    def __init__(self, strings: Iterable[str]) -> None:
        if isinstance(strings, str | bytes) or not isinstance(strings, Iterable):
            raise InputError(f"stop_strings must be a list of str, not {type(strings).__name__}")
        checked = []
        for index, string in enumerate(strings):
            if not isinstance(string, str):
                raise InputError(f"stop_strings[{index}] must be str, not {type(string).__name__}")
            if not string:
                raise InputError(f"stop_strings[{index}] is empty, so it would match anywhere")
            checked.append(str(string))
        self.strings = tuple(checked)
        self._finals = "".join({string[-1] for string in self.strings})
        self._sorted = sorted(self.strings)
        self._initials = "".join({string[0] for string in self.strings})
        self._longest = max(map(len, self.strings), default=0)

    def first_match(self, text: str, searched: int) -> tuple[str, int] | None:
        """The string that ends first past `text[:searched]`, and where. List order breaks ties."""
        for end in range(searched + 1, len(text) + 1) if self.strings else ():
            # A search would study each string anew, at a cost that grows with its length.
            if text[end - 1] in self._finals and text.endswith(self.strings, 0, end):
                return next(each for each in self.strings if text.endswith(each, 0, end)), end
        return None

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


class StopRules(StopStrings):
    __slots__ = ("_min_tokens", "ids", "include")

    def __init__(
        self,
        strings: Iterable[str] = (),
        ids: Iterable[SupportsIndex] = (),
        *,
        include: bool = False,
        min_tokens: int = 0,
        skipped: Mapping[str, int] | None = None,
    ) -> None:
        """A `skipped` token has no text to match, so a string that spells one stops at its id."""
        super().__init__(strings)
        spelt = {skipped[each]: each for each in self.strings if skipped and each in skipped}
        self.ids: dict[int, str | None] = spelt | dict.fromkeys(id_list(ids, "stop_ids"))
        self.include = bool(include)
        self._min_tokens = integer("min_tokens", min_tokens, 0)

    def apply(self, count: int) -> bool:
        """Whether a stop counts, when that many ids have come."""
        return count > self._min_tokens or not self._min_tokens

    def finish_at(self, token_id: int, count: int) -> Finish:
        if string := self.ids[token_id]:
            return Finish("stop_string", count, stop_string=string)
        return Finish("stop_id", count, stop_id=token_id)
