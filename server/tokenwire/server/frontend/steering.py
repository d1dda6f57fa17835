r"""Makes a model write a call or JSON, without needing a grammar for the model's format.

The model runs freely until it starts to write something else. Everything after its reasoning is
then discarded, and the reply continues with forced text:

    sampled    <think>Hm</think>\n\nI would rather talk
    kept       <think>Hm</think>\n\n
    forced                          <tool_call>\n{"name": "
"""

import re
from collections.abc import Sequence
from functools import partial
from itertools import takewhile

from tokenwire.engine import Tokenizer, UnsupportedError
from tokenwire.engine.unstable import chat_profile
from tokenwire.server.errors import refusal
from tokenwire.server.frontend.prompts import ids_in_mid_text, is_space
from tokenwire.server.frontend.requests import ChatRequest

# Enough ids to hold any marker.
_MARKER_IDS = 64
# A forced name becomes part of the prompt, so it must not be able to contain a marker.
_PLAIN_NAME = re.compile(r"\w[\w.:/-]{0,511}")


def openings_for(tokenizer: Tokenizer, request: ChatRequest) -> tuple[str, ...]:
    """Return the texts to force on the model, in the order in which they are tried.

    If any of several tools must be called, they might be `<tool_call>{"name": "` and then
    `<tool_call>{"name": "brew", "arguments": `. There are none if nothing is required.
    """
    choice = request.options.tool_choice
    if choice.mode != "required" and not request.options.schema:
        return ()
    if request.continues:
        raise refusal("messages", "cannot end in a reply to continue if a call or JSON is required")
    format = chat_profile(tokenizer, has_tools=bool(request.tools)).reply_format
    if choice.mode != "required":
        return (format.content_opening,)
    if not (names := choice.names):
        raise refusal("tool_choice", "requires a call, but there are no tools")
    if not (first := next(filter(_PLAIN_NAME.fullmatch, names), None)):
        raise refusal("tool_choice", "requires a call, so it needs a tool whose name is one word")
    if not format.calls:
        raise UnsupportedError("this tokenizer's chat template does not show how to write a call")
    calls = format.calls[0]
    openings = [calls.opening()] * (len(names) > 1) + [named := calls.opening(first)]
    # Nothing ends the name here, so the model could extend it to another name.
    if named.endswith(first):
        schema = next(tool.parameters for tool in request.tools if tool.name == first)
        has_arguments = isinstance(schema, dict) and bool(schema.get("properties"))
        openings.append(named + calls.past_name(has_arguments=has_arguments))
    return tuple(openings)


class Steering:
    """Computes which ids to keep and which to force, for the replies to one prompt."""

    def __init__(self, tokenizer: Tokenizer, prompt_end: list[int], *, has_tools: bool) -> None:
        self._tokenizer, self._prompt_end = tokenizer, prompt_end
        self._format = chat_profile(tokenizer, has_tools=has_tools).reply_format

    @property
    def can_reason(self) -> bool:
        """Whether the model's format has markers for reasoning."""
        return bool(self._format.reasoning.starts)

    def after_reasoning(self, ids: list[int], reasoning_end: int) -> tuple[int, list[int]]:
        """Return how many of a reply's ids to keep, and what to add before a call or content.

        The reasoning is `ids[:reasoning_end]`, and is closed here if it is still open. So the ids
        of `<think>Hm</think>No` and of `<think>Hm` both give `<think>Hm</think>`, followed by
        whatever the template writes there.
        """
        kept, (starts, ends) = ids[:reasoning_end], self._format.reasoning
        text, last, gap = self._ending(kept), self._decode(kept[-1:]), self._format.after_reasoning
        spaces = [*takewhile(partial(is_space, self._tokenizer), ids[reasoning_end:])]
        rest = _after_last(ends, text)
        if rest is not None and gap.strip().startswith(rest.strip()):
            # The reasoning is closed. The model's own white space is better than the template's.
            missing = gap.strip().removeprefix(rest.strip()) if rest or spaces else gap
            return len(kept) + len(spaces), self._encode(missing)
        if rest is not None and len(rest) < len(last):
            # One token holds both the end of the marker and unwanted text.
            return len(kept) - 1, self._encode(last.removesuffix(rest) + gap)
        if ends and (kept or text.rstrip().endswith(tuple(map(str.strip, starts)))):
            end = ends[0].lstrip() if text[-1:] == "\n" else ends[0]
            return len(kept), self._encode(end + gap)
        return len(kept) + len(spaces), []

    def after_calls(self, ids: list[int]) -> tuple[int, list[int]]:
        """Return how many of a reply's ids to keep, and what to add, to end it after its last call.

        In some formats the reader knows that a call is complete only once the next call has begun.
        So the ids of `<calls><call>A</call><call name="B">` give `<calls><call>A</call>`, followed
        by `</calls>`.
        """
        text, kept = self._decode(ids), len(ids)
        if not (calls := next((c for c in self._format.calls if c.start.strip() in text), None)):
            return kept, []
        rest = _after_last((calls.closing,), text) if calls.closing.strip() else None
        if rest and calls.next.strip() and rest.lstrip().startswith(calls.next.strip()):
            extra, text = len(rest.encode()), text.removesuffix(rest)
            while extra >= (size := len(self._tokenizer.token_bytes(ids[kept - 1]) or b"")):
                extra, kept = extra - size, kept - 1
        is_closed = not calls.last.strip() or text.rstrip().endswith(calls.last.strip())
        return kept, [] if is_closed else self._encode(calls.last)

    def opening(self, ids: Sequence[int], text: str) -> list[int]:
        """Encode the opening of a call or of content, with its spacing fitted to follow `ids`."""
        before = self._ending(ids)[-1:]
        if before.isspace():
            text = text.lstrip()
        # Two words need a space between them, as in `assistant to=functions.`.
        elif before.isalnum() and text[:1].isalnum():
            text = f" {text}"
        return self._encode(text)

    def _ending(self, ids: Sequence[int]) -> str:
        """Return the end of the text that consists of the prompt followed by these ids."""
        return self._decode([*self._prompt_end[-_MARKER_IDS:], *ids[-_MARKER_IDS:]])

    def _decode(self, ids: list[int]) -> str:
        return self._tokenizer.decode(ids, skip_special_tokens=False)

    def _encode(self, text: str) -> list[int]:
        # A space at the end belongs to the next token, which is the model's to choose.
        return ids_in_mid_text(self._tokenizer, text.rstrip(" "))


def _after_last(markers: tuple[str, ...], text: str) -> str | None:
    """Return what follows the last of the markers in a text, or None if it has none."""
    parted = (text.rpartition(marker.strip()) for marker in markers)
    return min((rest for _, found, rest in parted if found), key=len, default=None)
