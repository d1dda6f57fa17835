"""One template with one call's variables, ready to render any messages."""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Self

from tokenwire.engine._chat.dialect import Dialect
from tokenwire.engine._chat.jinja.running import Rendering, run
from tokenwire.engine._chat.jinja.shadows import OTHER, Kind, mark_of, marked
from tokenwire.engine._chat.messages import REASONING_KEYS, Message
from tokenwire.engine._errors import InputError

# Some templates spell a token as "<|" + role + "|>", so these count as the template's own words.
_ROLES = ("system", "developer", "user", "assistant", "model", "tool", "function", "ipython")
_LABELS = frozenset({"role", "id", "type", "name", "tool_call_id"})
_KEYS = _LABELS | {"content", "text", "tool_calls", "function", "arguments", *REASONING_KEYS}
# Templates can see this text, so it is the one that transformers uses. The space at its end shows
# whether the template trims.
_END = "CONTINUE_FINAL_MESSAGE_TAG "


@dataclass(slots=True)
class Renderer:
    source: str
    dialect: Dialect
    # The variables that are the model's own, and those that are the caller's.
    named_tokens: dict[str, str]
    variables: dict[str, Any]
    add_generation_prompt: bool = True
    # The key of the final message with which the prompt ends, if it ends inside one.
    continued: str | None = None

    def probing(self, *, add_generation_prompt: bool = True, **variables: Any) -> Self:
        """For conversations of our own."""
        variables = self.variables | variables
        return replace(
            self, variables=variables, add_generation_prompt=add_generation_prompt, continued=None
        )

    def attempt(self, messages: list[Message]) -> str:
        """The text, or nothing if the template raises."""
        with suppress(InputError):
            return self.render(messages).text
        return ""

    def render(self, messages: list[Message], *, traced: bool = False) -> Rendering:
        return self.render_verbatim(self.dialect.adapt(messages), traced=traced)

    def render_verbatim(self, messages: list[Message], *, traced: bool = False) -> Rendering:
        """It may replace the last of the messages."""
        if self.continued:
            messages[-1], final_text = _with_end(messages[-1], self.continued)
        callers = self.variables
        if self.dialect.tool_keys:
            callers = callers | {"tools": self.dialect.adapt_tools(callers["tools"])}
        if traced:
            try:
                messages = [_traced(message, index) for index, message in enumerate(messages)]
                callers = {name: marked(value, OTHER) for name, value in callers.items()}
            except RecursionError:
                message = "messages, tools or template_kwargs are nested too deeply"
                raise InputError(message) from None
        own = {"messages": messages, "add_generation_prompt": self.add_generation_prompt}
        rendering = run(self.source, self.named_tokens | callers | own, traced=traced)
        if self.continued:
            return rendering._replace(text=rendering.text[: _end(rendering.text, final_text)])
        return rendering


def _traced(message: Message, index: int) -> Message:
    role = message.get("role")
    is_assistants = role == "assistant"
    text = mark_of(index, Kind.TEXT, is_assistants)
    if len(message) == 2 and role in _ROLES and "content" in message:
        content = message["content"]
        if type(content) is str:
            return message | {"content": marked(content, text)}
    name, label = (mark_of(index, kind, is_assistants) for kind in (Kind.NAME, Kind.LABEL))

    def trace(value: Any, key: str, holder: str) -> Any:
        if key == "role" and value in _ROLES:
            return value
        if key == "name" and holder in ("function", "tool_calls"):
            return marked(value, name)
        if key == "arguments" or key not in _KEYS:
            return marked(value, text)
        if isinstance(value, dict):
            return {
                k if k in _KEYS else marked(k, text): trace(v, k, key) for k, v in value.items()
            }
        if isinstance(value, list):
            return [trace(item, key, holder) for item in value]
        return marked(value, label if key in _LABELS else text)

    traced: Message = trace(message, "content", "")
    return traced


def _with_end(message: Message, key: str) -> tuple[Message, str]:
    """A copy with a tag after the last text under `key`, and that text."""
    text = message.get(key)
    if isinstance(text, str):
        # Reasoning stands under several names, and any may be the one that the template reads.
        keys = (
            [k for k in REASONING_KEYS if message.get(k) == text]
            if key in REASONING_KEYS
            else [key]
        )
        return message | dict.fromkeys(keys, text + _END), text
    parts = list(text) if isinstance(text, list) else []
    for n, part in reversed(list(enumerate(parts))):
        if isinstance(part, dict) and isinstance(text := part.get("text"), str):
            parts[n] = part | {"text": text + _END}
            return message | {key: parts}, text
    raise InputError(f"continue_final_message needs a final message whose {key[:100]!r} has text")


def _end(prompt: str, final_text: str) -> int:
    """Where to cut a prompt so that it ends as the text that `_with_end` tagged."""
    end = prompt.rfind(_END.strip())
    if end < 0 or final_text.strip() not in prompt:
        raise InputError(
            "continue_final_message cannot be used: the chat template drops or rewrites "
            "the final message"
        )
    return end if prompt.startswith(_END, end) else len(prompt[:end].rstrip())
