"""The tokenizers that a process serves, by name and by fingerprint.

A call looks its tokenizer's name up once, and its tasks and sequences then hold the entry. So a
reload only changes what the names mean, and work in progress keeps its old entry.

No entry may be part of a reference cycle. `gc.freeze` hides entries from the garbage collector, so
only reference counting can free an old one.
"""

from collections.abc import Mapping
from functools import cached_property, lru_cache, partial
from weakref import WeakValueDictionary

from tokenwire.engine import Tokenizer
from tokenwire.engine.unstable import decoding_digest
from tokenwire.server.core.plan import EncodingPlan
from tokenwire.server.errors import Code, StatusError
from tokenwire.server.sources import Options

_CACHED_PLANS = 256


class Entry:
    """One loaded tokenizer. Its `key` is its fingerprint, which identifies it in every process."""

    def __init__(self, tokenizer: Tokenizer, max_reply_bytes: int) -> None:
        self.key = tokenizer.fingerprint
        self.tokenizer, self.max_reply_bytes = tokenizer, max_reply_bytes
        # Plans are cached, because callers send the same few options again and again.
        self.plan = lru_cache(_CACHED_PLANS)(partial(EncodingPlan, tokenizer, max_reply_bytes))

    @cached_property
    def decoding_key(self) -> str:
        """A digest of all that decoded text depends on. It ignores templates and configs."""
        return decoding_digest(self.tokenizer)

    def check_pin(self, pinned: str, *, plain: bool = False) -> None:
        """Raise FAILED_PRECONDITION if the caller pinned a fingerprint that is not this entry's.

        With `plain`, which is for a stream of plain text, the `decoding_key` is accepted too.
        """
        if pinned and pinned != self.key and not (plain and pinned == self.decoding_key):
            message = f"this server has other files under that name, with fingerprint {self.key}"
            raise StatusError(Code.FAILED_PRECONDITION, message)


class Catalog:
    """The entry and the options that each tokenizer's name means at present."""

    def __init__(self, entries: Mapping[str, Entry], options: Mapping[str, Options]) -> None:
        # Every entry that is served, or that a call still holds, by its key.
        self.live: WeakValueDictionary[str, Entry] = WeakValueDictionary()
        self.replace(entries, options)

    def replace(self, entries: Mapping[str, Entry], options: Mapping[str, Options]) -> None:
        """Serve these entries with these options from now on. Both mappings are keyed by name."""
        self.live.update({entry.key: entry for entry in entries.values()})
        self.by_name, self.options = dict(entries), options
        # The configured name that each name and each alias means.
        self.names = {name: name for name in entries}
        self.names |= {alias: name for name, each in options.items() for alias in each.aliases}
        self._default = next(iter(entries), "")

    def name(self, asked: str) -> str:
        """Return the configured name for a name or an alias. "" means the first tokenizer."""
        if asked in self.names:
            return self.names[asked]
        if not asked:
            return self._default
        names = ", ".join(self.by_name)
        message = f"no tokenizer is named {asked[:100]!r}; there is {names}"
        raise StatusError(Code.NOT_FOUND, message, "model")

    def find(self, asked: str) -> Entry:
        """Return the entry for a name or an alias, or raise NOT_FOUND."""
        return self.by_name[self.name(asked)]
