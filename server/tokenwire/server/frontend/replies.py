"""A model's reply as a list of blocks, which each API then spells in its own way.

A rollout stores replies as JSON, so the names of their fields are part of its database's format.
"""

import secrets
from typing import Literal

import msgspec
from msgspec import Raw, Struct

from tokenwire.engine import PartKind

# With this after them, no arguments parse.
_BROKEN = " <broken call>"


class Block(Struct, omit_defaults=True):
    """A stretch of reasoning, a stretch of content, or one call."""

    kind: PartKind
    # Its text or a call's arguments, in UTF-8. A string for each token would take ten times more.
    data: bytearray = msgspec.field(default_factory=bytearray)
    # OpenAI's entry for each token of content, if logprobs were asked for.
    logprobs: list[Raw] = []
    id: str = ""
    name: str = ""
    # The id that the model itself gave the call, if it wrote one.
    written_id: str | None = None
    # For a call that is broken or was cut short, all that the model wrote for it.
    invalid_text: str | None = None
    is_closed: bool = False
    # Whether the token limit ended it.
    is_cut: bool = False

    @property
    def text(self) -> str:
        return self.data.decode()

    @property
    def is_valid_call(self) -> bool:
        return self.kind == "tool_call" and self.invalid_text is None


class Reply(Struct):
    """One of a request's choices."""

    index: int
    blocks: list[Block] = []
    token_count: int = 0
    reasoning_tokens: int = 0
    # None until it has ended.
    finish: Literal["stop", "length"] | None = None
    stop_string: str | None = None

    @property
    def finish_reason(self) -> str | None:
        """Why it ended, in the words of Chat Completions."""
        return "tool_calls" if self.finish == "stop" and self.of_kind("tool_call") else self.finish

    def of_kind(self, kind: PartKind) -> list[Block]:
        return [block for block in self.blocks if block.kind == kind]


class ReplyListener:
    """Is told of replies as they grow. This one does nothing, as suits a whole response.

    Each block is opened, added to and closed before the reply's next one opens.
    """

    def open(self, reply: Reply, block: Block) -> None:
        pass

    def add(self, reply: Reply, block: Block, text: str, logprobs: list[Raw]) -> None:
        pass

    def close(self, reply: Reply, block: Block) -> None:
        pass

    def finish(self, reply: Reply) -> None:
        pass


def fresh_id(prefix: str) -> str:
    return prefix + secrets.token_hex(12)


def invalidating_suffix(arguments: str) -> str:
    """Return what to add to the arguments of a broken call, so that no agent takes it for valid.

    The part that was read may parse by itself, and many agents take no arguments for `{}`.
    """
    try:
        msgspec.json.decode(arguments.strip() or "{}", type=Raw)
    except msgspec.DecodeError:
        return ""
    return _BROKEN
