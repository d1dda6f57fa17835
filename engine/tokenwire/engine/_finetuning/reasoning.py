"""Reads and writes the markers around a turn's reasoning, such as `<think>` and `</think>`."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from msgspec.structs import replace

from tokenwire.engine._chat.profile import Profile
from tokenwire.engine._conversation.values import Message, PathError
from tokenwire.engine._replies.markers import HOLE


class PromptEnding(NamedTuple):
    """The reasoning markers at the very end of a prompt. At most one field has text."""

    # Text such as `<think>\n`, after which the model continues with its reasoning.
    opening: str = ""
    # Text such as `<think></think>`, which turns reasoning off.
    closing: str = ""


class ReasoningFinder:
    """Finds one template's reasoning markers in text. If it has none, no text matches."""

    def __init__(self, profile: Profile) -> None:
        self._profile, self._format = profile, profile.reply_format
        start, end = map(_any_of, self._format.reasoning)
        self._start, self._end = re.compile(rf"\s*{start}"), re.compile(end)
        self._ending = re.compile(rf"({start}\s*)\Z|((?:{start}\s*)?{end}\s*)\Z")
        self._empty = re.compile(rf"(?:\s*{start})?(?:\s*{end})?")

    @property
    def exist(self) -> bool:
        """Whether the template has any markers for reasoning."""
        return bool(self._format.reasoning.starts)

    def ending_of(self, prompt: str) -> PromptEnding:
        """Return the reasoning markers with which a prompt ends."""
        found = self._ending.search(prompt)
        return PromptEnding(*found.groups("")) if found else PromptEnding()

    def is_closed_in(self, reply: str) -> bool:
        """Return whether a reply has a marker that closes reasoning, such as `</think>`."""
        return bool(self._end.search(reply))

    def empty_length(self, reply: str) -> int:
        """Return the length of a reply's leading `<think></think>`, or of either marker alone."""
        return self._empty.match(reply).end()  # type: ignore[union-attr]  # it can match nothing

    def around(self, ending: PromptEnding) -> tuple[str, str]:
        """Return what a model writes before and after its reasoning, given how its prompt ends."""
        starts, ends = self._format.reasoning
        closing = ends[0] + self._format.after_reasoning
        if ending.opening.endswith("\n") and not closing.startswith("\n"):
            # The template never writes reasoning, but its prompt shows the usual layout.
            closing = "\n" + ends[0] + (self._format.after_reasoning or "\n\n")
        return "" if ending.opening else starts[0], closing

    def separated(self, message: Message) -> Message:
        """Return an assistant's message with any inline reasoning moved out of its content.

        `<think>Hm</think> Yes` becomes the reasoning `Hm` and the content `Yes`.
        """
        content = message.content
        text = content[0].text if isinstance(content, tuple) and content else content
        if not isinstance(text, str):
            return message
        given = (message.reasoning or "").strip()
        start, end = self._start.match(text), self._end.search(text)
        if start and not end:
            raise PathError(f"{message.path}.content", "opens its reasoning and never closes it")
        # A reply that was sampled after a prompt's own `<think>` has only the closing marker.
        may_lack_start = self._profile.prompt_can_open_reasoning and not given
        if not end or not (start or (may_lack_start and not self._has_start(text[: end.start()]))):
            return message
        reasoning, rest = text[start.end() if start else 0 : end.start()], text[end.end() :]
        reasoning = reasoning.strip()
        if given and reasoning not in ("", given):
            raise PathError(message.path, "has one reasoning in its content and another beside it")
        for marker in self._format.after_reasoning, self._format.content_opening:
            rest = rest.lstrip().removeprefix(marker.strip())
        if isinstance(content, tuple):
            content = (replace(content[0], text=rest.lstrip()), *content[1:])
        else:
            content = rest.lstrip()
        return replace(message, content=content, reasoning=given or reasoning or None)

    def _has_start(self, text: str) -> bool:
        return any(marker.strip() in text for marker in self._format.reasoning.starts)


def _any_of(markers: Iterable[str]) -> str:
    """Return a pattern for any of the markers that are fixed text, without their white space."""
    exact = sorted((each.strip() for each in markers if not HOLE.search(each)), key=len)
    return f"(?:{'|'.join(map(re.escape, reversed(exact))) or '(?!)'})"
