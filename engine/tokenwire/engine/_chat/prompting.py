"""One call: from its messages and options to its prompt."""

from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from tokenwire.engine._budget import spend
from tokenwire.engine._chat import fitting, next_turn, trials
from tokenwire.engine._chat.jinja.running import Rendering, literals
from tokenwire.engine._chat.messages import (
    Conversation,
    Message,
    find_surrogate,
    read_messages,
    read_variables,
)
from tokenwire.engine._chat.omissions import TOOLS, Omission
from tokenwire.engine._chat.renderer import Renderer
from tokenwire.engine._chat.spans import Places, Span
from tokenwire.engine._chat.templates import CHOICE, Template, Templates
from tokenwire.engine._chat.turns import Turns
from tokenwire.engine._chat.values import ChatPrompt
from tokenwire.engine._decoding.detokenizer import Detokenizer
from tokenwire.engine._errors import InputError
from tokenwire.engine._forking import cached_property
from tokenwire.engine._id_array import IdArray
from tokenwire.engine._options import integer
from tokenwire.engine._pipeline.finder import Texts
from tokenwire.engine._pipeline.general import Pipeline, Plain, Tokens
from tokenwire.engine._spec.spec import Spec

# Enough ids to hold the end of any turn.
_ENDING = 64
_MOST_NAMED = 10


class Prompter:
    """What all of a tokenizer's chats share."""

    def __init__(self, spec: Spec, pipeline: Pipeline, detokenizer: Detokenizer) -> None:
        self.spec, self.pipeline, self._detokenizer = spec, pipeline, detokenizer
        self.templates = Templates(spec)

    def prompt(
        self,
        messages: Any,
        *,
        tools: Any,
        template_kwargs: Any,
        add_generation_prompt: bool | None,
        continue_final_message: bool | str,
        sanitize_control_tokens: bool,
        split_special_tokens: bool | None,
        strict: bool,
        max_tokens: int | None,
        after_ids: Iterable[int] | None,
        return_spans: bool = False,
        return_text: bool = False,
        return_omitted: bool = False,
    ) -> ChatPrompt:
        variables = read_variables(tools, template_kwargs)
        template = self.templates.choose(variables.pop(CHOICE, None), has_tools=tools is not None)
        continued = _continued_key(continue_final_message)
        if add_generation_prompt and continued:
            raise InputError("add_generation_prompt and continue_final_message cannot both be true")
        generates = not continued if add_generation_prompt is None else add_generation_prompt
        most = None if max_tokens is None else integer("max_tokens", max_tokens, 0)
        config, dialect = self.spec.config, template.learner.dialect
        call = _Call(
            self,
            template,
            Renderer(
                template.source, dialect, config.named_tokens, variables, generates, continued
            ),
            read_messages(messages),
            sanitizes=bool(sanitize_control_tokens) or config.sanitize_control_tokens,
            splits=self.spec.defaults.splits(split_special_tokens),
        )
        if earlier := _id_array(after_ids):
            draft = call.following(earlier, most)
        else:
            draft = call.whole(most, traced=return_spans)

        omitted = call.omitted(draft) if return_omitted or strict or call.has_faults else []
        if strict and omitted:
            more = ", and more" if len(omitted) > _MOST_NAMED else ""
            raise InputError(
                f"the chat template leaves out {', '.join(omitted[:_MOST_NAMED])}{more}"
            )
        text = None
        if return_text:
            text = self.decode(earlier) + draft.text[draft.cut :] if earlier else draft.text
        spans = call.spans(draft) if return_spans else None
        return ChatPrompt(IdArray("i", draft.ids), text, omitted, draft.dropped, spans)

    def verbatim(
        self,
        messages: list[Message],
        variables: dict[str, Any],
        generates: bool,
        continued: str | None,
        split_special_tokens: bool | None,
    ) -> tuple[str, Plain]:
        """Render messages without adapting them. Also return the spans that must be plain text."""
        template = self.templates.choose(None, has_tools=variables["tools"] is not None)
        dialect, tokens = template.learner.dialect.joining_parts, self.spec.config.named_tokens
        if dialect.content and any(type(each["content"]) is list for each in messages):
            messages = dialect.adapt(messages)
        renderer = Renderer(template.source, dialect, tokens, variables, generates, continued)
        splits = self.spec.defaults.splits(split_special_tokens)
        text = renderer.render_verbatim(messages, traced=splits).text
        plain = template.sanitizer.plain_spans(text, only_special=True) if splits else ()
        return str.__str__(text), plain

    def decode(self, ids: Iterable[int]) -> str:
        return self._detokenizer.decode(ids, False)

    def turns(self, renderer: Renderer) -> Turns:
        ends = map(self.spec.vocabulary.token_of, self.spec.eos_ids)
        return Turns(renderer, self._special, [token for token in ends if token])

    @cached_property
    def _special(self) -> Texts:
        return Texts(token for token in self.spec.vocabulary.special if token.strip())


class _Draft(NamedTuple):
    """Some messages, rendered and encoded."""

    messages: list[Message]
    # For each of those, its index among the messages sent. A stand-in's is negative.
    origins: Sequence[int]
    rendering: Rendering
    text: str
    plain: Plain
    ids: "array[int]"
    dropped: int = 0
    # With `after_ids`, the characters that those stand in for.
    cut: int = 0


class _Call:
    def __init__(
        self,
        prompter: Prompter,
        template: Template,
        renderer: Renderer,
        conversation: Conversation,
        *,
        sanitizes: bool,
        splits: bool,
    ) -> None:
        self._prompter, self._template, self._renderer = prompter, template, renderer
        self._conversation = conversation
        # To split special tokens is to sanitize those alone. The template's own stay tokens.
        self._sanitizes, self._only_special = sanitizes or splits, not sanitizes
        self.has_faults = bool(conversation.faults)
        trials.try_unusual_values(renderer, conversation)

    def whole(self, max_tokens: int | None, *, traced: bool) -> _Draft:
        sent = self._conversation.messages
        if max_tokens is None:
            return self._draft(sent, range(len(sent)), traced)

        def without(dropped: range) -> _Draft:
            kept = [*range(dropped.start), *range(dropped.stop, len(sent))]
            return self._draft([sent[n] for n in kept], kept, traced)._replace(dropped=len(dropped))

        return fitting.fit(sent, max_tokens, without, lambda draft: len(draft.ids))

    def following(self, earlier: "array[int]", max_tokens: int | None) -> _Draft:
        prompter, sent = self._prompter, self._conversation.messages
        if self._renderer.continued:
            raise InputError("after_ids and continue_final_message cannot be used together")
        messages = next_turn.with_stand_ins(sent)
        draft = self._draft(messages, range(-next_turn.STAND_INS, len(sent)), True)
        ending, is_over = prompter.decode(earlier[-_ENDING:]), earlier[-1] in prompter.spec.eos_ids
        places = Places(draft.rendering.text, messages, self._turns)
        cut = next_turn.cut(places, self._turns, messages, ending, is_over)

        def is_first_turn() -> bool:
            return prompter.decode(earlier).count(self._turns.generation_prompt) == 1

        next_turn.check_history_is_no_matter(
            self._renderer, messages, draft.text[cut:], is_first_turn
        )
        ids = earlier + self._ids_from(draft, cut)
        if max_tokens is not None and len(ids) > max_tokens:
            raise fitting.too_long("after_ids and the new messages need", len(ids), max_tokens)
        return draft._replace(ids=ids, cut=cut)

    def omitted(self, draft: _Draft) -> list[str]:
        """Raises for a faulty message that is among them."""
        lost: set[Omission] = set()
        for index, key in self._template.omissions.of(self._renderer, draft.messages):
            if index == TOOLS and not draft.cut:  # with `after_ids`, the earlier prompt has them
                lost.add((TOOLS, ""))
            elif index != TOOLS and draft.origins[index] >= 0:
                lost.add((draft.origins[index], key))
        touched = {index for index, _ in lost}
        for fault in self._conversation.faults:
            if fault.message in touched:
                raise InputError(fault.text)
        if emptied := self._conversation.emptied:
            shown = (
                index for index in emptied.intersection(draft.origins) if (index, "") not in lost
            )
            lost.update([(index, "tool_calls") for index in shown])
        return [
            "tools" if index == TOOLS else f"messages[{index}].{key}".rstrip(".")
            for index, key in sorted(lost)
        ]

    def spans(self, draft: _Draft) -> list[Span]:
        tagged = literals(self._template.source).has_generation_tags
        places = Places(draft.rendering.text, draft.messages, self._turns)
        in_text = places.spans(draft.rendering.generated if tagged else None)
        by_origin = dict(zip(draft.origins, in_text, strict=True))
        tokens = self._tokens(draft)
        # The two differ only before the cut.
        shift = len(draft.ids) - len(tokens.ids)
        spans: list[Span] = []
        for index in range(len(self._conversation.messages)):
            start, end = by_origin.get(index, (0, 0))
            if start < end and end > draft.cut:
                first, last = bisect_right(tokens.ends, start), bisect_left(tokens.starts, end)
                spans.append((first + shift, last + shift))
            else:
                at = spans[-1][1] if spans else bisect_left(tokens.starts, draft.cut) + shift
                spans.append((at, at))
        return spans

    @cached_property
    def _turns(self) -> Turns:
        return self._prompter.turns(self._renderer)

    def _draft(self, messages: list[Message], origins: Sequence[int], traced: bool) -> _Draft:
        rendering = self._render(messages, traced or self._sanitizes)
        pipeline, text = self._prompter.pipeline, str.__str__(rendering.text)
        spend(len(text) * pipeline.character_cost)
        plain: Plain = ()
        if self._sanitizes:
            sanitizer = self._template.sanitizer
            plain = sanitizer.plain_spans(rendering.text, only_special=self._only_special)
        try:
            ids = pipeline.ids(text, plain)
        except InputError:
            find_surrogate(self._conversation.messages)
            raise
        if plain:
            self._template.sanitizer.check(pipeline, text, plain, ids)
        return _Draft(messages, origins, rendering, text, plain, ids)

    def _render(self, messages: list[Message], traced: bool) -> Rendering:
        try:
            return self._renderer.render(messages, traced=traced)
        except InputError as error:
            for fault in self._conversation.faults:
                raise InputError(f"{fault.text}, and so {error}") from None
            if not trials.try_all_arguments(self._renderer, self._conversation):
                raise
        return self._renderer.render(messages, traced=traced)

    def _tokens(self, draft: _Draft) -> Tokens:
        return self._prompter.pipeline.tokens(draft.text, draft.plain)

    def _ids_from(self, draft: _Draft, cut: int) -> "array[int]":
        """They are taken in their context: alone, a text may gain a leading space."""
        prompter, tokens = self._prompter, self._tokens(draft)
        first = bisect_left(tokens.starts, cut)
        # An added token may take in the space after it, and has then done so already.
        if not first or tokens.ids[first - 1] in prompter.spec.vocabulary.added:
            return tokens.ids[first:]
        parted = draft.text[cut : tokens.ends[first - 1]]
        bridge, context = prompter.pipeline.ids(parted), tokens.ids[first - 1 : first]
        if prompter.decode(context + bridge) != prompter.decode(context) + parted:
            raise next_turn.unsafe("ends a turn inside a token")
        return bridge + tokens.ids[first:]


def _continued_key(continue_final_message: bool | str) -> str | None:
    if isinstance(continue_final_message, str):
        return continue_final_message or None
    return "content" if continue_final_message else None


def _id_array(ids: Iterable[int] | None) -> "array[int]":
    try:
        if isinstance(ids, str | bytes):
            raise TypeError(f"it is {type(ids).__name__}")
        return array("i", () if ids is None else ids)
    except (TypeError, OverflowError) as error:
        raise InputError(f"after_ids must be a flat list of ids: {error}") from None
