"""Builds a conversation's *skeleton*: the same conversation with a placeholder for each text.

    user: "ok"                         user: "qz3zq"
    assistant: calls f(city="Oslo")    assistant: calls qz0zq(qz1zq="qz2zq")

Searching the real prompt cannot tell what was left out, since "ok" may be in it anyway, and JSON
may be there but escaped. In the skeleton's prompt, each missing placeholder is exactly one lost
text. And since no caller wrote that prompt's texts, its control tokens are the template's own.
"""

from collections import defaultdict
from collections.abc import Iterator
from enum import IntEnum
from typing import Any, NamedTuple

from tokenwire.engine._chat.memo import digest
from tokenwire.engine._conversation.values import (
    NO_EXTRAS,
    Content,
    Conversation,
    Data,
    Extras,
    Json,
    Message,
    Part,
    Tool,
    ToolCall,
)
from tokenwire.engine._forking import cached_property
from tokenwire.engine._template import probes
from tokenwire.engine._template.marking import PART_KINDS, ROLES
from tokenwire.engine._template.transitions import SAMPLED

# Other APIs put a message's text under these keys.
_FOREIGN_TEXT_KEYS = ("text", "value", "output", "parts", "message")
# These keys only describe a message, so a prompt that lacks them loses nothing.
_DESCRIPTIVE_KEYS = ("id", "type", "status", "call_id", "name", "tool_call_id")


class Severity(IntEnum):
    """How serious an omission is, which decides whether `strict` makes it an error."""

    # This is an error only with `strict=True`.
    MINOR = 0
    # This is an error unless `strict=False`.
    MAJOR = 1
    # This is always an error. The message's only text is under a key that the template ignores.
    MISPLACED = 2


class Omission(NamedTuple):
    """A key of the message at `position` that a prompt lacks. An empty key means all of it."""

    position: int
    key: str
    severity: Severity = Severity.MINOR


# These are the fields of an Omission. A long chat has a thousand of them, and plain tuples are
# faster to make.
_Loss = tuple[int, str, Severity]
_MINOR, _MAJOR = Severity.MINOR, Severity.MAJOR


class KeptWords(NamedTuple):
    """The caller's keys and values that stay in a skeleton, because a template tests for them."""

    kept: frozenset[str]
    # The kept words from which the template could not build a control token.
    harmless: frozenset[str]


class Skeleton:
    """The skeleton of one conversation, and what each of its placeholders replaces."""

    def __init__(
        self, conversation: Conversation, keywords: Json, words: KeptWords, first: int
    ) -> None:
        """Start the skeleton. With `after_ids`, `first` is the first new message's position."""
        self._real, self._keywords, self._words, self._first = conversation, keywords, words, first
        self._placeholders = probes.Placeholders()
        # This maps the number of each text's placeholder to what is lost if the prompt lacks it.
        self._losses: dict[int, _Loss] = {}
        # Each call has what is lost without it, and the numbers of the placeholders for its name
        # and for its arguments.
        self._calls: list[tuple[_Loss, int, range]] = []
        # This maps each named tool's index to the number of the placeholder for its name.
        self._tool_placeholders: dict[int, int] = {}
        self._ids: dict[str, str] = {}
        # The caller's values that stay as they are.
        self._kept: list[Any] = [[*keywords.values()]]
        # Most messages are only a role and a text. Only their role is stored here, since a cached
        # plan makes it unnecessary to build the rest.
        self._messages: list[str | Message] = [
            message.role if _is_only_text(message) else self._message(message, position)
            for position, message in enumerate(conversation.messages)
        ]

    def shape(self, *options: Any) -> bytes:
        """Return a digest of all that the skeleton depends on, and of the options."""
        tools = [tool.definition for tool in self._real.tools]
        return digest([self._messages, tools, self._keywords, self._first, options])

    @cached_property
    def conversation(self) -> Conversation:
        """The skeleton as a conversation that can be rendered."""
        messages = [
            Message(each, self._placeholder(position, "content")) if type(each) is str else each
            for position, each in enumerate(self._messages)
        ]
        tools = [self._tool(tool, index) for index, tool in enumerate(self._real.tools)]
        return Conversation(tuple(messages), tuple(tools))  # type: ignore[arg-type]

    @property
    def has_callers_text(self) -> bool:
        """Whether the skeleton keeps a caller's text that could be part of a control token."""
        return not self._words.harmless.issuperset(_strings(self._kept))

    def omissions(self, prompt: str, start: int) -> tuple[list[Omission], list[int]]:
        """Return what the skeleton's prompt lacks of the messages, and the indexes of lost tools.

        Only tools with a name are looked for. A message from position `first` on counts as shown
        only if it comes after character `start`.
        """
        missing = self._placeholders.missing_from(prompt)
        if start:
            late = self._placeholders.missing_from(prompt[start:]) & self._losses.keys()
            missing |= {n for n in late if self._is_new(n)}
        if not missing:
            return [], []
        lost = {self._losses[n] for n in missing & self._losses.keys()}
        for omission, name, arguments in self._calls:
            if name in missing or (arguments and missing.issuperset(arguments)):
                lost.add(omission)
        shown = {position for n, (position, _, _) in self._losses.items() if n not in missing}
        # A whole message is lost if none of it is shown, and it had text under a key that we know.
        messages = self._real.messages
        whole = {n for n, key, _ in lost if key not in messages[n].extras.unknown} - shown
        worst = {(position, ""): Severity.MAJOR for position in whole}
        for position, key, severity in lost:
            if position not in whole:
                worst[position, key] = max(worst.get((position, key), severity), severity)
        tools = [index for index, n in self._tool_placeholders.items() if n in missing]
        return sorted(Omission(*place, severity) for place, severity in worst.items()), tools

    def first_text(self, prompt: str) -> int:
        """Return where the first text of a new message is in the prompt, or the prompt's length."""
        for number, start in probes.Placeholders.find_all(prompt):
            if number in self._losses and self._is_new(number):
                return start
        return len(prompt)

    def _is_new(self, number: int) -> bool:
        """Return whether a placeholder replaces a text of a message from position `first` on."""
        position, _, _ = self._losses[number]
        return position >= self._first

    def _message(self, message: Message, position: int) -> Message:
        if message.role not in ROLES:
            self._kept.append(message.role)
        reasoning, calls, invalid = message.reasoning, message.calls, message.invalid_calls
        if reasoning and _has_text(reasoning):
            # Templates drop the reasoning of earlier turns by design.
            is_old = position < self._last_user
            reasoning = (
                probes.REASONING if is_old else self._placeholder(position, "reasoning_content")
            )
        return Message(
            message.role,
            self._content(message.content, position),
            "",
            self._unknown_keys(message, position) if message.extras.unknown else message.extras,
            reasoning,
            calls and tuple([self._call(call, position) for call in calls]),
            invalid
            and tuple([self._text(each, position, "invalid_tool_calls") for each in invalid]),
            self._id(message.call_id),
            message.name and probes.MORE_TEXT,
        )

    @cached_property
    def _last_user(self) -> int:
        return max((n for n, m in enumerate(self._real.messages) if m.role == "user"), default=-1)

    def _content(self, content: Content, position: int) -> Content:
        if isinstance(content, str):
            return self._text(content, position, "content")
        match content:
            case Data(value):
                return Data(self._masked(value, (position, "content", _MINOR)))
            case tuple():
                return tuple([self._part(part, position) for part in content])
        return None

    def _part(self, part: Part, position: int) -> Part:
        if part.kind not in PART_KINDS:
            self._kept.append(part.kind)
        text = part.text and self._text(part.text, position, "content")
        return Part(part.kind, text, "", self._extras(part.extras))

    def _call(self, call: ToolCall, position: int) -> ToolCall:
        key = call.key
        name, first = self._placeholder(position, key), self._placeholders.count
        arguments = self._masked(call.arguments, (position, key, _MINOR))
        lost = position, key, _MAJOR
        self._calls.append((lost, first - 1, range(first, self._placeholders.count)))
        return ToolCall(
            name,
            arguments,
            self._id(call.id),
            call.arguments_text and "",
            form=call.form,
            extras=self._extras(call.extras),
            function_extras=self._extras(call.function_extras),
        )

    def _unknown_keys(self, message: Message, position: int) -> Extras:
        unknown = {}
        for key, value in message.extras.unknown.items():
            severity = _severity(message, key)
            loss = None if key in _DESCRIPTIVE_KEYS else (position, key, severity)
            keeps = severity == Severity.MINOR and key not in _FOREIGN_TEXT_KEYS
            unknown[key] = self._masked(value, loss, keeps=keeps)
        self._kept += unknown
        return Extras(message.extras.keys, unknown)

    def _extras(self, extras: Extras) -> Extras:
        if not extras.unknown:
            return extras
        self._kept += extras.unknown
        return Extras(extras.keys, {k: self._masked(v, None) for k, v in extras.unknown.items()})

    def _tool(self, tool: Tool, index: int) -> Tool:
        # Equal strings get equal placeholders, so that `required` still names the properties.
        placeholders: dict[str, str] = defaultdict(self._placeholders.new)

        def masked(value: Any) -> Any:
            if type(value) is str:
                return value if self._keeps(value) else placeholders[value]
            if type(value) is dict:
                return {masked(str(key)): masked(item) for key, item in value.items()}
            return [*map(masked, value)] if isinstance(value, list | tuple) else value

        definition = masked(tool.definition)
        if tool.name is not None:
            function = definition.get("function")
            self._tool_placeholders[index] = self._placeholders.count
            (function if type(function) is dict else definition)["name"] = self._placeholders.new()
        return Tool(tool.name, None, definition)

    def _masked(self, value: Any, loss: _Loss | None, *, keeps: bool = True) -> Any:
        """Return a JSON value of the same structure, with placeholders for its keys and strings.

        `loss` is the omission to report if one of the strings is missing from the prompt.
        """
        if type(value) is str:
            if not _has_text(value) or (keeps and self._keeps(value)):
                return value
            if loss:
                self._losses[self._placeholders.count] = loss
            return self._placeholders.new()
        if type(value) is dict:
            return {
                self._masked(str(key), None): self._masked(item, loss, keeps=keeps)
                for key, item in value.items()
            }
        if isinstance(value, list | tuple):
            return [self._masked(item, loss, keeps=keeps) for item in value]
        return value and type(value)(1)

    def _keeps(self, word: str) -> bool:
        """Return whether a word stays in the skeleton, and record it if it is a caller's."""
        if word in self._words.kept:
            self._kept.append(word)
            return True
        return word in ("", SAMPLED, probes.KEY)  # A stand-in for a sampled turn has the last two.

    def _text(self, text: str, position: int, key: str) -> str:
        return self._placeholder(position, key) if _has_text(text) and text != SAMPLED else text

    def _placeholder(self, position: int, key: str) -> str:
        """Return a new placeholder for the text under `key` in the message at `position`."""
        self._losses[self._placeholders.count] = position, key, _MINOR
        return self._placeholders.new()

    def _id(self, id: str | None) -> str | None:
        """Return a placeholder for a call's id. Equal ids get equal placeholders."""
        if id and id not in self._ids:
            self._ids[id] = f"qz{len(self._ids):07}"
        return id and self._ids[id]


def _severity(message: Message, key: str) -> Severity:
    """Return how bad it is to lose the text under one of a message's unknown keys."""
    if not message.is_blank:
        return Severity.MINOR
    if key in _FOREIGN_TEXT_KEYS or "content" not in message.extras.keys:
        return Severity.MISPLACED
    # An empty reply or result is usual, and so are keys such as `finish_reason` beside one.
    return Severity.MINOR if message.role in ("assistant", "tool") else Severity.MAJOR


def _is_only_text(message: Message) -> bool:
    return (
        message.extras is NO_EXTRAS
        and message.role in ROLES
        and message.reasoning is message.call_id is message.name is None
        and not (message.calls or message.invalid_calls)
        and type(text := message.content) is str
        and not (text in ("", SAMPLED) or text.isspace())
    )


def _has_text(value: object) -> bool:
    return type(value) is str and bool(value) and not value.isspace()


def _strings(value: Any) -> Iterator[str]:
    """Yield every string in a JSON value, including the keys."""
    waiting = [value]
    for each in waiting:
        if type(each) is str:
            yield each
        elif isinstance(each, dict):
            waiting += [*each, *each.values()]
        elif isinstance(each, list | tuple):
            waiting += each
