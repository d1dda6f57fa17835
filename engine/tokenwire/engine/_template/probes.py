"""Builds and renders *probes*, which are small conversations that show what a template does.

Each text of a probe is a *placeholder*: a word such as `qztext` that no template writes by itself.

If `[asks(), says("assistant", TEXT)]` gives `<|user|>qzquestion<|bot|>qztext<|end|>`, then the
template shows an assistant's text, opens that turn with `<|bot|>` and closes it with `<|end|>`.
"""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Self

from tokenwire.engine._conversation.values import Content, Conversation, Message, Tool, ToolCall
from tokenwire.engine._errors import InputError
from tokenwire.engine._template.dialect import Slot
from tokenwire.engine._template.renderer import Renderer

# The placeholders are in lower case and have no digits, so that a template's filters leave them
# alone and no reply format reads them as numbers.
NAME, VALUE, RESULT = "qzname", "qzvalue", "qzresult"
REASONING, TEXT, MORE_TEXT = "qzreasoning", "qztext", "qzmore"
QUESTION, FOLLOW_UP, KEY, DESCRIPTION = "qzquestion", "qzfollowup", "qzkey", "qzdescription"
# The strictest templates want ids of nine letters.
CALL_ID, OTHER_CALL_ID = "qzcallone", "qzcalltwo"
# The variables by which most templates turn reasoning on.
THINKING = {"thinking": True, "enable_thinking": True}
_NUMBERED = re.compile(r"qz([0-9]{1,9})zq")


@dataclass(frozen=True)
class Prober:
    """Renders probes with one template. Whatever is learnt by running a template uses a prober."""

    renderer: Renderer
    tools: tuple[Tool, ...] = ()
    # Messages that come before each probe.
    preamble: tuple[Message, ...] = ()
    # If this set is given, every prompt is added to it, also by the probers derived from this one.
    prompts: set[str] | None = None

    def text(
        self, messages: Sequence[Message], *, generates: bool = True, traced: bool = False
    ) -> str:
        """Return a probe's prompt, or an empty string if the template raises.

        `generates` is the template's `add_generation_prompt`.
        """
        renderer = replace(self.renderer, add_generation_prompt=generates, continued=None)
        with suppress(InputError):
            probe = Conversation((*self.preamble, *messages), self.tools)
            text = renderer.render(probe, traced=traced).text
            if self.prompts is not None:
                self.prompts.add(str.__str__(text))
            return text
        return ""

    def shows_tool(self) -> bool:
        """Return whether the template writes the name of this prober's tool."""
        return NAME in self.text([asks()]).lower()

    def with_keywords(self, **keywords: Any) -> Self:
        """Return a prober that also gives the template these variables."""
        keywords = self.renderer.keywords | keywords
        return replace(self, renderer=replace(self.renderer, keywords=keywords))

    def with_tool(self, given: Tool | None = None) -> Self:
        """Return a prober whose probes have one tool, which by default is `tool()`."""
        return replace(self, tools=(given or tool(),))


class Placeholders:
    """Makes any number of numbered placeholders: `qz0zq`, `qz1zq` and so on."""

    def __init__(self) -> None:
        self.count = 0

    def new(self) -> str:
        """Return the next placeholder. Its number is the value of `count` before this call."""
        self.count += 1
        return f"qz{self.count - 1}zq"

    @staticmethod
    def find_all(text: str) -> Iterator[tuple[int, int]]:
        """Yield the number and the position of each placeholder in the text."""
        return ((int(found[1]), found.start()) for found in _NUMBERED.finditer(text))

    def missing_from(self, text: str) -> set[int]:
        """Return the numbers of the placeholders that were made but are not in the text."""
        return set(range(self.count)) - set(map(int, _NUMBERED.findall(text.lower())))


def says(role: str, content: Content, **more: Any) -> Message:
    """Return a message with this role and content. `more` holds other fields of a `Message`."""
    return Message(role, content, **more)


def asks(text: str = QUESTION) -> Message:
    """Return a user's message."""
    return Message("user", text)


def tool(*keys: str, type: str = "string") -> Tool:
    """Return a tool named NAME, whose arguments are KEY and `keys`, all of one JSON type."""
    properties = {key: {"type": type, "description": "a key"} for key in (KEY, *keys)}
    parameters = {"type": "object", "properties": properties, "required": [KEY]}
    function = {"name": NAME, "description": DESCRIPTION, "parameters": parameters}
    return Tool(NAME, parameters, {"type": "function", "function": function})


def call(id: str = CALL_ID, name: str = NAME) -> ToolCall:
    """Return a tool call with the arguments `{KEY: VALUE}`."""
    return ToolCall(name, {KEY: VALUE}, id)


def calls(*some: ToolCall, content: Content = "", reasoning: str | None = None) -> Message:
    """Return an assistant's message with these calls, or with `call()` if none are given."""
    return Message("assistant", content, reasoning=reasoning, calls=some or (call(),))


def result(content: Content = RESULT, id: str = CALL_ID, name: str | None = NAME) -> Message:
    """Return a tool's message, which by default answers `call()`."""
    return Message("tool", content, call_id=id, name=name)


def around(slot: Slot, content: Content) -> list[Message]:
    """Return the shortest conversation in which a message in this slot has this content."""
    match slot:
        case "system" | "developer":
            return [says(slot, content), asks()]
        case "user":
            return [says(slot, content)]
        case "assistant":
            return [asks(), says(slot, content), asks(FOLLOW_UP)]
        case "calling":
            return [asks(), calls(content=content), result()]
    return [asks(), calls(), result(content)]
