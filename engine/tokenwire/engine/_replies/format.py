"""How a model writes a reply, as a value.

A reply is sections of reasoning, content and calls. It is at a boundary when it starts, and again
whenever a section has ended. There, white space and fillers are skipped, and text that starts
nothing else is content.
"""

from collections.abc import Iterator
from dataclasses import astuple, dataclass
from typing import Any, NamedTuple

from tokenwire.engine._replies.phrases import Phrase, spell


class Quote(NamedTuple):
    mark: str
    has_escapes: bool = True


@dataclass(frozen=True)
class Object:
    """Arguments that are one object: JSON or, with a `quote`, a literal as Python prints it."""

    quote: Quote | None = None


@dataclass(frozen=True)
class Envelope:
    """A JSON object that holds the name too. These are its keys."""

    name: str
    arguments: str
    id: str | None = None


@dataclass(frozen=True)
class Pairs:
    """Arguments one by one: `key_start KEY assign VALUE value_end`, with `separator` between."""

    key_start: Phrase
    assign: Phrase
    value_end: Phrase
    separator: Phrase
    end: Phrase
    # With a quote, values are literals. Without, they are bare text and the schema types them,
    quote: Quote | None = None
    # unless `assign` has a word for the type. This is the one for strings.
    string_type: str | None = None
    # White space before and after a bare value that is not part of it.
    padding: tuple[str, str] = ("", "")
    # What may stand round a bare string that holds markup, as CDATA does.
    wrapper: tuple[str, str] | None = None


@dataclass(frozen=True)
class Calls:
    """`start NAME after_name ARGUMENTS end`, then `next` and another NAME, or `last`.

    An envelope stands for all from the name to the arguments.
    """

    starts: tuple[Phrase, ...]
    arguments: Object | Envelope | Pairs
    after_name: Phrase = ()
    end: Phrase = ()
    next: Phrase | None = None
    last: Phrase = ()
    # What starts a call even in the middle of content.
    interruptions: tuple[Phrase, ...] = ()
    # If not None, a name is written as its call's id: this, the name, a colon and a number.
    id_prefix: str | None = None


@dataclass(frozen=True)
class Reasoning:
    start: Phrase
    end: Phrase


@dataclass(frozen=True)
class Format:
    # What a prompt has just before a reply.
    cues: tuple[Phrase, ...] = ()
    reasoning: Reasoning | None = None
    content_starts: tuple[Phrase, ...] = ()
    content_ends: tuple[Phrase, ...] = ()
    fillers: tuple[Phrase, ...] = ()
    calls: Calls | None = None
    has_unreadable_calls: bool = False

    def reply_text(self) -> str:
        """Every marker that a reply can hold, to look for tokens in."""
        return "\n".join(_texts(astuple(self)[1:]))

    def describe(self) -> dict[str, str]:
        """For people to read."""
        rows = {}
        if reasoning := self.reasoning:
            rows["reasoning"] = f"{spell(reasoning.start)} ... {spell(reasoning.end)}"
        if calls := self.calls:
            rows["tool calls"] = spell(
                (*calls.starts[0], *_outline(calls), *calls.end, *calls.last)
            )
        elif self.has_unreadable_calls:
            rows["tool calls"] = "in a form that cannot be read"
        return rows


def _outline(calls: Calls) -> Phrase:
    match calls.arguments:
        case Envelope(name, arguments):
            return (f'{{"{name}": NAME, "{arguments}": JSON}}',)
        case Pairs() as pairs:
            pair = (*pairs.key_start, "KEY", *pairs.assign, "VALUE", *pairs.value_end)
            return ("NAME", *calls.after_name, *pair, *pairs.separator, "...", *pairs.end)
    return ("NAME", *calls.after_name, "JSON")


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, tuple):
        yield "".join(each for each in value if isinstance(each, str))
        for each in value:
            yield from _texts(each)
