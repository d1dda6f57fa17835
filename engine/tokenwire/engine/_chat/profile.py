"""Defines a *profile*, which is all that is known about one chat template, and learns one.

A profile depends only on the template's source and the model's tokens. It is plain data, so a
server can learn it in a process that can be killed, and hand it to its workers.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from jinja2 import Undefined

from tokenwire.engine._chat.values import ChatFeatures
from tokenwire.engine._pipeline.finder import StringSearcher
from tokenwire.engine._replies.format import ReplyFormat
from tokenwire.engine._replies.learning import can_open_reasoning, learn_format
from tokenwire.engine._template import probes
from tokenwire.engine._template.dialect import Dialect, Slot
from tokenwire.engine._template.learning import learn_dialect
from tokenwire.engine._template.probes import Prober, around, asks, calls, result, says
from tokenwire.engine._template.renderer import Renderer
from tokenwire.engine._template.syntax import Syntax, read_syntax
from tokenwire.engine._template.transitions import (
    NEXT_SLOTS,
    Transition,
    learn_switches,
    learn_transition,
)
from tokenwire.engine._template.turns import TurnFormat, gap_after, learn_turn_format, tokens_in

_NEEDED_TOKENS = "bos_token", "eos_token"


class ModelTokens(NamedTuple):
    """The facts about a model's tokens that are needed to learn a profile."""

    # The template's variables, such as `bos_token`.
    named: Mapping[str, str]
    added: frozenset[str]
    special: frozenset[str]
    eos: frozenset[str]
    # The config's `chat_control_tokens`.
    control: frozenset[str]


@dataclass(frozen=True)
class Profile:
    """All that has been learnt about one chat template."""

    syntax: Syntax
    dialect: Dialect
    features: ChatFeatures
    turns: TurnFormat
    # How the template goes from a sampled turn to a message in each slot, for `after_ids`.
    transitions: Mapping[Slot, Transition]
    # The texts by which an earlier message changes later turns, such as "/no_think".
    switches: tuple[str, ...]
    # The tokens that are plain text wherever a caller writes them.
    control_tokens: frozenset[str]
    # The tokens that stay tokens only in an assistant's message, such as `<think>`.
    assistant_tokens: frozenset[str]
    # The added tokens that may open or close a turn.
    boundary_tokens: frozenset[str]
    reply_format: ReplyFormat
    # Whether a prompt can end inside the reasoning, as it does after a final `<think>`.
    prompt_can_open_reasoning: bool
    # Which of `bos_token` and `eos_token` the template prints although no file names them.
    unnamed_tokens: tuple[str, ...]
    # Whether any probe rendered. If none did, the other fields say nothing about the template.
    renders_probes: bool

    @property
    def problems(self) -> list[str]:
        """What will go wrong with this template, as phrases that follow "the chat template"."""
        problems = [unnamed_token_problem(name) for name in self.unnamed_tokens]
        if not self.renders_probes:
            problems.append("raises on the simplest conversations, so nothing is adapted to it")
        elif self.reply_format.has_unreadable_calls:
            problems.append("has tool calls in a form that cannot be read")
        return problems


def unnamed_token_problem(name: str) -> str:
    """Return the phrase for a template that prints an unset token, such as `bos_token`."""
    return (
        f"prints {name}, which none of the model's files names; "
        f"set {name} in tokenizer_config.json, to null if there is none"
    )


def learn(source: str, tokens: ModelTokens) -> Profile:
    """Learn a template's profile. Raises UnsupportedError if it is not valid Jinja.

    This runs the template some hundreds of times, and puts no limit on how long that takes.
    """
    syntax, printed, prompts = read_syntax(source), set[str](), set[str]()
    unnamed = {name: _Unnamed(name, printed) for name in _NEEDED_TOKENS}
    renderer = Renderer(source, Dialect(), unnamed | dict(tokens.named))
    prober = learn_dialect(Prober(renderer, prompts=prompts))
    format = learn_format(prober, syntax, tokens.added, tokens.eos)
    switches = learn_switches(prober, syntax.tested)

    # Some vocabularies have runs of white space as added tokens. Those are ordinary text.
    added = frozenset(token for token in tokens.added if token.strip())
    boundary = frozenset(t for t in added if t in tokens.special or t not in format.tokens)
    turns = learn_turn_format(prober, finder := StringSearcher(boundary), tokens.eos)
    transitions = {slot: learn_transition(prober, turns, slot, switches) for slot in NEXT_SLOTS}
    of_turns = _turn_tokens(prober, turns, finder)
    control = frozenset(t for t in tokens.special if t.strip()) | of_turns | added & tokens.control
    features = _features(prober)
    # The probes show the tokens that the template builds from pieces. Its source shows the tokens
    # that no probe made it write.
    written = "\n".join([*prompts, syntax.literal_text])
    return Profile(
        syntax=syntax,
        dialect=prober.renderer.dialect,
        features=features,
        turns=turns,
        transitions=transitions,
        switches=switches,
        control_tokens=control,
        assistant_tokens=frozenset(token for token in added - control if token in written),
        boundary_tokens=boundary,
        reply_format=format,
        prompt_can_open_reasoning=can_open_reasoning(prober, format, syntax),
        unnamed_tokens=tuple(sorted(printed)),
        renders_probes=any(prompts),
    )


def _turn_tokens(prober: Prober, turns: TurnFormat, added: StringSearcher) -> frozenset[str]:
    """Return the added tokens that open or close a turn, in any role."""
    chat = [says("system", probes.MORE_TEXT), *around("assistant", probes.TEXT)]
    gaps = [gap_after(prober, chat, 0), *(gap_after(prober, chat[1:], n) for n in range(3))]
    found = {*tokens_in("\n".join(gaps), added), *turns.end_tokens}
    # The text before a system message may be long. Only its first token opens the turn.
    found.update([*tokens_in(prober.text(chat).partition(probes.MORE_TEXT)[0], added)][:1])
    # The first and the last token around a result open and close its turn. Any tokens between them
    # only wrap the result's text.
    tool_round = around("tool", probes.RESULT)
    before = gap_after(prober, tool_round, 1)
    closed = turns.closing(before, turns.final_tails["calling"]).end
    found.update([*tokens_in(before[closed:], added)][:1])
    found.update([*tokens_in(gap_after(prober, tool_round, 2, generates=False), added)][-1:])
    return frozenset(found)


def _features(prober: Prober) -> ChatFeatures:
    """Find which parts of a conversation the template has a place for."""
    prober = prober.with_tool()
    thinking = prober.with_keywords(**probes.THINKING)
    answer = says("assistant", probes.TEXT, reasoning=probes.REASONING)
    reasoned = thinking.text([asks(), answer], generates=False)
    reasoned += thinking.text([asks(), calls(content=None, reasoning=probes.REASONING), result()])
    return ChatFeatures(
        tools=prober.shows_tool(),
        tool_calls=probes.VALUE in prober.text(around("calling", None)).lower(),
        system=probes.TEXT in prober.text(around("system", probes.TEXT)).lower(),
        reasoning=probes.REASONING in reasoned.lower(),
    )


class _Unnamed(Undefined):
    """The value of a token that no file names. It prints as nothing, and records that it did.

    A template that first asks whether the token is defined never prints it, and has no problem.
    """

    __slots__ = ("_printed",)

    def __init__(self, name: str, printed: set[str]) -> None:
        super().__init__(name=name)
        self._printed = printed

    def __str__(self) -> str:
        self._printed.add(str(self._undefined_name))
        return ""

    def __add__(self, other: str) -> str:  # type: ignore[override]
        str(self)
        return other

    __radd__ = __add__  # type: ignore[assignment]
