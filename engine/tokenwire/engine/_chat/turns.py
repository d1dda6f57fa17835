"""Where a template opens and closes the assistant's turn, learnt with one call's variables."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from typing import NamedTuple

from tokenwire.engine._chat import probes
from tokenwire.engine._chat.dialect import Slot
from tokenwire.engine._chat.jinja.shadows import MOST_MESSAGES, stretches
from tokenwire.engine._chat.messages import Message
from tokenwire.engine._chat.renderer import Renderer
from tokenwire.engine._errors import InputError
from tokenwire.engine._forking import cached_property
from tokenwire.engine._pipeline.finder import Texts
from tokenwire.engine._text.prefixes import shared_length


class Closing(NamedTuple):
    """The end of a turn, and the start of the token that ends it. They are equal if none does."""

    token_start: int
    end: int


class Turns:
    def __init__(self, renderer: Renderer, special: Texts, eos_tokens: Collection[str]) -> None:
        self._renderer, self._special, self._eos_tokens = renderer, special, eos_tokens
        self._tails: dict[tuple[Slot, bool], str] = {}

    def opening(self, gap: str, after: Slot, *, latest: bool) -> int | None:
        """How much of the text that follows a message is prompt, if the assistant speaks next.

        With `latest`, the gap also holds the turns of messages that have no text.
        """
        whole, prompt = self._tail(after, True), self.generation_prompt
        # Earlier turns may open with only part of the prompt, as when that ends with `<think>`.
        _, least = next(self._special.find_all(prompt), (0, len(prompt.rstrip())))
        for cue in whole, *(prompt[:end] for end in range(len(prompt), least - 1, -1)):
            if cue and (at := gap.rfind(cue) if latest else gap.find(cue)) >= 0:
                return at + len(cue)
        return None if prompt else shared_length(gap, whole)

    def closing(self, gap: str, slot: Slot) -> Closing:
        """Where the turn ends in the text that follows an assistant's message."""
        if found := next(self._ends.find_all(gap), None):
            return Closing(*found)
        end = len(gap[: shared_length(gap, self._tail(slot, False))].rstrip())
        last = (start for start, stop in self._special.find_all(gap[:end]) if stop == end)
        return Closing(next(last, end), end)

    def opens_the_next(self, token: str) -> bool:
        """Some models end a turn with the token that opens another."""
        return token in self._eos_tokens and token not in self.end_tokens

    @cached_property
    def generation_prompt(self) -> str:
        with_it, without = self._tail("user", True), self._tail("user", False)
        return with_it[shared_length(with_it, without) :]

    @cached_property
    def end_tokens(self) -> set[str]:
        """What ends a turn and opens no other. A model's files do not always list these."""
        final = list(self._tokens(self._tail("assistant", False)))
        between = self._after(probes.around("assistant", probes.TEXT), 1, True)
        earlier = list(self._tokens(between))
        shared = final[: shared_length(final, earlier)]
        return set(shared[-1:] or (final and final[:1] + earlier[:1]))

    @cached_property
    def _ends(self) -> Texts:
        return Texts({*self.end_tokens, *self._eos_tokens})

    def _tokens(self, text: str) -> Iterator[str]:
        return (text[start:end] for start, end in self._special.find_all(text))

    def _tail(self, slot: Slot, add_generation_prompt: bool) -> str:
        """What follows the text of a last message in that slot."""
        key = slot, add_generation_prompt
        if key not in self._tails:
            probe = probes.around(slot, "" if slot == "calling" else probes.TEXT)
            probe = probe if slot in ("user", "tool") else probe[:-1]
            self._tails[key] = self._after(probe, len(probe) - 1, add_generation_prompt)
        return self._tails[key]

    def _after(self, probe: list[Message], index: int, add_generation_prompt: bool) -> str:
        """The template's text from the end of one message to the next, or to the end."""
        renderer = self._renderer.probing(add_generation_prompt=add_generation_prompt)
        with suppress(InputError):
            text = renderer.render(probe, traced=True).text
            found = [each for each in stretches(text) if each.message != MOST_MESSAGES]
            if ends := [each.end for each in found if each.message == index]:
                later = (each.start for each in found if each.start >= ends[-1])
                return str.__str__(text)[ends[-1] : next(later, None)]
        return ""
