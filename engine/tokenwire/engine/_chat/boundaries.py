"""Finds how a template's turns open and close under one call's options.

The profile has the answer for a call with no options. But `enable_thinking`, the tools or a switch
in the system message can change the generation prompt. For a call that has one of those, the answer
is learnt again and cached.
"""

from dataclasses import replace

from tokenwire.engine._chat.memo import Memo, digest
from tokenwire.engine._chat.profile import Profile
from tokenwire.engine._chat.rearranging import leading_system_count
from tokenwire.engine._conversation.values import Conversation, Message
from tokenwire.engine._forking import cached_property
from tokenwire.engine._pipeline.finder import StringSearcher
from tokenwire.engine._template import probes
from tokenwire.engine._template.dialect import Slot
from tokenwire.engine._template.probes import Prober
from tokenwire.engine._template.renderer import Renderer
from tokenwire.engine._template.transitions import Transition, learn_transition
from tokenwire.engine._template.turns import TurnFormat, learn_turn_format

# This is roughly the memory that one `ChatBoundaries` takes without its keywords.
_USUAL_BYTES = 8192


class ChatBoundaries:
    """The turn format and the transitions under one call's options.

    Each is learnt when it is first needed, since learning all at once would exceed a budget.
    """

    def __init__(self, profile: Profile, tokens: StringSearcher, prober: Prober | None) -> None:
        """Learn with `prober`, or use the profile's own answers if it is None."""
        self._profile, self._prober, self._tokens = profile, prober, tokens
        self._transitions: dict[Slot, Transition] = {}

    @cached_property
    def turns(self) -> TurnFormat:
        """The texts and tokens that open and close turns."""
        if self._prober is None:
            return self._profile.turns
        return learn_turn_format(self._prober, self._tokens, self._profile.turns.eos_tokens)

    def transition(self, slot: Slot) -> Transition:
        """Return how the template goes from a sampled turn to a message in this slot."""
        if self._prober is None:
            return self._profile.transitions[slot]
        if slot not in self._transitions:
            self._transitions[slot] = learn_transition(
                self._prober, self.turns, slot, self._profile.switches
            )
        return self._transitions[slot]


class BoundaryCache:
    """One template's boundaries, for each set of options that calls have used."""

    def __init__(self, profile: Profile) -> None:
        self._profile, self._tokens = profile, StringSearcher(profile.boundary_tokens)
        self._plain = ChatBoundaries(profile, self._tokens, None)
        self._others: Memo[ChatBoundaries] = Memo()

    def of(self, renderer: Renderer, conversation: Conversation) -> ChatBoundaries:
        """Return the boundaries for a call's keywords, tools and system message."""
        profile, messages = self._profile, conversation.messages
        if not (renderer.keywords or conversation.tools or profile.switches):
            return self._plain
        keywords = {k: v for k, v in renderer.keywords.items() if k in profile.syntax.names}
        leading = messages[: leading_system_count(messages)] if profile.switches else ()
        system = "".join([str(message.content) for message in leading])
        switches = " ".join(text for text in profile.switches if text in system)
        key = digest([keywords, switches, bool(conversation.tools)])
        if boundaries := self._others.get(key):
            return boundaries
        prober = Prober(
            replace(renderer, keywords=keywords),
            tools=(probes.tool(),) if conversation.tools else (),
            preamble=(Message("system", switches),) if switches else (),
        )
        # As objects, the keywords take many times the bytes of their text.
        size = _USUAL_BYTES + 16 * len(str(keywords))
        return self._others.put(key, ChatBoundaries(profile, self._tokens, prober), size)
