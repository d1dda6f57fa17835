"""Dropping a conversation's oldest turns until it fits."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from itertools import accumulate, pairwise
from typing import TypeVar

from tokenwire.engine._chat.rearranging import leading_system_count
from tokenwire.engine._conversation.values import Message
from tokenwire.engine._errors import InputError

_T = TypeVar("_T")

# Roughly what a template writes around a message, in characters.
_MESSAGE_OVERHEAD = 20
# After this many guesses from the estimates, every other guess halves the range instead.
_GUESSES = 3


def fit(
    messages: Sequence[Message],
    max_tokens: int,
    encode: Callable[[Sequence[Message]], _T],
    length: Callable[[_T], int],
) -> _T:
    """Return what `encode` gives for the most messages that fit.

    Each encoding shows how many tokens a character is worth, so the next guess is nearly right.
    """
    if (long := length(best := encode(messages))) <= max_tokens:
        return best
    first = leading_system_count(messages)
    # A turn is a user's message and all that follows, so no call is parted from its result.
    starts = [first, *(n for n in range(first + 1, len(messages)) if messages[n].role == "user")]

    def dropping(turns: int) -> _T:
        return encode([*messages[:first], *messages[starts[turns] :]])

    low, high = 0, len(starts) - 1
    short = length(best := dropping(high)) if high else long
    if short > max_tokens:
        raise too_long("the leading system messages and the last turn need", short, max_tokens)

    sizes = (sum(map(_size, messages[start:end])) for start, end in pairwise(starts))
    dropped_sizes = list(accumulate(sizes, initial=0))
    guesses = 0
    while high - low > 1:  # Dropping `low` turns leaves `long` tokens, and `high` leaves `short`.
        guesses += 1
        share = (long - max_tokens) / (long - short)
        guess = bisect_left(
            dropped_sizes, dropped_sizes[low] + share * (dropped_sizes[high] - dropped_sizes[low])
        )
        if guesses > _GUESSES and guesses % 2:
            guess = (low + high) // 2
        guess = min(max(guess, low + 1), high - 1)
        if (count := length(attempt := dropping(guess))) <= max_tokens:
            high, short, best = guess, count, attempt
        else:
            low, long = guess, count
    return best


def too_long(what: str, count: int, max_tokens: int) -> InputError:
    return InputError(f"{what} {count:,} tokens, and max_tokens is {max_tokens:,}")


def _size(message: Message) -> int:
    calls = sum(_MESSAGE_OVERHEAD + len(str(call.arguments)) for call in message.calls)
    return _MESSAGE_OVERHEAD + len(str(message.content or "")) + calls
