"""A random agent, and what must hold of any rollout, in the library and in the server."""

import json
from collections import Counter
from itertools import count
from typing import NamedTuple

from tests.engine.chat.support import ASK, result, says


class Sampled(NamedTuple):
    """One generation, as the model saw it."""

    prompt: list
    ids: list
    logprobs: list

    @property
    def whole(self):
        return self.prompt + self.ids


def starts_with(ids, start):
    return list(ids[: len(start)]) == list(start)


def audit(samples, generations):
    """Each generation starts a sample, and each of its ids is trained once, with its logprob."""
    for each in generations:
        assert any(starts_with(sample["input_ids"], each.whole) for sample in samples)
    trained = Counter()
    for sample in samples:
        rows = zip(sample["input_ids"], sample["loss_mask"], sample["logprobs"], strict=True)
        for position, (id, mask, logprob) in enumerate(rows):
            assert mask == 1 or (mask, logprob) == (0, 0.0)
            trained[position, id, logprob] += mask
    rows = (zip(count(len(each.prompt)), each.ids, each.logprobs) for each in generations)
    assert +trained == Counter(row for each in rows for row in each)


def rewritten(message):
    """Return a reply with no reasoning, other white space, and a default argument."""
    echo = {"content": f" {message['content'] or ''}\n", "role": "assistant"}
    for call in message.get("tool_calls", ()):
        arguments = json.dumps({"leaf": "any"} | json.loads(call["function"]["arguments"]))
        changed = call | {"function": call["function"] | {"arguments": arguments}}
        echo.setdefault("tool_calls", []).append(changed)
    return echo


def random_episode(random, ask, steps=14):
    """Continue, repeat and edit conversations at random, and return the generations.

    `ask(messages, number)` returns a generation and its message, which differs for each number.
    """
    # Each conversation that was asked, and the generations for the replies in it, by position.
    asked, answered, generations = [([ASK], {})], [], []
    for number in range(steps):
        action = random.choice(["continue"] * 4 + ["repeat", "edit"]) if answered else "repeat"
        # The latest is the likeliest, so that trees grow deep as well as wide.
        choices = asked if action == "repeat" else answered
        messages, replies = random.choice([choices[-1], random.choice(choices)])
        if action == "edit":
            editable = [n for n, each in enumerate(messages) if "tool_calls" not in each]
            at = random.choice(editable)
            edited = messages[at] | {"content": f"Edit {number}"}
            messages = [*messages[:at], edited, *messages[at + 1 :]]
            replies = {position: each for position, each in replies.items() if position < at}

        generation, message = ask(messages, number)
        parent = replies[max(replies)] if replies else None
        continued = [each for each in generations if starts_with(generation.prompt, each.whole)]
        assert max(continued, key=lambda each: len(each.whole), default=None) == parent
        generations.append(generation)

        results = [result(f"Result {number}", call["id"]) for call in message.get("tool_calls", ())]
        echo = random.choice([message, rewritten(message)])
        following = [*messages, echo, *(results or [says("user", f"Question {number}")])]
        asked.append((messages, replies))
        answered.append((following, replies | {len(messages): generation}))
    return generations
