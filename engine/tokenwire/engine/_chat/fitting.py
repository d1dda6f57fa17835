"""Dropping a conversation's oldest turns until it fits."""

from bisect import bisect_left
from collections.abc import Callable
from itertools import accumulate, pairwise
from typing import TypeVar

from tokenwire.engine._chat.messages import Message
from tokenwire.engine._errors import InputError

_T = TypeVar("_T")

# Roughly what a template writes round a message, in characters.
_FRAME = 20
# Guesses in a row that may go by the estimates, before one halves the range whatever they say.
_GUESSES = 3


def fit(
    messages: list[Message],
    max_tokens: int,
    encode: Callable[[range], _T],
    length: Callable[[_T], int],
) -> _T:
    """What `encode` gives for the fewest messages dropped. It takes the range of those.

    Each encoding calibrates the turns' sizes in characters, so the next guess is nearly right.
    """
    first = next(
        (n for n, each in enumerate(messages) if each.get("role") not in ("system", "developer")),
        len(messages),
    )
    if (long := length(best := encode(range(first, first)))) <= max_tokens:
        return best
    # A turn is a user's message and all that follows, so no call is parted from its result.
    starts = [
        first,
        *(n for n in range(first + 1, len(messages)) if messages[n].get("role") == "user"),
    ]
    low, high = 0, len(starts) - 1
    short = length(best := encode(range(first, starts[high]))) if high else long
    if short > max_tokens:
        raise too_long("the leading system messages and the last turn need", short, max_tokens)

    sizes = (sum(map(_size, messages[start:end])) for start, end in pairwise(starts))
    gone = list(accumulate(sizes, initial=0))
    guesses = 0
    while high - low > 1:  # dropping `low` turns leaves `long` tokens, and `high` leaves `short`
        guesses += 1
        share = (long - max_tokens) / (long - short)
        guess = bisect_left(gone, gone[low] + share * (gone[high] - gone[low]))
        if guesses > _GUESSES and guesses % 2:
            guess = (low + high) // 2
        guess = min(max(guess, low + 1), high - 1)
        if (count := length(attempt := encode(range(first, starts[guess])))) <= max_tokens:
            high, short, best = guess, count, attempt
        else:
            low, long = guess, count
    return best


def too_long(what: str, count: int, max_tokens: int) -> InputError:
    return InputError(f"{what} {count:,} tokens, and max_tokens is {max_tokens:,}")


def _size(message: Message) -> int:
    return _FRAME + len(str(message.get("content", ""))) + len(str(message.get("tool_calls", "")))
