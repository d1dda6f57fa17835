"""The tokenizers that a process serves.

A call turns its name into an entry once, and its tasks and sequences hold that entry. So a reload
only changes what names mean. No entry is part of a cycle, so an old one is freed with its last
holder even though `gc.freeze` has hidden it.
"""

from collections.abc import Mapping
from functools import cached_property, lru_cache, partial
from weakref import WeakValueDictionary

from tokenwire.engine import Tokenizer
from tokenwire.engine.unstable import decoding_digest
from tokenwire.server.core.plan import Plan
from tokenwire.server.errors import Code, StatusError
from tokenwire.server.sources import Options

_CACHED_PLANS = 256


class Entry:
    """One loaded tokenizer. Its key, the fingerprint, means the same one in every process."""

    def __init__(self, tokenizer: Tokenizer, max_reply_bytes: int) -> None:
        self.key = tokenizer.fingerprint
        self.tokenizer, self.max_reply_bytes = tokenizer, max_reply_bytes
        # Callers send the same few options again and again.
        self.plan = lru_cache(_CACHED_PLANS)(partial(Plan, tokenizer, max_reply_bytes))

    @cached_property
    def decoding_key(self) -> str:
        """All that plain text depends on. An edit to a template or a config leaves it as it is."""
        return decoding_digest(self.tokenizer)

    def check_pin(self, pinned: str, *, plain: bool = False) -> None:
        if pinned and pinned != self.key and not (plain and pinned == self.decoding_key):
            message = f"this server has other files under that name, with fingerprint {self.key}"
            raise StatusError(Code.FAILED_PRECONDITION, message)


class Catalog:
    def __init__(self, entries: Mapping[str, Entry], options: Mapping[str, Options]) -> None:
        # By key: those that are served, and those that something still holds.
        self.live: WeakValueDictionary[str, Entry] = WeakValueDictionary()
        self.replace(entries, options)

    def replace(self, entries: Mapping[str, Entry], options: Mapping[str, Options]) -> None:
        """Serve these from now on. Both are by name."""
        self.live.update({entry.key: entry for entry in entries.values()})
        self.by_name, self.options = dict(entries), options
        # The configured name that each name and each alias means.
        self.names = {name: name for name in entries}
        self.names |= {alias: name for name, each in options.items() for alias in each.aliases}
        self._default = next(iter(entries), "")

    def name(self, asked: str) -> str:
        """The configured name that a request means. An empty one is the first."""
        if asked in self.names:
            return self.names[asked]
        if not asked:
            return self._default
        names = ", ".join(self.by_name)
        message = f"no tokenizer is named {asked[:100]!r}; there is {names}"
        raise StatusError(Code.NOT_FOUND, message, "model")

    def find(self, asked: str) -> Entry:
        return self.by_name[self.name(asked)]
