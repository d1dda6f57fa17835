"""Renders messages without adapting them, for a caller who must match another renderer's ids."""

from array import array
from functools import cache, partial

from tokenwire.engine._budget import spend
from tokenwire.engine._chat.sanitizing import Sanitizer
from tokenwire.engine._chat.templates import Templates
from tokenwire.engine._conversation.values import Json
from tokenwire.engine._formats.own_templates import own_template
from tokenwire.engine._pipeline.general import Pipeline, PlainSpans
from tokenwire.engine._spec.spec import Spec
from tokenwire.engine._template.dialect import SLOTS, Dialect
from tokenwire.engine._template.jinja.running import compile_all, run
from tokenwire.engine._template.jinja.shadows import OTHER, StringKind, mark_of, marked
from tokenwire.engine._template.renderer import Renderer

# Our own templates write this where the text on its two sides must be encoded separately. It is a
# lone surrogate, so no valid text contains it.
_BOUNDARY = "\ud800"
_ASSISTANTS = mark_of(0, StringKind.TEXT, is_assistants=True)


class Verbatim:
    """Renders JSON messages as they are. The ids lack the post-processor's special tokens."""

    def __init__(self, spec: Spec, pipeline: Pipeline, templates: Templates) -> None:
        self._spec, self._pipeline, self._templates = spec, pipeline, templates
        self._own_source = own_template(spec.notes.model_type) or ""
        self._sanitizer = cache(partial(_sanitizer_of_added_tokens, spec, pipeline))

    def warm(self) -> None:
        """Compile our own template for the model's type, if there is one."""
        if self._own_source:
            compile_all(self._own_source)

    def source(self, *, has_tools: bool) -> str:
        """Return the source of the template that `ids` runs."""
        return self._templates.choose(None, has_tools=has_tools).source

    def ids(
        self,
        messages: list[Json],
        variables: Json,
        *,
        has_parts: bool,
        generates: bool,
        continues: bool,
        split_special_tokens: bool | None,
    ) -> "array[int]":
        """Return the ids of the prompt that the tokenizer's template writes for the messages.

        `has_parts` says that contents are lists of text parts. They are joined into a string only
        where the template cannot write a part. `generates` is `add_generation_prompt`, and
        `continues` is `continue_final_message`.
        """
        template = self._templates.choose(None, has_tools=variables.get("tools") is not None)
        dialect, tokens = template.profile.dialect, self._spec.config.named_tokens
        if has_parts and dialect.content:
            messages = [_with_usable_content(message, dialect) for message in messages]
        continued = "content" if continues else None
        renderer = Renderer(template.source, dialect, tokens, variables, generates, continued)
        if not self._spec.defaults.splits(split_special_tokens):
            return self._encoded(renderer.render_json(messages).text, ())
        text = renderer.render_json(messages, traced=True).text
        return self._encoded(text, template.sanitizer.forged_spans(text, only_special=True))

    def own_template_ids(
        self,
        messages: list[Json],
        variables: Json,
        *,
        sanitizes: bool,
        assistant_tokens: frozenset[str] = frozenset(),
        split_special_tokens: bool | None,
    ) -> "array[int]":
        """Return the ids from our own template for the model's type, ignoring the tokenizer's.

        With `sanitizes`, every added token that the caller wrote is encoded as plain text. The
        exception is `assistant_tokens`, which stay tokens in an assistant's content or reasoning.
        """
        sanitizer = self._sanitizer(assistant_tokens)
        has_plain_tokens = sanitizes or self._spec.defaults.splits(split_special_tokens)
        traced = has_plain_tokens and sanitizer.search.may_be_in(messages, variables)
        if traced:
            messages, variables = [*map(_marked, messages)], marked(variables, OTHER)
        variables = variables | {"messages": messages, "part_separator": _BOUNDARY}
        text = run(self._own_source, variables, traced=traced).text
        ids = array("i")
        for start, end in _between_boundaries(text):
            piece = text[start:end]
            plain = sanitizer.forged_spans(piece, only_special=not sanitizes) if traced else ()
            ids += self._encoded(piece, plain)
        return ids

    def _encoded(self, text: str, plain: PlainSpans) -> "array[int]":
        spend(len(text) * self._pipeline.character_cost)
        return self._pipeline.prompt_ids(str.__str__(text), plain)


def _with_usable_content(message: Json, dialect: Dialect) -> Json:
    if type(parts := message["content"]) is not list:
        return message
    slot = "calling" if "tool_calls" in message else SLOTS.get(message["role"], "user")
    if dialect.content.get((slot, "part")) != "string":
        return message
    return message | {"content": "\n".join(part["text"] for part in parts)}


def _sanitizer_of_added_tokens(
    spec: Spec, pipeline: Pipeline, assistant_tokens: frozenset[str]
) -> Sanitizer:
    added = frozenset(token.content for token in spec.vocabulary.added.values())
    return Sanitizer(spec, pipeline, added - assistant_tokens, added & assistant_tokens)


def _marked(message: Json) -> Json:
    """Mark a message's strings, so that an assistant's own text can be told from all the rest."""
    own = ("content", "reasoning_content") if message["role"] == "assistant" else ()
    return {
        key: marked(each, _ASSISTANTS if key in own else OTHER) for key, each in message.items()
    }


def _between_boundaries(text: str) -> list[tuple[int, int]]:
    """Return the ranges of the text that `_BOUNDARY` separates."""
    spans, start = [], 0
    while (end := text.find(_BOUNDARY, start)) >= 0:
        spans.append((start, end))
        start = end + 1
    return [*spans, (start, len(text))]
