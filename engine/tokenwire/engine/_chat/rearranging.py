"""Defines the steps that rearrange a conversation which a template cannot take as it is.

Each step is a function from messages to messages. `planning` chooses the fewest that a conversation
needs. A message keeps its path through every step, so errors and spans still name what was sent.
"""

from collections.abc import Callable, Iterable, Sequence
from itertools import count, pairwise

from msgspec.structs import replace

from tokenwire.engine._conversation.values import (
    NO_EXTRAS,
    SYSTEM_ROLES,
    Data,
    Message,
    ToolCall,
)

Messages = Sequence[Message]
Rearrangement = Callable[[Messages], list[Message]]


def rearranged(messages: Messages, steps: Iterable[Rearrangement]) -> tuple[Message, ...]:
    """Return the messages after applying each step in order."""
    for step in steps:
        messages = step(messages)
    return tuple(messages)


def leading_system_count(messages: Messages) -> int:
    """Return the number of system and developer messages at the start."""
    others = (n for n, message in enumerate(messages) if message.role not in SYSTEM_ROLES)
    return next(others, len(messages))


def modernize_calls(messages: Messages) -> list[Message]:
    """Turn a `function_call` into a call, and a message of role `function` into its result."""
    numbers, modern = count(), []
    last_id: str | None = "call00000"

    def nested(call: ToolCall) -> ToolCall:
        if call.form == "nested" or (call.arguments is None and call.function_extras.unknown):
            return call  # Its arguments may be under a key that only its own template reads.
        return replace(
            call, form="nested", id=call.id or f"call{next(numbers):05}", extras=NO_EXTRAS
        )

    for message in messages:
        if message.calls:
            message = replace(message, calls=tuple(map(nested, message.calls)))
            last_id = message.calls[-1].id
        elif message.role == "function":
            message = replace(message, role="tool", call_id=message.call_id or last_id)
        modern.append(message)
    return modern


def move_results_to_calls(messages: Messages) -> list[Message]:
    """Put each result right after the message that has its call.

    A result moves only past other calls and their results.
    """
    groups: list[list[Message]] = []
    by_call: dict[str | None, list[Message]] = {}
    for message in messages:
        if message.role == "tool" and message.call_id in by_call:
            by_call[message.call_id].append(message)
            continue
        groups.append([message])
        if not message.calls:
            by_call = {}
        by_call |= {call.id: groups[-1] for call in message.calls if call.id}
    return [message for group in groups for message in group]


def split_calls(messages: Messages) -> list[Message]:
    """Give each call a message of its own, followed by its results.

    `[calls A and B, result A, result B]` becomes `[call A, result A, call B, result B]`.
    """
    rounds: list[Message] = []
    start = 0
    while start < len(messages):
        message, end = messages[start], start + 1
        if len(message.calls) < 2:
            rounds.append(message)
        else:
            while end < len(messages) and messages[end].role == "tool":
                end += 1
            answers = pair_results(message.calls, messages[start + 1 : end])
            for n, (call, results) in enumerate(zip(message.calls, answers, strict=True)):
                holder = Message(message.role, "", message.path) if n else message
                rounds += replace(holder, calls=(call,)), *results
        start = end
    return rounds


def pair_results(calls: Sequence[ToolCall], results: Messages) -> list[list[Message]]:
    """Return each call's results. They are matched by id or, failing that, by their order."""
    answers: list[list[Message]] = [[] for _ in calls]
    ids = [call.id for call in calls]
    places = {id: n for n, id in enumerate(ids) if id} if len(set(ids)) == len(ids) else {}
    strays: list[Message] = []
    for result in results:
        (answers[places[result.call_id]] if result.call_id in places else strays).append(result)
    unanswered = (each for each in answers if not each)
    for result in strays:
        next(unanswered, answers[-1]).append(result)
    return answers


def join_leading_system(messages: Messages) -> list[Message]:
    """Make one system message of the system and developer messages at the start."""
    leading = leading_system_count(messages)
    if leading < 2:
        return [*messages]
    as_system = [replace(message, role="system") for message in messages[:leading]]
    return [*_join_runs(as_system, "system"), *messages[leading:]]


def later_system_as_user(messages: Messages) -> list[Message]:
    """Give each later system message the user's role.

    The message stays in its place, so the prompt before it does not change.
    """
    leading = leading_system_count(messages)
    later = (replace(m, role="user") if m.role in SYSTEM_ROLES else m for m in messages[leading:])
    return [*messages[:leading], *later]


def leading_system_as_user(messages: Messages) -> list[Message]:
    """Make the system messages at the start the beginning of the first user message."""
    leading = leading_system_count(messages)
    start = [*(replace(m, role="user") for m in messages[:leading]), *messages[leading:][:1]]
    return [*_join_runs(start, "user"), *messages[leading + 1 :]]


def join_users(messages: Messages) -> list[Message]:
    """Join consecutive messages of the user's into one."""
    return _join_runs(messages, "user")


def join_assistants(messages: Messages) -> list[Message]:
    """Join consecutive messages of the assistant's into one."""
    return _join_runs(messages, "assistant")


def add_turn_after_results(messages: Messages) -> list[Message]:
    """Put an empty turn of the assistant's between a result and a user's message.

    A template that wants the user and the assistant to alternate may not count a message with calls
    as the assistant's turn.
    """
    separated = [*messages[:1]]
    for previous, message in pairwise(messages):
        if (previous.role, message.role) == ("tool", "user"):
            separated.append(Message("assistant", ""))
        separated.append(message)
    return separated


def _join_runs(messages: Messages, role: str) -> list[Message]:
    """Set `joins_previous` on consecutive messages of a role. The renderer joins them later."""

    def is_joinable(message: Message) -> bool:
        return message.role == role and not isinstance(message.content, Data)

    later = (
        replace(message, joins_previous=True)
        if is_joinable(previous) and is_joinable(message)
        else message
        for previous, message in pairwise(messages)
    )
    return [*messages[:1], *later]


# The steps apply in this order, which is also from the mildest to the most drastic.
REARRANGEMENTS: tuple[Rearrangement, ...] = (
    modernize_calls,
    split_calls,
    join_leading_system,
    later_system_as_user,
    leading_system_as_user,
    join_users,
    join_assistants,
    add_turn_after_results,
)
