"""Renders a conversation with one template, under one call's options."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from tokenwire.engine._conversation.openai import REASONING_KEYS
from tokenwire.engine._conversation.values import Conversation, Json, Message
from tokenwire.engine._errors import InputError
from tokenwire.engine._template.dialect import Dialect
from tokenwire.engine._template.jinja.running import Rendering, run
from tokenwire.engine._template.jinja.shadows import OTHER, marked
from tokenwire.engine._template.joining import joined
from tokenwire.engine._template.marking import marked_message
from tokenwire.engine._template.spelling import spell_messages, spell_tools

# As in transformers, these variables are None unless they are given, and never undefined.
_UNSET = {"documents": None, "tools": None}
# This tag marks where a continued message ends. Templates can see it, so it is the same text that
# transformers uses. The space at its end shows whether the template trims the message.
_END_TAG = "CONTINUE_FINAL_MESSAGE_TAG "


@dataclass(slots=True)
class Renderer:
    """A template's source, together with all that it needs besides the conversation."""

    source: str
    dialect: Dialect
    # The model's own variables, such as `bos_token`.
    named_tokens: Mapping[str, Any]
    # The caller's variables, such as `enable_thinking`.
    keywords: Json = field(default_factory=dict)
    add_generation_prompt: bool = True
    # If the prompt must end inside the final message, this is the key of the text to end with.
    continued: str | None = None

    def render(self, conversation: Conversation, *, traced: bool = False) -> Rendering:
        """Write a conversation in the template's dialect, and run the template on it.

        With `traced`, the resulting text records which message each of its characters came from.
        """
        keywords = self.keywords
        if conversation.tools or self.dialect.needs_tool_list:
            keywords = keywords | {"tools": spell_tools(conversation.tools, self.dialect)}
        messages = conversation.messages
        return self._run(spell_messages(messages, self.dialect), keywords, traced, messages)

    def render_json(self, messages: list[Json], *, traced: bool = False) -> Rendering:
        """Render messages as given, without adapting them."""
        return self._run([*messages], self.keywords, traced, ())

    def _run(
        self, spelt: list[Json], keywords: Json, traced: bool, messages: Sequence[Message]
    ) -> Rendering:
        """Run the template. `spelt` may be modified, and `messages` says which of them to join."""
        if self.continued:
            spelt[-1], final_text = _with_end_tag(spelt[-1], self.continued)
        if traced:
            try:
                spelt = [marked_message(message, index) for index, message in enumerate(spelt)]
                keywords = {name: marked(value, OTHER) for name, value in keywords.items()}
            except RecursionError:
                problem = "messages, tools or template_kwargs are nested too deeply"
                raise InputError(problem) from None
        if [message for message in messages if message.joins_previous]:
            spelt = joined(spelt, messages)
        variables = {**_UNSET, **self.named_tokens, **keywords, "messages": spelt}
        variables["add_generation_prompt"] = self.add_generation_prompt
        rendering = run(self.source, variables, traced=traced)
        if self.continued:
            return rendering._replace(text=rendering.text[: _end(rendering.text, final_text)])
        return rendering


def _with_end_tag(message: Json, key: str) -> tuple[Json, str]:
    """Return a copy of a message with the end tag after its text under `key`, and that text."""
    text = message.get(key)
    if isinstance(text, str):
        # The reasoning is under several keys, and the template may read any one of them.
        aliases = REASONING_KEYS if key in REASONING_KEYS else [key]
        return message | {k: text + _END_TAG for k in aliases if message.get(k) == text}, text
    parts = list(text) if isinstance(text, list) else []
    for n, part in reversed(list(enumerate(parts))):
        if isinstance(part, dict) and isinstance(text := part.get("text"), str):
            parts[n] = part | {"text": text + _END_TAG}
            return message | {key: parts}, text
    raise InputError(f"continue_final_message needs a final message whose {key[:100]!r} has text")


def _end(prompt: str, final_text: str) -> int:
    """Return the length at which a prompt ends with the text that was tagged."""
    end = prompt.rfind(_END_TAG.strip())
    if end < 0 or final_text.strip() not in prompt:
        raise InputError(
            "continue_final_message cannot be used: the chat template drops or rewrites "
            "the final message"
        )
    return end if prompt.startswith(_END_TAG, end) else len(prompt[:end].rstrip())
