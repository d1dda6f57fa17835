r"""Describes how a model writes a reply.

Each string is a marker, exactly as the template writes it.

A reply is made of sections: reasoning, content and calls. The examples beside the fields in this
file come from this reply:

    <think>\nHm\n</think>\n\nOne moment.\n
    <tool_call>\n<function=brew>\n<parameter=cups>\n2\n</parameter>\n</function>\n</tool_call>
"""

from collections.abc import Iterator
from dataclasses import astuple, dataclass, replace
from typing import Any, NamedTuple

from tokenwire.engine._replies.markers import HOLE, TOOL_NAME, has_text, joined, shown


class Quote(NamedTuple):
    """The mark that a template writes around a string argument."""

    mark: str
    # Whether the template escapes a string's own quotes and backslashes.
    is_escaped: bool = True
    # Whether the template also writes the mark around values that are not strings.
    is_on_all: bool = False

    @property
    def is_python_quote(self) -> bool:
        """Whether the mark is an ordinary single or double quote, and not a tag."""
        return self.mark in ('"', "'")


@dataclass(frozen=True)
class JsonArguments:
    """Arguments that are one JSON object after the tool's name: `brew[ARGS]{"cups": 2}`."""


@dataclass(frozen=True)
class Envelope:
    """A JSON object that holds a whole call: `{"name": "brew", "arguments": {"cups": 2}}`.

    `name`, `arguments` and `id` are the keys of that object. `before_name` and `after_name` are the
    text around the tool's name, which is needed to force a call.
    """

    name: str = "name"
    arguments: str = "arguments"
    id: str | None = None
    before_name: str = '{"name": "'
    after_name: str = '", "arguments": '


@dataclass(frozen=True)
class ArgumentPairs:
    """Arguments that are written one by one, each as `key_start KEY assign VALUE value_end`.

    `separator` comes between two arguments, and `end` after the last. The defaults describe
    Python's `leaf="oolong", cups=2)`.
    """

    key_start: str = ""  # <parameter=
    assign: str = "="  # >\n
    value_end: str = ""  # \n</parameter>
    separator: str = ", "  # \n
    end: str = ")"  # \n</function>
    # With a quote, values are literals. Without one they are bare text, typed by the schema.
    quote: Quote | None = None
    # If `assign` has a word for the value's type, this is the word for strings.
    string_type: str | None = None
    # The markers around a bare string that contains markup, such as `<![CDATA[` and `]]>`.
    wrapper: tuple[str, str] | None = None
    # If arrays and objects are written as nested pairs, this is the key of an array's items.
    item_key: str | None = None

    @property
    def is_tagged(self) -> bool:
        """Whether values are bare text between tags."""
        return not self.quote and has_text(self.key_start) and has_text(self.value_end)


@dataclass(frozen=True)
class CallFormat:
    """One way to write tool calls: `start head NAME after_name ARGUMENTS end`.

    After that comes either `next` and another NAME, or `last`. If `arguments` is an `Envelope`, the
    envelope takes the place of `NAME after_name ARGUMENTS`.
    """

    start: str  # <tool_call>
    head: str  # \n<function=
    arguments: JsonArguments | Envelope | ArgumentPairs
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
        """The marker that opens a further call, without the comma or semicolon before it."""
        return self.next.lstrip(" ,;")

    @property
    def closing(self) -> str:
        r"""The marker that closes each call, such as `\n</function>\n</tool_call>`, if any."""
        pairs = self.arguments
        return (
            pairs.end if isinstance(pairs, ArgumentPairs) and pairs.is_tagged else ""
        ) + self.end

    def opening(self, name: str | None = None) -> str:
        r"""Return the text with which a model starts a call, to any tool or to the named one.

        The text ends where the model must next choose something. It is `<tool_call>\n<function=`
        without a name, and `<tool_call>\n<function=brew>\n` with one.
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
        """Return the text that ends a name in a format that has no `after_name`.

        In `<call>brew<key>cups</key>`, the name is `brew` and the result is `<key>`.
        """
        if not isinstance(self.arguments, ArgumentPairs):
            return "{"
        text = self.arguments.key_start if has_arguments else self.arguments.end + self.end
        return HOLE.split(text)[0]


class ReasoningMarkers(NamedTuple):
    """The markers around reasoning, with the template's usual pair first.

    Any of `ends` closes any of `starts`.
    """

    starts: tuple[str, ...] = ()  # <think>\n
    ends: tuple[str, ...] = ()  # \n</think>


@dataclass(frozen=True)
class ReplyFormat:
    """All the markers of one model's replies."""

    # The markers that come just before a reply in a prompt, such as `<|im_start|>assistant`.
    cues: tuple[str, ...] = ()
    reasoning: ReasoningMarkers = ReasoningMarkers()  # noqa: RUF009, since it is immutable
    # What the template writes between the end of the reasoning and the next section.
    after_reasoning: str = ""  # \n\n
    # The markers around content. Most formats have none.
    content_starts: tuple[str, ...] = ()
    content_ends: tuple[str, ...] = ()
    # Markers that are ignored between two sections, such as a repeated turn header.
    fillers: tuple[str, ...] = ()
    # The first is how the template writes calls. The others are further ways in which the model
    # may.
    calls: tuple[CallFormat, ...] = ()
    # Whether the template shows tools or calls, but no way to read its calls was found.
    has_unreadable_calls: bool = False
    # The added tokens that appear in the markers, other than in the cues.
    tokens: frozenset[str] = frozenset()

    @property
    def content_opening(self) -> str:
        """The text with which a model starts its content. In most formats there is none."""
        return HOLE.split(self.content_starts[0])[0] if self.content_starts else ""

    def with_tokens(self, added: frozenset[str]) -> "ReplyFormat":
        """Return a copy whose `tokens` are those of `added` that appear in its markers."""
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


def _outline(calls: CallFormat) -> str:
    match calls.arguments:
        case Envelope() as envelope:
            return f'{{"{envelope.name}": NAME, "{envelope.arguments}": JSON}}'
        case ArgumentPairs() as pairs:
            pair = f"{pairs.key_start} KEY {pairs.assign} VALUE {pairs.value_end}"
            return f"NAME {calls.after_name} {pair} {pairs.separator} ... {pairs.end}"
    return f"NAME {calls.after_name} JSON"


def _texts(value: Any) -> Iterator[str]:
    """Yield every string in some nested tuples."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, tuple):
        for each in value:
            yield from _texts(each)
