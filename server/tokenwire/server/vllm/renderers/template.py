"""Renders a chat with the model's own template, after the changes that vLLM makes to it."""

from array import array
from functools import lru_cache
from operator import itemgetter

from jinja2 import Undefined

from tokenwire.engine import InputError, Tokenizer
from tokenwire.engine.unstable import model_notes, run_template, verbatim
from tokenwire.server.vllm.chat import Json, VllmChat, parsed_message
from tokenwire.server.vllm.renderers.content import takes_parts
from tokenwire.server.vllm.renderers.spelling import message_json
from tokenwire.server.vllm.shortcuts import usual_message

# vLLM gives this type of model strings, whatever its template does with them.
_ALWAYS_STRINGS = "hy_v4_vl"
_role_of = itemgetter("role")


def ids(tokenizer: Tokenizer, chat: VllmChat) -> "array[int]":
    """Return the ids of a chat, without the post-processor's special tokens."""
    renderer, notes = verbatim(tokenizer), model_notes(tokenizer)
    variables = chat.variables(notes.template_kwargs)
    source = renderer.source(has_tools=variables["tools"] is not None)
    as_parts = takes_parts(source) and notes.model_type != _ALWAYS_STRINGS
    messages = [
        (type(each) is dict and usual_message(each, as_parts))
        or message_json(parsed_message(each, index), as_parts)
        for index, each in enumerate(chat.messages)
    ]
    if "developer" in map(_role_of, messages) and not _names_developer(source):
        messages = _without_developer(messages)
    return renderer.ids(
        messages,
        variables,
        has_parts=as_parts,
        generates=chat.generates,
        continues=chat.continues,
        split_special_tokens=chat.split_special_tokens,
    )


def takes_later_system(tokenizer: Tokenizer) -> bool:
    """Return whether the model's templates pass vLLM's test for a later system message."""
    return all(map(_takes_later_system, _sources(tokenizer)))


def warm(tokenizer: Tokenizer) -> None:
    """Analyse the model's templates ahead of the first chat, without running them."""
    for source in _sources(tokenizer):
        takes_parts(source)


def _sources(tokenizer: Tokenizer) -> list[str]:
    return [verbatim(tokenizer).source(has_tools=has_tools) for has_tools in (False, True)]


@lru_cache(maxsize=256)
def _takes_later_system(source: str) -> bool:
    """Return whether a template renders a system message that is not the first.

    vLLM runs this test in plain Jinja, so a template also fails if it needs `strftime_now` or the
    generation tag.
    """
    messages = [{"role": role, "content": "t"} for role in ("system", "user") * 2]
    variables = {"messages": messages, "add_generation_prompt": False, "strftime_now": Undefined()}
    try:
        run_template(source, variables)
    except InputError:
        return False
    return "endgeneration" not in source


def _names_developer(source: str) -> bool:
    return '"developer"' in source or "'developer'" in source


def _without_developer(messages: list[Json]) -> list[Json]:
    """Join all developer and system messages into one system message, which goes first."""
    system = [message for message in messages if message["role"] in ("system", "developer")]
    rest = [message for message in messages if message["role"] not in ("system", "developer")]
    if len(system) == 1 and (first := messages[0]) is system[0]:
        del first["tools"]
        return [first | {"role": "system"}, *rest]
    contents = (message["content"] for message in system)
    texts = (c if isinstance(c, str) else "\n".join(part["text"] for part in c) for c in contents)
    return [{"role": "system", "content": "\n\n".join(filter(None, texts))}, *rest]
