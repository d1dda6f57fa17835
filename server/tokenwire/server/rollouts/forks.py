"""Why a rollout has more than one sample.

A turn forks if an earlier turn has the same parent, or if both have none. Each fork adds a sample.
This is worked out when a rollout is read, so it is also right for calls that raced.
"""

from collections.abc import Iterable, Iterator

from tokenwire.server.rollouts.reading import TurnFacts


def fork_causes(turns: Iterable[TurnFacts]) -> Iterator[str | None]:
    """Yield the cause for each turn, or None if it is no fork. They must be in order."""
    parents: set[int | None] = set()
    conversations, tools, keywords = set[bytes](), set[bytes](), set[bytes]()
    for turn in turns:
        origin = turn.origin
        if turn.parent not in parents:
            yield None
        elif origin.conversation in conversations:
            yield "repeat"
        elif origin.hindrance:
            yield origin.hindrance
        elif origin.tools not in tools:
            yield "tools"
        elif origin.keywords not in keywords:
            yield "template_kwargs"
        else:
            yield "reply" if origin.before_unmatched_reply in conversations else "history"
        parents.add(turn.parent)
        conversations.add(origin.conversation)
        tools.add(origin.tools)
        keywords.add(origin.keywords)
