"""The limits on open sequences, which all calls share."""

import asyncio
from collections import deque
from dataclasses import dataclass, field
from weakref import WeakValueDictionary

from tokenwire.engine.unstable import ToolSchemas
from tokenwire.server.errors import Code, StatusError, over_limit
from tokenwire.server.settings import Settings


@dataclass
class SequenceLimits:
    """The sequences open in this process."""

    settings: Settings
    count: int = 0
    size: int = 0
    # Held while a long list of tools is read, which takes many times its size until it is charged.
    reading_tools: asyncio.Lock = field(default_factory=asyncio.Lock)
    # The tools that anything still holds, by a hash of their JSON, and the latest that were read.
    tools: WeakValueDictionary[bytes, ToolSchemas] = field(default_factory=WeakValueDictionary)
    recent_tools: deque[ToolSchemas] = field(default_factory=lambda: deque(maxlen=32))

    def charge(self, size: int, sequences: int = 1) -> None:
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

    def refund(self, size: int) -> None:
        self.count -= 1
        self.size -= size
