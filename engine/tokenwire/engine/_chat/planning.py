"""Chooses how to rearrange a conversation, and finds what its prompt will still leave out.

The conversation's skeleton is first rendered as it was sent. If the template raises or loses
something major, the skeleton is rendered with every rearranging step that applies, and then with
fewer and fewer steps. Take `[system, user, user]` on a template that has a system turn but wants
the roles to alternate:

    as sent                                the template raises
    leading_system_as_user, join_users     nothing is lost
    leading_system_as_user                 the template raises, so join_users is needed
    join_users                             nothing is lost, so the other step is not needed

Conversations of one shape have the same skeleton, so the plan is cached by shape.
"""

from array import array
from collections.abc import Iterable
from math import inf
from typing import NamedTuple

from tokenwire.engine._budget import spend
from tokenwire.engine._chat.memo import Memo
from tokenwire.engine._chat.rearranging import (
    REARRANGEMENTS,
    Rearrangement,
    move_results_to_calls,
    rearranged,
)
from tokenwire.engine._chat.sanitizing import Sanitizer
from tokenwire.engine._chat.skeletons import KeptWords, Omission, Severity, Skeleton
from tokenwire.engine._conversation.values import Conversation, Tool
from tokenwire.engine._errors import InputError
from tokenwire.engine._pipeline.general import Pipeline
from tokenwire.engine._template.renderer import Renderer
from tokenwire.engine._template.syntax import Syntax
from tokenwire.engine._template.transitions import SAMPLED

_OMISSION_BYTES = 128


class ChatPlan(NamedTuple):
    """How to rearrange the conversations of one shape, and what their prompts will hold."""

    steps: tuple[Rearrangement, ...] = ()
    omissions: tuple[Omission, ...] = ()
    # The indexes of the tools that the prompt lacks.
    lost_tools: tuple[int, ...] = ()
    # The control tokens that the template writes for this shape, in order, or None if not known.
    control_ids: "array[int] | None" = None
    # With `after_ids`, the template's own text between SAMPLED and the first new text.
    lead: str | None = None
    # This is False if the template raises on the skeleton. Only `steps` is then meaningful.
    is_known: bool = True

    def apply(self, conversation: Conversation) -> Conversation:
        """Return the conversation as the plan's steps rearrange it."""
        if not self.steps:
            return conversation
        return Conversation(rearranged(conversation.messages, self.steps), conversation.tools)


class Planner:
    """Makes and caches the plans for one template."""

    def __init__(self, syntax: Syntax, sanitizer: Sanitizer, pipeline: Pipeline) -> None:
        self._sanitizer, self._pipeline = sanitizer, pipeline
        self._words = KeptWords(*sanitizer.words_to_keep(syntax.words))
        self._plans: Memo[ChatPlan] = Memo()

    def plan(self, renderer: Renderer, conversation: Conversation, first: int = 0) -> ChatPlan:
        """Return the plan for conversations of this one's shape.

        `first` is as for `Drafter.draft`.
        """
        try:
            skeleton = Skeleton(conversation, renderer.keywords, self._words, first)
            shape = skeleton.shape(renderer.add_generation_prompt, renderer.continued)
            if plan := self._plans.get(shape):
                return plan
            plan = self._make(_StepSearch(renderer, skeleton, first))
        except (RecursionError, ValueError):  # For deep nesting, marshal raises ValueError.
            raise InputError("messages, tools or template_kwargs are nested too deeply") from None
        size = 4 * len(plan.control_ids or ()) + _OMISSION_BYTES * len(plan.omissions)
        return self._plans.put(shape, plan, size + 8 * len(plan.lost_tools) + len(plan.lead or ""))

    def _make(self, search: "_StepSearch") -> ChatPlan:
        best = search.best()
        if best.text is None:
            return ChatPlan(best.plan.steps, is_known=False)
        plan, text = best.plan, best.text[search.start_of(best.text) :]
        if search.first:
            # The earlier ids already hold the tools and the messages before the new ones.
            new = tuple(each for each in plan.omissions if each.position >= search.first)
            lead = text[len(SAMPLED) : search.skeleton.first_text(text)]
            plan = ChatPlan(plan.steps, new, lead=lead)
        else:
            plan = plan._replace(lost_tools=search.lost_tools(best))
        if search.skeleton.has_callers_text:
            traced = search.render(plan.steps, traced=True)
            if traced is None or self._sanitizer.forged_spans(traced):
                return plan
        spend(len(text) * self._pipeline.character_cost)
        try:
            return plan._replace(control_ids=self._sanitizer.controls(self._pipeline.ids(text)))
        except InputError:  # The real prompt will fail too, with a better message.
            return plan


class _Trial(NamedTuple):
    """The result of rendering the skeleton after some steps."""

    # The number of major omissions. It is infinite if the template raised.
    losses: float
    plan: ChatPlan
    text: str | None


class _StepSearch:
    """Looks for the fewest rearranging steps with which one skeleton loses the least."""

    def __init__(self, renderer: Renderer, skeleton: Skeleton, first: int) -> None:
        self._renderer, self.skeleton, self.first = renderer, skeleton, first
        self._trials: dict[tuple[Rearrangement, ...], _Trial] = {}
        # A result under the wrong call's name loses no placeholder, so no trial would show the need
        # for this step. The dialect says whether it is needed.
        needed = [move_results_to_calls] if renderer.dialect.needs_adjacent_results else []
        self._needed = self._applicable(needed)

    def best(self) -> _Trial:
        """Return the trial that loses the least, without any step that it does not need."""
        as_sent = self._try(self._needed)
        if not as_sent.losses:
            return as_sent
        best = self._try(self._applicable([*self._needed, *REARRANGEMENTS]))
        # There are two passes, since removing one step can make another unnecessary.
        for step in 2 * best.plan.steps[len(self._needed) :][::-1]:
            fewer = self._try(tuple(each for each in best.plan.steps if each is not step))
            if fewer.losses <= best.losses and fewer.text is not None:
                best = fewer
        return best if best.losses < as_sent.losses else as_sent

    def lost_tools(self, trial: _Trial) -> tuple[int, ...]:
        """Return the indexes of the lost tools, including those that have no name.

        A tool with no name has no placeholder to look for. Such tools count as lost if all the
        named tools are lost, or if the prompt is the same without them.
        """
        tools, lost = self.skeleton.conversation.tools, trial.plan.lost_tools
        nameless = [index for index, tool in enumerate(tools) if tool.name is None]
        named = tuple(tool for tool in tools if tool.name is not None)
        if nameless and (
            len(lost) == len(named) > 0 or self.render(trial.plan.steps, named) == trial.text
        ):
            return tuple(sorted([*lost, *nameless]))
        return lost

    def render(
        self,
        steps: Iterable[Rearrangement],
        tools: tuple[Tool, ...] | None = None,
        *,
        traced: bool = False,
    ) -> str | None:
        """Return the skeleton's prompt after these steps, or None if the template raises."""
        skeleton = self.skeleton.conversation
        messages = rearranged(skeleton.messages, steps)
        conversation = Conversation(messages, skeleton.tools if tools is None else tools)
        try:
            return self._renderer.render(conversation, traced=traced).text
        except InputError:
            return None

    def start_of(self, text: str) -> int:
        """Return where the part of a prompt that gets encoded starts, or -1 if SAMPLED is lost."""
        return text.find(SAMPLED) if self.first else 0

    def _try(self, steps: tuple[Rearrangement, ...]) -> _Trial:
        if steps not in self._trials:
            self._trials[steps] = _Trial(inf, ChatPlan(steps), None)
            if (text := self.render(steps)) is not None and (start := self.start_of(text)) >= 0:
                omissions, tools = self.skeleton.omissions(text, start)
                losses = sum(each.severity == Severity.MAJOR for each in omissions) + bool(tools)
                self._trials[steps] = _Trial(
                    losses, ChatPlan(steps, (*omissions,), (*tools,)), text
                )
        return self._trials[steps]

    def _applicable(self, candidates: Iterable[Rearrangement]) -> tuple[Rearrangement, ...]:
        """Return the candidate steps that change the skeleton when they are applied in order."""
        messages, steps = [*self.skeleton.conversation.messages], []
        for step in candidates:
            if (changed := step(messages)) != messages:
                messages = changed
                steps.append(step)
        return tuple(steps)
