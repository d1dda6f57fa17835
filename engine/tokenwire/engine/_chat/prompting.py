"""Takes one call from a caller's messages and options to a prompt."""

import json
from array import array
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from tokenwire.engine._chat import fitting
from tokenwire.engine._chat.drafting import Draft, Drafter
from tokenwire.engine._chat.next_turn import NextTurn, PromptPiece, check_after_ids
from tokenwire.engine._chat.omissions import omitted, tools_lost_from
from tokenwire.engine._chat.profile import unnamed_token_problem
from tokenwire.engine._chat.spans import Span
from tokenwire.engine._chat.tails import TailEncoder
from tokenwire.engine._chat.templates import TEMPLATE_NAME_KEY, Profiles, Templates
from tokenwire.engine._chat.values import ChatOptions, ChatPrompt
from tokenwire.engine._chat.verbatim import Verbatim
from tokenwire.engine._conversation.copying import json_copy
from tokenwire.engine._conversation.openai import read_messages, read_tools
from tokenwire.engine._conversation.values import Conversation, Json, Message
from tokenwire.engine._decoding.detokenizer import Detokenizer
from tokenwire.engine._errors import InputError, LoadError, UnsupportedError
from tokenwire.engine._formats.files import digest
from tokenwire.engine._id_array import IdArray
from tokenwire.engine._keywords import refuse_keywords
from tokenwire.engine._options import integer
from tokenwire.engine._pipeline.general import Pipeline
from tokenwire.engine._spec.spec import Spec
from tokenwire.engine._template.renderer import Renderer

_OPTIONS = frozenset(ChatOptions.__annotations__)
# These are arguments of the call itself, so `template_kwargs` must not set them.
_OWN_VARIABLES = ("messages", "add_generation_prompt", "continue_final_message", "tools")


class Prompter:
    """Makes all of one tokenizer's prompts."""

    def __init__(
        self, spec: Spec, pipeline: Pipeline, detokenizer: Detokenizer, profiles: Profiles
    ) -> None:
        self._spec, self._pipeline, self.detokenizer = spec, pipeline, detokenizer
        self.templates = Templates(spec, pipeline, profiles)
        self.tails = TailEncoder(pipeline, spec.vocabulary, detokenizer)
        self.verbatim = Verbatim(spec, pipeline, self.templates)

    def prompt(self, messages: Any, options: ChatOptions, *, return_text: bool) -> ChatPrompt:
        """Parse a caller's messages and make their prompt. This implements `render_chat`."""
        if not _OPTIONS.issuperset(options):
            refuse_keywords({name: None for name in options if name not in _OPTIONS})
        tools = read_tools(options.get("tools"))
        drafter = self.drafter(options, has_tools=bool(tools))
        sent = Conversation(read_messages(messages), tools)
        if (max_tokens := options.get("max_tokens")) is not None:
            max_tokens = integer("max_tokens", max_tokens, 0)
        after_ids, history = options.get("after_ids"), options.get("history")

        lost_tools: Sequence[int]
        if earlier := after_ids is not None and _id_array(after_ids):
            if drafter.renderer.continued:
                raise InputError("after_ids and continue_final_message cannot be used together")
            past = read_messages(history, "history") if history else ()
            check_after_ids(sent.messages, past)
            next_turn = NextTurn(drafter, self._spec, self.detokenizer, self.tails, earlier)
            pieces = next_turn.pieces(sent, past)
            ids, lost_tools = IdArray("i", earlier), next_turn.lost_tools(tools, pieces)
            for piece in pieces:
                ids += piece.ids
            if max_tokens is not None and len(ids) > max_tokens:
                raise fitting.too_long("after_ids and the new messages need", len(ids), max_tokens)
            dropped = 0
        elif history:
            raise InputError("history needs after_ids; without those, send it among the messages")
        else:
            draft = _fitted(drafter, sent, max_tokens)
            pieces, ids = [PromptPiece(draft, 0, draft.ids)], IdArray("i", draft.ids)
            lost_tools = tools_lost_from(draft)
            dropped = len(sent.messages) - len(draft.conversation.messages)

        drafts = [piece.draft for piece in pieces]
        paths = omitted(drafts, tools, lost_tools, options.get("strict"))
        text = spans = None
        if return_text:
            text = self.detokenizer.decode(earlier, False) if earlier else ""
            text += "".join([piece.draft.text[piece.new_start :] for piece in pieces])
        if drafter.returns_spans:
            spans = _spans(drafter, sent.messages, pieces, len(earlier or ()))
        return ChatPrompt(ids, text, paths, dropped, spans)

    def ids(self, sent: Conversation, options: ChatOptions) -> "array[int]":
        """Return the ids of a whole conversation that is already parsed.

        The assistant's empty messages are dropped first, except for a last one.
        """
        drafter = self.drafter(options, has_tools=bool(sent.tools))
        draft = _fitted(drafter, sent.without_empty_replies(), options.get("max_tokens"))
        omitted([draft], sent.tools, tools_lost_from(draft), options.get("strict"))
        return draft.ids

    def ids_after(
        self,
        earlier: "array[int]",
        history: Sequence[Message],
        new: Conversation,
        options: ChatOptions,
    ) -> "array[int]":
        """Return the earlier ids followed by the ids of new messages that are already parsed.

        The earlier ids must already show the tools, since lost tools are not looked for.
        """
        drafter = self.drafter(options, has_tools=bool(new.tools))
        next_turn = NextTurn(drafter, self._spec, self.detokenizer, self.tails, earlier)
        pieces = next_turn.pieces(new, next_turn.needed_history(new, history))
        omitted([piece.draft for piece in pieces], new.tools, (), options.get("strict"))
        return array("i", b"".join([earlier, *(piece.ids for piece in pieces)]))

    def drafter(self, options: ChatOptions, *, has_tools: bool) -> Drafter:
        """Choose the template for a call, and set it up with the call's options."""
        keywords = _keywords(options.get("template_kwargs"))
        if defaults := self._spec.notes.template_kwargs:
            keywords = defaults | keywords
        template = self.templates.choose(keywords.pop(TEMPLATE_NAME_KEY, None), has_tools=has_tools)
        profile = template.profile
        for name in profile.unnamed_tokens:
            if name not in keywords:
                raise UnsupportedError(
                    f"this tokenizer's chat template {unnamed_token_problem(name)}"
                )

        continued = _continued_key(options.get("continue_final_message", False))
        generates = options.get("add_generation_prompt")
        if generates and continued:
            raise InputError("add_generation_prompt and continue_final_message cannot both be true")
        generates = not continued if generates is None else generates
        named = template.tokens.named
        renderer = Renderer(template.source, profile.dialect, named, keywords, generates, continued)

        asked = options.get("sanitize_control_tokens")
        sanitizes = asked is None or bool(asked) or self._spec.config.sanitize_control_tokens
        splits = not sanitizes and self._spec.defaults.splits(options.get("split_special_tokens"))
        returns_spans = bool(options.get("return_spans"))
        return Drafter(
            template, renderer, self._pipeline, sanitizes or splits, splits, returns_spans
        )


def with_template_kwargs(spec: Spec, template_kwargs: Any) -> Spec:
    """Return a spec whose chats get these template variables, unless a call overrides them."""
    try:
        keywords = _keywords(template_kwargs)
    except InputError as error:
        raise LoadError(str(error)) from None
    if TEMPLATE_NAME_KEY in keywords:
        raise LoadError(
            f"template_kwargs cannot hold {TEMPLATE_NAME_KEY}, which is a setting of its own"
        )
    # The keywords are sorted since their order means nothing. The keys inside a value are not,
    # because a template may print them.
    content = json.dumps(sorted(keywords.items())).encode()
    fingerprint = spec.fingerprint and digest(spec.fingerprint.encode(), content)
    notes = replace(spec.notes, template_kwargs=keywords)
    return replace(spec, notes=notes, fingerprint=fingerprint)


def _fitted(drafter: Drafter, sent: Conversation, max_tokens: int | None) -> Draft:
    """Return the draft of a conversation, without its oldest turns if `max_tokens` needs that."""
    if max_tokens is None:
        return drafter.draft(sent)

    def encode(messages: Sequence[Message]) -> Draft:
        return drafter.draft(Conversation(tuple(messages), sent.tools))

    return fitting.fit(sent.messages, max_tokens, encode, lambda draft: len(draft.ids))


def _spans(
    drafter: Drafter, messages: Sequence[Message], pieces: Sequence[PromptPiece], start: int
) -> list[Span]:
    """Return a span for each message. A message that is not in the prompt gets an empty span."""
    found: dict[str, Span] = {}
    end = start
    for piece in pieces:
        end += len(piece.ids)
        found |= drafter.spans(piece.draft, piece.new_start, end)
    spans: list[Span] = []
    for message in messages:
        spans.append(found.get(message.path) or (start, start))
        start = spans[-1][1]
    return spans


def _keywords(template_kwargs: Any) -> Json:
    if template_kwargs is None:
        return {}
    keywords: Json = json_copy(template_kwargs, Json, "template_kwargs")
    for name in _OWN_VARIABLES:
        if name in keywords:
            raise InputError(f"template_kwargs cannot hold {name}, which is an argument of its own")
    return keywords


def _continued_key(continue_final_message: bool | str) -> str | None:
    """Return the key of the final message's text that the prompt must end with, if there is one."""
    if isinstance(continue_final_message, str):
        return continue_final_message or None
    return "content" if continue_final_message else None


def _id_array(ids: Iterable[int]) -> "array[int]":
    try:
        if isinstance(ids, str | bytes):
            raise TypeError(f"it is {type(ids).__name__}")
        return array("i", ids)
    except (TypeError, OverflowError) as error:
        raise InputError(f"after_ids must be a flat list of ids: {error}") from None
