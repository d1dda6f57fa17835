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
        text, last = self._ending(kept), self._decode(kept[-1:])
        if kept:
            overhang = _after_marker(ends, text, len(last))
        else:
            is_open = text.rstrip().endswith(tuple(start.strip() for start in starts))
            overhang = None if is_open else ""
        forced = self._format.after_reasoning if kept else ""
        if overhang is None:
            forced = ends[0] + self._format.after_reasoning
            if text.endswith("\n"):
                forced = forced.lstrip()
        elif overhang.strip():  # one token holds both the marker's end and unwanted text
            kept, forced = kept[:-1], last.removesuffix(overhang) + forced
        elif (spaces := [*takewhile(self._is_space, ids[reasoned:])]) or overhang:
            kept, forced = kept + spaces, forced.lstrip()
        return kept + self._encode(forced)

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


def _after_marker(markers: tuple[str, ...], text: str, within: int) -> str | None:
    """Return what follows a marker that ends in the last `within` characters, or else None."""
    for marker in markers:
        _, found, rest = text.rpartition(marker.strip())
        if found and len(rest) < within:
            return rest
    return None
