"""Works out why a rollout has more than one sample.

A turn is a *fork* if an earlier turn has the same parent, or if both have no parent. Each fork adds
a sample. Causes are computed when a rollout is read, so they are also right for concurrent calls.
"""

from collections.abc import Iterable, Iterator

from tokenwire.server.rollouts.reading import TurnFacts


def fork_causes(turns: Iterable[TurnFacts]) -> Iterator[str | None]:
    """Yield the cause of each turn's fork, or None for a turn that is not a fork.

    The turns must be in the order in which they finished. docs/rollouts.md explains each cause.
    """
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
