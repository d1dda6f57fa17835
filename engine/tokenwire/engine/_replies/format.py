"""How a model writes a reply, as a value. Each text in it is a marker, spelt as the template does.

A reply is made of sections: reasoning, content and calls. The examples in this file are from

    <think>\\nHm\\n</think>\\n\\nOne moment.\\n
    <tool_call>\\n<function=brew>\\n<parameter=cups>\\n2\\n</parameter>\\n</function>\\n</tool_call>
"""

from collections.abc import Iterator
from dataclasses import astuple, dataclass, replace
from typing import Any, NamedTuple

from tokenwire.engine._replies.markers import HOLE, TOOL_NAME, has_text, joined, shown


class Quote(NamedTuple):
    """What a template writes around a string."""

    mark: str
    # Whether the template escapes a string's own quotes and backslashes.
    is_escaped: bool = True
    # Whether it also writes the mark around values that are not strings.
    is_on_all: bool = False

    @property
    def is_pythons(self) -> bool:
        return self.mark in ('"', "'")


@dataclass(frozen=True)
class Object:
    """Arguments that are one JSON object."""


@dataclass(frozen=True)
class Envelope:
    """A JSON object that holds both the name and the arguments. The first three are its keys."""

    name: str = "name"
    arguments: str = "arguments"
    id: str | None = None
    before_name: str = '{"name": "'
    after_name: str = '", "arguments": '


@dataclass(frozen=True)
class Pairs:
    """Arguments one by one: `key_start KEY assign VALUE value_end`, with `separator` between."""

    key_start: str = ""  # <parameter=
    assign: str = "="  # >\n
    value_end: str = ""  # \n</parameter>
    separator: str = ", "  # \n
    end: str = ")"  # \n</function>
    # With a quote, values are literals. Without one they are bare text, typed by the schema.
    quote: Quote | None = None
    # If `assign` has a word for the value's type, this is the word for strings.
    string_type: str | None = None
    # What may stand around a bare string that holds markup, as CDATA does.
    wrapper: tuple[str, str] | None = None
    # If arrays and objects are written as nested pairs, this is the key of an array's items.
    item_key: str | None = None

    @property
    def is_tagged(self) -> bool:
        """Whether values are bare text between tags."""
        return not self.quote and has_text(self.key_start) and has_text(self.value_end)


@dataclass(frozen=True)
class Calls:
    """`start head NAME after_name ARGUMENTS end`, and then `next` and another NAME, or `last`.

    An envelope stands for everything from the name to the arguments.
    """

    start: str  # <tool_call>
    head: str  # \n<function=
    arguments: Object | Envelope | Pairs
    after_name: str = ""  # >\n
    end: str = ""  # \n</tool_call>
    next: str = ""  # \n<tool_call>\n<function=
    last: str = ""
    # If not None, the name is written as the call's id: this prefix, the name, ":" and a number.
    id_prefix: str | None = None
    # The white space that the template writes before the first call.
    space: str = ""

    @property
    def next_head(self) -> str:
        """What opens a further call, without the comma or semicolon before it."""
        return self.next.lstrip(" ,;")

    @property
    def closing(self) -> str:
        """What closes each call, such as `\\n</function>\\n</tool_call>`. It may be empty."""
        pairs = self.arguments
        return (pairs.end if isinstance(pairs, Pairs) and pairs.is_tagged else "") + self.end

    def opening(self, name: str | None = None) -> str:
        """Return the text with which a model starts a call, to any tool or to the named one.

        It ends where the model must next choose, as in `<tool_call>\\n<function=brew>\\n`.
        """
        before, after = self.space + self.start + self.head, self.after_name
        if isinstance(self.arguments, Envelope):
            before, after = before + self.arguments.before_name, self.arguments.after_name
        elif self.id_prefix is not None:
            after = ":"
        if name is None:
            return HOLE.split(before)[0]
        # An id or a number that comes before the name cannot be left to the model.
        parts = (HOLE.sub("0", part) for part in before.split(TOOL_NAME))
        return name.join(parts) + name + HOLE.split(after)[0]

    def past_name(self, *, has_arguments: bool) -> str:
        """Return what ends a name if `after_name` is empty, as `<key>` does in `<call>f<key>`."""
        if not isinstance(self.arguments, Pairs):
            return "{"
        text = self.arguments.key_start if has_arguments else self.arguments.end + self.end
        return HOLE.split(text)[0]


class Reasoning(NamedTuple):
    """Any of `ends` closes any of `starts`. The first of each is the template's usual one."""

    starts: tuple[str, ...] = ()  # <think>\n
    ends: tuple[str, ...] = ()  # \n</think>


@dataclass(frozen=True)
class Format:
    # What a prompt has just before a reply, such as `<|im_start|>assistant`.
    cues: tuple[str, ...] = ()
    reasoning: Reasoning = Reasoning()  # noqa: RUF009, since it is immutable
    # What the template writes between the end of the reasoning and the next section.
    after_reasoning: str = ""  # \n\n
    content_starts: tuple[str, ...] = ()
    content_ends: tuple[str, ...] = ()
    # What means nothing between two sections.
    fillers: tuple[str, ...] = ()
    # The first is how the template writes calls. The others are ways that its model also has.
    calls: tuple[Calls, ...] = ()
    # Whether the template shows tools or calls, and no way to read calls was found.
    has_unreadable_calls: bool = False
    # The added tokens that a reply's markers hold.
    tokens: frozenset[str] = frozenset()

    @property
    def content_opening(self) -> str:
        """The text with which a model starts its content. In most formats there is none."""
        return HOLE.split(self.content_starts[0])[0] if self.content_starts else ""

    def with_tokens(self, added: frozenset[str]) -> "Format":
        """Return this format, with those of the model's added tokens that its markers hold."""
        text = "\n".join(_texts(astuple(replace(self, cues=()))))
        return replace(self, tokens=frozenset(t for t in added if t.strip() and t in text))

    def describe(self) -> dict[str, str]:
        """Return an outline of reasoning and of a call, for people to read."""
        rows = {}
        if self.reasoning.starts:
            rows["reasoning"] = shown(f"{self.reasoning.starts[0]} ... {self.reasoning.ends[0]}")
        if self.calls:
            calls = self.calls[0]
            outline = calls.start, calls.head, _outline(calls), calls.end, calls.last
            rows["tool calls"] = shown(joined(*outline))
        elif self.has_unreadable_calls:
            rows["tool calls"] = "in a form that cannot be read"
        return rows


def _outline(calls: Calls) -> str:
    match calls.arguments:
        case Envelope() as envelope:
            return f'{{"{envelope.name}": NAME, "{envelope.arguments}": JSON}}'
        case Pairs() as pairs:
            pair = f"{pairs.key_start} KEY {pairs.assign} VALUE {pairs.value_end}"
            return f"NAME {calls.after_name} {pair} {pairs.separator} ... {pairs.end}"
    return f"NAME {calls.after_name} JSON"


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, tuple):
        for each in value:
            yield from _texts(each)
