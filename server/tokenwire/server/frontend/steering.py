"""Making a model write a call or JSON, with no grammar for its format.

The model runs freely until it starts on something else. Its reply is cut back to the end of its
reasoning, and goes on with text of ours:

    sampled    <think>Hm</think>\\n\\nI would rather talk
    kept       <think>Hm</think>\\n\\n
    forced                          <tool_call>\\n{"name": "
"""

from itertools import takewhile

from tokenwire.engine import Tokenizer
from tokenwire.engine.unstable import chat_profile

# Enough ids to spell any marker.
_MARKER_IDS = 64


class Steering:
    """Works out the ids with which one prompt's replies go on."""

    def __init__(self, tokenizer: Tokenizer, prompt_end: list[int], *, has_tools: bool) -> None:
        self._tokenizer, self._prompt_end = tokenizer, prompt_end
        self._format = chat_profile(tokenizer, has_tools=has_tools).reply_format

    @property
    def can_reason(self) -> bool:
        return bool(self._format.reasoning.starts)

    def after_reasoning(self, ids: list[int], reasoned: int) -> list[int]:
        """Return a reply's ids up to where a call or content may start.

        The first `reasoned` of `ids` are its reasoning, which is closed here if it is still open.
        """
        kept, (starts, ends) = ids[:reasoned], self._format.reasoning
        text, last, gap = self._ending(kept), self._decode(kept[-1:]), self._format.after_reasoning
        spaces = [*takewhile(self._is_space, ids[reasoned:])]
        rest = _after_last(ends, text)
        if rest is not None and gap.strip().startswith(rest.strip()):
            # The reasoning is closed. The model's own white space is better than the template's.
            missing = gap.strip().removeprefix(rest.strip()) if rest or spaces else gap
            return kept + spaces + self._encode(missing)
        if rest is not None and len(rest) < len(last):
            # One token holds both the end of the marker and unwanted text.
            return kept[:-1] + self._encode(last.removesuffix(rest) + gap)
        if ends and (kept or text.rstrip().endswith(tuple(map(str.strip, starts)))):
            return kept + self._encode((ends[0].lstrip() if text[-1:] == "\n" else ends[0]) + gap)
        return spaces

    def opening(self, ids: list[int], text: str) -> list[int]:
        """Return the ids of a call's or the content's opening, as it follows a reply's ids."""
        before = self._ending(ids)[-1:]
        if before.isspace():
            text = text.lstrip()
        elif before.isalnum() and text[:1].isalnum():  # as in `assistant to=functions.`
            text = f" {text}"
        return self._encode(text)

    def _ending(self, ids: list[int]) -> str:
        """Return the last text of the prompt with these ids after it."""
        return self._decode([*self._prompt_end[-_MARKER_IDS:], *ids[-_MARKER_IDS:]])

    def _is_space(self, id: int) -> bool:
        return (self._tokenizer.token_bytes(id) or b"").isspace()

    def _decode(self, ids: list[int]) -> str:
        return self._tokenizer.decode(ids, skip_special_tokens=False)

    def _encode(self, text: str) -> list[int]:
        # A space belongs to the next token, which is the model's to choose.
        ids = self._tokenizer.encode_ids(
            text.rstrip(" "), add_special_tokens=False, split_special_tokens=False
        )
        return list(ids)


def _after_last(markers: tuple[str, ...], text: str) -> str | None:
    """Return what follows the last of the markers in a text, or None if it has none."""
    parted = (text.rpartition(marker.strip()) for marker in markers)
    return min((rest for _, found, rest in parted if found), key=len, default=None)
