"""A model's reply as a list of blocks, which each API then writes in its own format.

A rollout stores replies as JSON, so the names of their fields are part of its database's format.
"""

import secrets
from typing import Literal

import msgspec
from msgspec import Raw, Struct

from tokenwire.engine import PartKind

# No arguments parse as JSON with this text after them.
_BROKEN = " <broken call>"


class ReplyBlock(Struct, omit_defaults=True):
    """A stretch of reasoning, a stretch of content, or one call."""

    kind: PartKind
    # The text or a call's arguments, in UTF-8. A string for each token would take ten times the
    # memory.
    data: bytearray = msgspec.field(default_factory=bytearray)
    # OpenAI's entry for each token of content, if logprobs were asked for.
    logprobs: list[Raw] = []
    # For a call, the id that the caller gets, and the tool's name.
    id: str = ""
    name: str = ""
    # The id that the model itself gave the call, if it wrote one.
    written_id: str | None = None
    # For a call that is broken or truncated, all that the model wrote for it.
    invalid_text: str | None = None
    is_closed: bool = False
    # Whether the token limit ended the reply inside this block.
    is_cut: bool = False

    @property
    def text(self) -> str:
        """The block's text, or a call's arguments."""
        return self.data.decode()

    @property
    def is_valid_call(self) -> bool:
        """Whether the block is a call that has not turned out to be broken or truncated."""
        return self.kind == "tool_call" and self.invalid_text is None


class Reply(Struct):
    """The model's message for one of a request's choices."""

    index: int
    blocks: list[ReplyBlock] = []
    token_count: int = 0
    reasoning_tokens: int = 0
    # Why the reply ended, or None while it is being generated.
    finish: Literal["stop", "length"] | None = None
    stop_string: str | None = None

    @property
    def finish_reason(self) -> str | None:
        """Why the reply ended, in the words of Chat Completions."""
        return "tool_calls" if self.finish == "stop" and self.of_kind("tool_call") else self.finish

    def of_kind(self, kind: PartKind) -> list[ReplyBlock]:
        """Return the blocks of one kind, in order."""
        return [block for block in self.blocks if block.kind == kind]


class ReplyListener:
    """An observer of growing replies. This base class ignores them, as an unstreamed call does.

    Each block is opened, added to and closed before the reply's next block opens.
    """

    def open(self, reply: Reply, block: ReplyBlock) -> None:
        """Handle the start of a block, which has no text yet."""

    def add(self, reply: Reply, block: ReplyBlock, text: str, logprobs: list[Raw]) -> None:
        """Handle more text of the open block, with the logprob entries of that text."""

    def close(self, reply: Reply, block: ReplyBlock) -> None:
        """Handle the end of a block."""

    def finish(self, reply: Reply) -> None:
        """Handle the end of a reply, after its last block has closed."""


def fresh_id(prefix: str) -> str:
    """Return the prefix followed by 24 random hexadecimal digits."""
    return prefix + secrets.token_hex(12)


def invalidating_suffix(arguments: str) -> str:
    """Return the text to append to a broken call's arguments, so that they do not parse.

    Otherwise an agent might run the call: the part that was read may be valid JSON by itself, and
    many agents treat empty arguments as `{}`.
    """
    try:
        msgspec.json.decode(arguments.strip() or "{}", type=Raw)
    except msgspec.DecodeError:
        return ""
    return _BROKEN
