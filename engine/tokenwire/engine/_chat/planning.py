"""Choosing how to rearrange a conversation, and finding what its prompt will still leave out.

The conversation's skeleton is rendered as it was sent. If that raises or loses something major, it
is rendered with every rearranging step that applies, and then with fewer and fewer of them. For
`[system, user, user]` on a template that has a system turn but wants the roles to alternate:

    as sent                                the template raises
    leading_system_as_user, join_users     whole
    leading_system_as_user                 the template raises, so join_users stays
    join_users                             whole, so the other step goes

Conversations of one shape have one skeleton, so its plan is remembered.
"""

from array import array
from math import inf
from typing import NamedTuple

from tokenwire.engine._budget import spend
from tokenwire.engine._chat.memo import Memo
from tokenwire.engine._chat.rearranging import STEPS, Step, rearranged
from tokenwire.engine._chat.sanitizing import Sanitizer
from tokenwire.engine._chat.skeletons import Omission, Severity, Skeleton, Words
from tokenwire.engine._conversation.values import Conversation, Tool
from tokenwire.engine._errors import InputError
from tokenwire.engine._pipeline.general import Pipeline
from tokenwire.engine._template.renderer import Renderer
from tokenwire.engine._template.seams import SAMPLED
from tokenwire.engine._template.syntax import Syntax

_OMISSION_BYTES = 128


class Plan(NamedTuple):
    steps: tuple[Step, ...] = ()
    omissions: tuple[Omission, ...] = ()
    # The indexes of the tools that the prompt lacks.
    lost_tools: tuple[int, ...] = ()
    # The control tokens that the template writes for this shape, in order. None if not known.
    control_ids: "array[int] | None" = None
    # With `after_ids`, what the template writes from SAMPLED to the first new text.
    lead: str | None = None

    def apply(self, conversation: Conversation) -> Conversation:
        if not self.steps:
            return conversation
        return Conversation(rearranged(conversation.messages, self.steps), conversation.tools)


class Planner:
    """Makes and remembers the plans for one template."""

    def __init__(self, syntax: Syntax, sanitizer: Sanitizer, pipeline: Pipeline) -> None:
        self._sanitizer, self._pipeline = sanitizer, pipeline
        self._words = Words(*sanitizer.words_to_keep(syntax.words))
        self._plans: Memo[Plan] = Memo()

    def plan(self, renderer: Renderer, conversation: Conversation, first: int = 0) -> Plan:
        """Return the plan for conversations of this one's shape.

        With `after_ids`, `first` is the position of the first new message, and the prompt starts at
        the word SAMPLED in the message before it.
        """
        try:
            skeleton = Skeleton(conversation, renderer.keywords, self._words, first)
            shape = skeleton.shape(renderer.add_generation_prompt, renderer.continued)
            if plan := self._plans.get(shape):
                return plan
            plan = self._make(_Search(renderer, skeleton, is_next_turn=bool(first)))
        except (RecursionError, ValueError):  # marshal raises the second for the same cause
            raise InputError("messages, tools or template_kwargs are nested too deeply") from None
        size = 4 * len(plan.control_ids or ()) + _OMISSION_BYTES * len(plan.omissions)
        return self._plans.put(shape, plan, size + 8 * len(plan.lost_tools) + len(plan.lead or ""))

    def _make(self, search: "_Search") -> Plan:
        best = search.best()
        if best.text is None:
            # The template goes by what the texts mean. Only the real prompt can show more.
            return Plan()
        plan = best.plan._replace(lost_tools=search.with_nameless_tools(best))
        if search.is_next_turn:
            plan = plan._replace(
                lead=best.text[len(SAMPLED) : search.skeleton.first_text(best.text)]
            )
        if search.skeleton.has_callers_text:
            traced = search.render(plan.steps, traced=True)
            if traced is None or self._sanitizer.forged_spans(traced):
                return plan
        spend(len(best.text) * self._pipeline.character_cost)
        try:
            return plan._replace(
                control_ids=self._sanitizer.controls(self._pipeline.ids(best.text))
            )
        except InputError:  # The real prompt will fail too, with a better message.
            return plan


class _Trial(NamedTuple):
    """The skeleton, rendered after some steps."""

    # How many major things are lost. It is infinite if the template raised.
    losses: float
    plan: Plan
    text: str | None


class _Search:
    def __init__(self, renderer: Renderer, skeleton: Skeleton, *, is_next_turn: bool) -> None:
        self._renderer, self.skeleton, self.is_next_turn = renderer, skeleton, is_next_turn
        self._trials: dict[tuple[Step, ...], _Trial] = {}

    def best(self) -> _Trial:
        as_sent = self._try(())
        if not as_sent.losses:
            return as_sent
        best = self._try(self._applicable_steps())
        # A step that was needed only because of a later one can go once that has gone.
        for step in 2 * best.plan.steps[::-1]:
            fewer = self._try(tuple(each for each in best.plan.steps if each is not step))
            if fewer.losses <= best.losses and fewer.text is not None:
                best = fewer
        return best if best.losses < as_sent.losses else as_sent

    def with_nameless_tools(self, trial: _Trial) -> tuple[int, ...]:
        """A tool with no name has no marker. It is lost if the prompt is the same without it."""
        tools = self.skeleton.conversation.tools
        nameless = [index for index, tool in enumerate(tools) if tool.name is None]
        named = tuple(tool for tool in tools if tool.name is not None)
        if self.is_next_turn or not nameless:
            return trial.plan.lost_tools
        others_lost = len(trial.plan.lost_tools) == len(named) > 0
        is_shown = not others_lost and self.render(trial.plan.steps, named) != trial.text
        return (
            trial.plan.lost_tools if is_shown else (*sorted([*trial.plan.lost_tools, *nameless]),)
        )

    def render(
        self,
        steps: tuple[Step, ...],
        tools: tuple[Tool, ...] | None = None,
        *,
        traced: bool = False,
    ) -> str | None:
        """Return the skeleton's prompt, or None if the template raises."""
        messages, all_tools = self.skeleton.conversation.messages, self.skeleton.conversation.tools
        conversation = Conversation(
            rearranged(messages, steps), all_tools if tools is None else tools
        )
        try:
            text = self._renderer.render(conversation, traced=traced).text
        except InputError:
            return None
        start = text.find(SAMPLED) if self.is_next_turn else 0
        return text[start:] if start >= 0 else None

    def _try(self, steps: tuple[Step, ...]) -> _Trial:
        if steps not in self._trials:
            self._trials[steps] = _Trial(inf, Plan(steps), None)
            if (text := self.render(steps)) is not None:
                omissions, tools = self.skeleton.omissions(text)
                tools = [] if self.is_next_turn else tools  # The earlier ids have them.
                losses = sum(each.severity == Severity.MAJOR for each in omissions) + bool(tools)
                self._trials[steps] = _Trial(losses, Plan(steps, (*omissions,), (*tools,)), text)
        return self._trials[steps]

    def _applicable_steps(self) -> tuple[Step, ...]:
        messages, steps = [*self.skeleton.conversation.messages], []
        for step in STEPS:
            if (changed := step(messages)) != messages:
                messages = changed
                steps.append(step)
        return tuple(steps)
