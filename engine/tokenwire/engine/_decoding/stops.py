"""Defines the rules that stop a sequence, and finds stop strings in text that comes in pieces.

Between pieces, a stream only needs to keep its "tail": the longest end of its text that could be
the start of a stop string.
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
    """Why a decoded sequence ended.

    Attributes:
        reason: "stop_string" or "stop_id" if a stop rule ended it, and "closed" if the caller did.
        token_count: How many ids were consumed. This includes the id that stopped the sequence, but
            not the prompt.
        stop_string: The string that matched, if the reason is "stop_string".
        stop_id: The id that matched, if the reason is "stop_id".
    """

    reason: Literal["closed", "stop_string", "stop_id"]
    token_count: int
    stop_string: str | None = None
    stop_id: int | None = None


class StopStrings:
    """A checked list of stop strings, prepared for searching."""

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
        """Return the stop string that ends first after index `searched`, and where it ends.

        Of two strings that end at the same place, the one that is listed first wins.
        """
        for end in range(searched + 1, len(text) + 1) if self.strings else ():
            # `str.find` would preprocess each string on every call, which is slow for a long one.
            if text[end - 1] in self._finals and text.endswith(self.strings, 0, end):
                return next(each for each in self.strings if text.endswith(each, 0, end)), end
        return None

    def open_tail(self, text: str) -> str:
        """Return the longest end of `text` that is the start, but not all, of a stop string.

        With the stop string "END", the text "the EN" gives "EN". A start that fails here is
        released and never tried again, so the number of tries is linear in the stream's text.
        """
        for start in range(max(0, len(text) - self._longest + 1), len(text)):
            if text[start] in self._initials:
                tail = text[start:]
                # If any stop string extends the tail, the next one in sorted order does.
                index = bisect_right(self._sorted, tail)
                if index < len(self._sorted) and self._sorted[index].startswith(tail):
                    return tail
        return ""


class StopRules(StopStrings):
    """The stop strings and stop ids of one sequence, and the options for applying them."""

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
        """Check the rules. `include` keeps the text of the stop in the output.

        `skipped` maps the text of each token that decoding skips to its id. Such a token produces
        no text to match, so a stop string that equals its text becomes a stop at its id.
        """
        super().__init__(strings)
        as_ids = {skipped[each]: each for each in self.strings if skipped and each in skipped}
        # Each id that stops the sequence, with the stop string that it represents, if any.
        self.ids: dict[int, str | None] = as_ids | dict.fromkeys(id_list(ids, "stop_ids"))
        self.include = bool(include)
        self._min_tokens = integer("min_tokens", min_tokens, 0)

    def apply(self, count: int) -> bool:
        """Return whether `min_tokens` allows a stop once `count` ids have been consumed."""
        return count > self._min_tokens or not self._min_tokens

    def finish_at(self, token_id: int, count: int) -> Finish:
        """Return the `Finish` for a sequence that one of `ids` has stopped."""
        if string := self.ids[token_id]:
            return Finish("stop_string", count, stop_string=string)
        return Finish("stop_id", count, stop_id=token_id)
