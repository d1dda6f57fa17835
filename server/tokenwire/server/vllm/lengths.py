"""Truncates a prompt as a request asks, and checks it against the model's context length."""

from array import array

from msgspec import Struct

from tokenwire.engine.unstable import Layout
from tokenwire.server.errors import refusal
from tokenwire.server.vllm.schema import GenerationFields


class PromptIds(Struct):
    """A prompt's own ids, and the layout that puts special tokens around them."""

    ids: "array[int]"
    layout: Layout

    @property
    def size(self) -> int:
        """The number of ids, including the special tokens."""
        return len(self.ids) + self.layout.special_count

    def whole(self) -> "array[int]":
        """Return the ids with the special tokens. This may modify `ids`, so call it only once."""
        return self.layout.wrap(self.ids)


class ContextLength(Struct):
    """A model's `max_model_len`."""

    tokens: int | None
    # Whether the operator set the length. Only then is a long prompt refused, because an inference
    # server may run with another length than the model's files give.
    is_configured: bool

    def fitted(
        self, prompt: PromptIds, request: GenerationFields, max_tokens: int | None
    ) -> "array[int]":
        """Return the prompt's ids, truncated if the request asks, or refuse them as too long."""
        # One token is kept for the model's output, unless there is to be none.
        room = self.tokens and self.tokens - (max_tokens != 0)
        most = room if request.truncate_prompt_tokens == -1 else request.truncate_prompt_tokens
        ids = prompt.whole() if most is None else _truncated(prompt, most, request.truncation_side)
        if not ids:
            raise refusal("prompt", "must have at least one token")
        if self.is_configured and self.tokens:
            limit = f"the model's maximum context length is {self.tokens} tokens"
            if len(ids) > (room or 0):
                raise refusal("prompt", f"has {len(ids)} tokens, but {limit}, with the output")
            for name, asked in ("max_tokens", max_tokens), ("truncate_prompt_tokens", most):
                if asked and asked > self.tokens:
                    raise refusal(name, f"is {asked}, but {limit}")
        return ids


def _truncated(prompt: PromptIds, most: int, side: str | None) -> "array[int]":
    """Keep `most` ids. The special tokens around the text stay, if there is room for them all."""
    special = prompt.layout.special_count
    if special <= most:
        return prompt.layout.wrap(_end(prompt.ids, most - special, side))
    return _end(prompt.whole(), most, side)


def _end(ids: "array[int]", most: int, side: str | None) -> "array[int]":
    """Keep `most` ids, removing the others from the right if `side` says so, and else the left."""
    return ids[:most] if side == "right" else ids[max(len(ids) - most, 0) :]
