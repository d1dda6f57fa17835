"""Drops a conversation's oldest turns until its prompt fits in `max_tokens`."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from itertools import accumulate, pairwise
from typing import TypeVar

from tokenwire.engine._chat.rearranging import leading_system_count
from tokenwire.engine._conversation.values import Message
from tokenwire.engine._errors import InputError

_T = TypeVar("_T")

# This is roughly the number of characters that a template writes around a message.
_MESSAGE_OVERHEAD = 20
# After this many guesses, every other guess is the middle of the remaining range. That bounds the
# search when the estimates are poor.
_GUESSES = 3


def fit(
    messages: Sequence[Message],
    max_tokens: int,
    encode: Callable[[Sequence[Message]], _T],
    length: Callable[[_T], int],
) -> _T:
    """Return what `encode` gives after dropping the fewest turns that make the messages fit.

    Each attempt shows how many tokens a character is worth, and the next guess is interpolated from
    that. If the text is alike throughout, about five attempts are enough. If it is not, as when
    English turns to Chinese, n turns take at most 5 + 2 * ceil(log2(n)) attempts.
    """
    if (long := length(best := encode(messages))) <= max_tokens:
        return best
    first = leading_system_count(messages)
    # A turn is a user's message and all that follows it, so a call always stays with its result.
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
    # Dropping `low` turns leaves `long` tokens, which is too many. Dropping `high` turns leaves
    # `short` tokens, which fit.
    while high - low > 1:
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
    """Return the error for a prompt that cannot fit. `what` is its subject and verb."""
    return InputError(f"{what} {count:,} tokens, and max_tokens is {max_tokens:,}")


def _size(message: Message) -> int:
    """Estimate the number of characters that a message adds to a prompt."""
    calls = sum(_MESSAGE_OVERHEAD + len(str(call.arguments)) for call in message.calls)
    return _MESSAGE_OVERHEAD + len(str(message.content or "")) + calls
