"""Rendering a conversation with one template, under one call's options."""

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

# As in transformers, a template can test these for none.
_UNSET = {"documents": None, "tools": None}
# Templates can see this text, so it is the one that transformers uses. The space at its end shows
# whether the template trims.
_END_TAG = "CONTINUE_FINAL_MESSAGE_TAG "


@dataclass(slots=True)
class Renderer:
    source: str
    dialect: Dialect
    # The model's own variables, such as `bos_token`.
    named_tokens: Mapping[str, Any]
    # The caller's variables, such as `enable_thinking`.
    keywords: Json = field(default_factory=dict)
    add_generation_prompt: bool = True
    # If the prompt is to end inside the final message, the key whose text it ends with.
    continued: str | None = None

    def render(self, conversation: Conversation, *, traced: bool = False) -> Rendering:
        """Spell a conversation in the template's dialect, and run the template on it.

        The text of a traced rendering knows which message each of its characters came from.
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
    """Return a copy with a tag after the last text under `key`, and that text."""
    text = message.get(key)
    if isinstance(text, str):
        # Reasoning stands under several keys, and any may be the one that the template reads.
        aliases = REASONING_KEYS if key in REASONING_KEYS else [key]
        return message | {k: text + _END_TAG for k in aliases if message.get(k) == text}, text
    parts = list(text) if isinstance(text, list) else []
    for n, part in reversed(list(enumerate(parts))):
        if isinstance(part, dict) and isinstance(text := part.get("text"), str):
            parts[n] = part | {"text": text + _END_TAG}
            return message | {key: parts}, text
    raise InputError(f"continue_final_message needs a final message whose {key[:100]!r} has text")


def _end(prompt: str, final_text: str) -> int:
    """Return where to cut a prompt so that it ends with the text that was tagged."""
    end = prompt.rfind(_END_TAG.strip())
    if end < 0 or final_text.strip() not in prompt:
        raise InputError(
            "continue_final_message cannot be used: the chat template drops or rewrites "
            "the final message"
        )
    return end if prompt.startswith(_END_TAG, end) else len(prompt[:end].rstrip())
