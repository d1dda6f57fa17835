"""Learns how a template opens and closes the assistant's turn.

The evidence is the template's own text between the placeholders of a few probes:

    ...qzquestion<|im_end|>\\n<|im_start|>assistant\\n           with the generation prompt
    ...qzquestion<|im_end|>\\n                                  without it
    ...qztext<|im_end|>\\n<|im_start|>user\\nqzfollowup...        after an assistant's message

The first two differ by the generation prompt, `<|im_start|>assistant\\n`. The third shows that
`<|im_end|>` closes the turn.

A *gap* is the template's own text between two messages. A *tail* is its text after the last one.
"""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple, get_args

from tokenwire.engine._conversation.values import Message
from tokenwire.engine._forking import cached_property
from tokenwire.engine._pipeline.finder import StringSearcher
from tokenwire.engine._template import probes
from tokenwire.engine._template.dialect import Slot
from tokenwire.engine._template.jinja.shadows import MOST_MESSAGES, marked_runs
from tokenwire.engine._template.probes import Prober
from tokenwire.engine._text.prefixes import shared_length


class Closing(NamedTuple):
    """The position of the token that closes a turn, and the position at which the turn ends.

    The two are equal if no token closes the turn.
    """

    token_start: int
    end: int


@dataclass(frozen=True)
class TurnFormat:
    """The texts and tokens with which one template opens and closes turns."""

    # The tail after a last message in each slot, with the generation prompt and then without it.
    prompting_tails: Mapping[Slot, str]
    final_tails: Mapping[Slot, str]
    # The tokens that close a turn and open no other. A model's files do not always list them.
    end_tokens: frozenset[str]
    eos_tokens: frozenset[str]
    # The added tokens in the tails, except the markers of reasoning and calls.
    tokens: frozenset[str]

    @cached_property
    def generation_prompt(self) -> str:
        """The text that opens the assistant's turn, such as `<|im_start|>assistant\\n`."""
        with_it, without = self.prompting_tails["user"], self.final_tails["user"]
        return with_it[shared_length(with_it, without) :]

    def opening(self, gap: str, after: Slot, *, latest: bool) -> int | None:
        """Return where the assistant's own text starts in a gap, or None if no turn opens there.

        The gap follows a message in the slot `after`. With `latest`, the last opening counts and
        not the first, because the gap also holds the turns of messages that have no text.
        """
        whole, prompt = self.prompting_tails[after], self.generation_prompt
        # Earlier turns may open with only part of the prompt, as when that ends with `<think>`.
        _, least = next(self._tokens.find_all(prompt), (0, len(prompt.rstrip())))
        for cue in whole, *(prompt[:end] for end in range(len(prompt), least - 1, -1)):
            if cue and (at := gap.rfind(cue) if latest else gap.find(cue)) >= 0:
                return at + len(cue)
        return None if prompt else shared_length(gap, whole)

    def closing(self, gap: str, final_tail: str) -> Closing:
        """Return where the turn ends in the gap that follows an assistant's message.

        If no token closes the turn, it ends where the gap starts to differ from `final_tail`.
        """
        if found := next(self._ends.find_all(gap), None):
            return Closing(*found)
        end = len(gap[: shared_length(gap, final_tail)].rstrip())
        last = (start for start, stop in self._tokens.find_all(gap[:end]) if stop == end)
        return Closing(next(last, end), end)

    def opens_the_next(self, token: str) -> bool:
        """Return whether the token ends a turn by opening another, as GLM's `<|user|>` does."""
        return token in self.eos_tokens and token not in self.end_tokens

    @cached_property
    def _tokens(self) -> StringSearcher:
        return StringSearcher(self.tokens)

    @cached_property
    def _ends(self) -> StringSearcher:
        return StringSearcher(self.end_tokens | self.eos_tokens)


def learn_turn_format(
    prober: Prober, added: StringSearcher, eos_tokens: Collection[str]
) -> TurnFormat:
    """Learn how the template opens and closes turns.

    `added` finds the added tokens that may open or close one, whether they are special or not.
    """

    def tail(slot: Slot, *, generates: bool) -> str:
        probe = probes.around(slot, "" if slot == "calling" else probes.TEXT)
        probe = probe if slot in ("user", "tool") else probe[:-1]
        return gap_after(prober, probe, len(probe) - 1, generates=generates)

    prompting = {slot: tail(slot, generates=True) for slot in get_args(Slot)}
    slots: tuple[Slot, ...] = "user", "assistant", "calling"
    final = {slot: tail(slot, generates=False) for slot in slots}
    # Harmony closes the last turn with one token, and an earlier turn with another.
    last = [*tokens_in(final["assistant"], added)]
    earlier = [*tokens_in(gap_after(prober, probes.around("assistant", probes.TEXT), 1), added)]
    shared = last[: shared_length(last, earlier)]
    # If a template always writes the generation prompt, the closing token is first and not last.
    always_prompts = prompting["user"] == final["user"]
    ends = (shared[:1] if always_prompts else shared[-1:]) or (last and last[:1] + earlier[:1])
    tokens = tokens_in("\n".join([*prompting.values(), *final.values()]), added)
    return TurnFormat(prompting, final, frozenset(ends), frozenset(eos_tokens), frozenset(tokens))


def gap_after(prober: Prober, probe: list[Message], index: int, *, generates: bool = True) -> str:
    """Return the template's own text from the end of message `index` to the next, or to the end."""
    text = prober.text(probe, generates=generates, traced=True)
    found = [each for each in marked_runs(text) if each.message != MOST_MESSAGES]
    ends = [each.end for each in found if each.message == index + len(prober.preamble)]
    if not ends:
        return ""
    later = (each.start for each in found if each.start >= ends[-1])
    return str.__str__(text)[ends[-1] : next(later, None)]


def tokens_in(text: str, added: StringSearcher) -> Iterator[str]:
    """Yield each of the `added` tokens that is in the text, in order."""
    return (text[start:end] for start, end in added.find_all(text))
