"""The limits on open sequences, `--max-open-sequences` and `--max-sequence-bytes`."""

import asyncio
from collections import deque
from dataclasses import dataclass, field
from weakref import WeakValueDictionary

from tokenwire.engine.unstable import ToolSchemas
from tokenwire.server.errors import Code, StatusError, over_limit
from tokenwire.server.settings import Settings


@dataclass
class SequenceLimits:
    """The number and size of the sequences open in this process, and the tools they share."""

    settings: Settings
    count: int = 0
    size: int = 0
    # Only one long list of tools is parsed at a time, because parsing takes many times the list's
    # size in memory before any of that is reserved.
    reading_tools: asyncio.Lock = field(default_factory=asyncio.Lock)
    # Parsed tools that are still in use, by a hash of their JSON. `recent_tools` keeps the latest
    # small ones in use, since an agent sends the same tools on its next turn.
    tools: WeakValueDictionary[bytes, ToolSchemas] = field(default_factory=WeakValueDictionary)
    recent_tools: deque[ToolSchemas] = field(default_factory=lambda: deque(maxlen=32))

    def reserve(self, size: int, sequences: int = 1) -> None:
        """Count `size` more bytes and that many more sequences, or raise if there is no room.

        An open sequence whose size has changed passes the difference, with `sequences=0`.
        """
        limits = self.settings
        if size > limits.max_sequence_bytes:
            what = f"the stops and tools take {size:,} bytes"
            raise over_limit(what, limits.max_sequence_bytes, "--max-sequence-bytes", "use fewer")
        is_full = self.count + sequences > limits.max_open_sequences
        if is_full or self.size + size > limits.max_sequence_bytes:
            flag = "--max-open-sequences" if is_full else "--max-sequence-bytes"
            message = f"the server is at {flag}: try again when sequences have finished"
            raise StatusError(Code.RESOURCE_EXHAUSTED, message)
        self.count += sequences
        self.size += size

    def release(self, size: int) -> None:
        """Stop counting one sequence, which had reserved `size` bytes in all."""
        self.count -= 1
        self.size -= size
