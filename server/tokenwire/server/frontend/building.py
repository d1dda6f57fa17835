"""Builds a reply block by block, and tells a listener of each change."""

from tokenwire.engine import PartKind
from tokenwire.server.frontend.logprobs import LogprobCollector
from tokenwire.server.frontend.replies import Reply, ReplyBlock, ReplyListener


class ReplyBuilder:
    """Adds blocks to one reply, with at most one block open at a time."""

    def __init__(
        self, reply: Reply, listener: ReplyListener, logprobs: LogprobCollector | None
    ) -> None:
        self._reply, self._listener, self._logprobs = reply, listener, logprobs
        # The block that is open.
        self.block: ReplyBlock | None = None

    def open(self, block: ReplyBlock) -> ReplyBlock:
        """Close the open block, if any, and then add and return this new one."""
        self.close()
        self._reply.blocks.append(block)
        self.block = block
        self._listener.open(self._reply, block)
        return block

    def write(self, kind: PartKind, text: str) -> None:
        """Add text to the open block, or to a new block if the open one is of another kind."""
        block, logprobs = self.block, []
        if not block or block.kind != kind:
            block = self.open(ReplyBlock(kind))
        if self._logprobs and kind == "content":
            logprobs = self._logprobs.release(text, is_first=not block.data)
            block.logprobs += logprobs
        block.data += text.encode()
        self._listener.add(self._reply, block, text, logprobs)

    def close(self) -> None:
        """Close the open block, if there is one."""
        if block := self.block:
            self.block, block.is_closed = None, True
            self._listener.close(self._reply, block)

    def finish(self, stop_string: str | None, *, hit_limit: bool) -> None:
        """End the reply. `hit_limit` says that the token limit ended it."""
        if self.block:
            self.block.is_cut = hit_limit
        self.close()
        self._reply.finish, self._reply.stop_string = "length" if hit_limit else "stop", stop_string
        self._listener.finish(self._reply)


def replay(reply: Reply, listener: ReplyListener) -> None:
    """Tell a listener of a finished reply, as if each of its blocks had come at once."""
    for block in reply.blocks:
        listener.open(reply, ReplyBlock(block.kind, id=block.id, name=block.name))
        if block.data:
            listener.add(reply, block, block.text, block.logprobs)
        listener.close(reply, block)
    listener.finish(reply)
