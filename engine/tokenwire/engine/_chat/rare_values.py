"""Tries rare values on the template itself, since no dialect can foresee them.

The rare values are parts that are not plain text, content that is data, and arguments that are not
an object. Each is rendered in a small probe. The result decides whether the value is kept,
converted or refused.
"""

import json
import re
from typing import Any

from msgspec.structs import replace

from tokenwire.engine._conversation.values import (
    MEDIA_KINDS,
    Content,
    Conversation,
    Data,
    Message,
    Part,
    ToolCall,
)
from tokenwire.engine._errors import InputError
from tokenwire.engine._template import probes
from tokenwire.engine._template.dialect import Slot, slot_of
from tokenwire.engine._template.probes import Prober
from tokenwire.engine._template.renderer import Renderer
from tokenwire.engine._template.spelling import spell_part

# This matches a list or a dict that was printed as Python's repr.
_REPR = re.compile(r"(\[|': )'qz|\{'type': ")
_SOME_TEXT = Part("text", probes.TEXT)


def settle_rare_values(renderer: Renderer, conversation: Conversation) -> Conversation:
    """Return the conversation with each rare value in a form that the template takes."""
    messages = conversation.messages
    if not [
        each
        for each in messages
        if (type(each.content) is not str or each.calls) and _is_rare(each)
    ]:
        return conversation
    prober = _prober(renderer, conversation)
    settled = (_settled(prober, each) if _is_rare(each) else each for each in messages)
    return Conversation(tuple(settled), conversation.tools)


def empty_bad_arguments(renderer: Renderer, conversation: Conversation) -> Conversation:
    """Return the conversation with `{}` for any arguments that the template fails on or drops.

    This also tries arguments that are an object, so it is used only after a rendering has failed.
    """
    prober = _prober(renderer, conversation)
    messages = (
        replace(each, calls=tuple(_with_usable_arguments(prober, call) for call in each.calls))
        for each in conversation.messages
    )
    return Conversation(tuple(messages), conversation.tools)


def _prober(renderer: Renderer, conversation: Conversation) -> Prober:
    # The caller's tools could make each trial as expensive as the whole conversation.
    return Prober(renderer, (probes.tool(),) if conversation.tools else ())


def _is_rare(message: Message) -> bool:
    content = message.content
    if isinstance(content, tuple) and any(p.kind != "text" or p.text is None for p in content):
        return True
    return type(content) is Data or any(type(call.arguments) is not dict for call in message.calls)


def _settled(prober: Prober, message: Message) -> Message:
    content, slot = message.content, slot_of(message)
    if isinstance(content, tuple):
        content = tuple(_placed(prober, slot, part) for part in content)
    elif isinstance(content, Data) and not _takes_data(prober, slot, content):
        try:
            content = json.dumps(content.value, ensure_ascii=False)
        except ValueError as error:
            raise InputError(f"{message.path}.content: {error}") from None
    calls = (
        call if type(call.arguments) is dict else _with_usable_arguments(prober, call)
        for call in message.calls
    )
    return replace(message, content=content, calls=tuple(calls))


def _with_usable_arguments(prober: Prober, call: ToolCall) -> ToolCall:
    """Return the call, with `{}` for its arguments if the template raises on them or drops them."""

    def text(call: ToolCall) -> str:
        form = "flat" if call.form == "flat" else "nested"
        calling = probes.calls(replace(call, id=probes.CALL_ID, form=form))
        return prober.text([probes.asks(), calling, probes.result()])

    is_lost = call.lost_arguments or bool(call.arguments)
    emptied = replace(call, arguments={}, arguments_text=None, lost_arguments=is_lost)
    as_sent, as_empty = text(call), text(emptied)
    return (
        emptied if as_empty and (not as_sent or (call.arguments and as_sent == as_empty)) else call
    )


def _placed(prober: Prober, slot: Slot, part: Part) -> Part:
    """Return the part under a kind that the template shows, as `image` for `image_url`.

    If there is no such kind, a part with text becomes a text part, and any other part is an error.
    """
    if part.kind == "text":
        if part.text is None:
            raise InputError(f"{part.path}.text must be a string")
        return part
    without = _in_slot(prober, slot, (_SOME_TEXT,))
    for kind in dict.fromkeys([part.kind, MEDIA_KINDS.get(part.kind, part.kind)]):
        renamed = replace(part, kind=kind)
        text = _in_slot(prober, slot, (renamed, _SOME_TEXT))
        # A template that prints a whole image part, in any notation, has no place for images.
        is_printed = text.count("type") > without.count("type") if part.is_media else False
        is_printed |= repr(spell_part(renamed)) in text
        if probes.TEXT in text and text.split() != without.split() and not is_printed:
            return renamed
    if part.text is not None:
        return Part("text", part.text, part.path)
    raise InputError(
        f"{part.path} is a part of type {part.kind[:100]!r}, which the chat template cannot place"
    )


def _takes_data(prober: Prober, slot: Slot, data: Data) -> bool:
    """Return whether the template shows all of a number, an object or a list, and not as a repr."""
    text = _in_slot(prober, slot, data)
    if not text or text == _in_slot(prober, slot, ""):
        return False
    if not isinstance(data.value, dict | list):
        return True
    placeholders = probes.Placeholders()

    def masked(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: item if key == "type" else masked(item) for key, item in value.items()}
        return list(map(masked, value)) if isinstance(value, list | tuple) else placeholders.new()

    text = _in_slot(prober, slot, Data(masked(data.value)))
    return bool(text) and not placeholders.missing_from(text) and not _REPR.search(text)


def _in_slot(prober: Prober, slot: Slot, content: Content) -> str:
    """Return the prompt of a probe that has this content in this slot."""
    return prober.text(probes.around(slot, content))
