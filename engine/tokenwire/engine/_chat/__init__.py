"""Turns a conversation into a prompt, as `apply_chat_template` of transformers does."""

from collections.abc import Collection, Mapping
from typing import Any

from tokenwire.engine._chat import conversation
from tokenwire.engine._chat.prompt_ids import ChatPrompt, encode_prompt
from tokenwire.engine._errors import InputError, UnsupportedError
from tokenwire.engine._pipeline.general import Pipeline
from tokenwire.engine._spec.spec import Spec

_CHOICE = "chat_template"


def prompt_for(spec: Spec, pipeline: Pipeline, messages: Any, **options: Any) -> ChatPrompt:
    config, special = spec.config, spec.vocabulary.special
    text, plain = render(config.chat_templates, config.named_tokens, special, messages, **options)
    return ChatPrompt(encode_prompt(pipeline, special, text, plain), text)


def render(
    templates: Mapping[str, str],
    named_tokens: Mapping[str, str],
    special_tokens: Collection[str],
    messages: Any,
    *,
    tools: Any = None,
    template_kwargs: Any = None,
    add_generation_prompt: bool | None = None,
    continue_final_message: bool = False,
    sanitize_control_tokens: bool = False,
) -> tuple[str, list[tuple[int, int]]]:
    """The prompt, and the spans of special tokens in it that are to be encoded as plain text."""
    if not templates:
        raise UnsupportedError(
            "this tokenizer has no chat template; load it from a model folder or a Hub "
            "repository that has one"
        )
    if add_generation_prompt is None:
        add_generation_prompt = not continue_final_message
    if add_generation_prompt and continue_final_message:
        raise InputError("add_generation_prompt and continue_final_message cannot both be true")

    # Only tokenizers that chat pay for importing Jinja.
    from tokenwire.engine._chat import provenance, sandbox

    inputs = conversation.variables(messages, tools, template_kwargs)
    source = _choose(templates, inputs.pop(_CHOICE, None), has_tools=tools is not None)
    continued = conversation.mark_end(inputs["messages"]) if continue_final_message else None
    if sanitize_control_tokens:
        inputs = provenance.trace(inputs)
    environment = provenance.TracingSandbox if sanitize_control_tokens else sandbox.Sandbox
    variables = {**named_tokens, **inputs, "add_generation_prompt": add_generation_prompt}
    text = sandbox.run(environment, source, variables)
    if continued is not None:
        text = text[: conversation.find_end(text, continued)]
    return str.__str__(text), provenance.callers_tokens(text, special_tokens)


def _choose(templates: Mapping[str, str], name: object, *, has_tools: bool) -> str:
    if name is None:
        name = "tool_use" if has_tools and "tool_use" in templates else "default"
    if not isinstance(name, str) or name not in templates:
        raise InputError(
            f"template_kwargs.{_CHOICE} must be the name of one of this tokenizer's templates: "
            + ", ".join(sorted(templates))
        )
    return templates[name]
