"""The tokenizers that a process serves.

A call turns its name into an entry once, and its tasks and sequences hold that entry. No entry is
part of a cycle, so one is freed with its last holder even though `gc.freeze` has hidden it.
"""

from collections.abc import Mapping
from functools import lru_cache, partial
from typing import Any

from tokenwire.engine import Tokenizer
from tokenwire.server.core.plan import Plan
from tokenwire.server.errors import Code, StatusError

_CACHED_PLANS = 256


class Entry:
    """One loaded tokenizer. Its key means the same tokenizer in every process."""

    def __init__(self, tokenizer: Tokenizer, max_reply_bytes: int) -> None:
        self.key = tokenizer.fingerprint
        self.tokenizer, self.max_reply_bytes = tokenizer, max_reply_bytes
        # Callers send the same few options again and again.
        self.plan = lru_cache(_CACHED_PLANS)(partial(Plan, tokenizer, max_reply_bytes))
        # Whatever the engine builds on first use is built now, and not on a caller's time.
        tokenizer.decode(tokenizer.encode_ids(""))

    def __reduce__(self) -> tuple[Any, ...]:
        return Entry, (self.tokenizer, self.max_reply_bytes)


class Catalog:
    """It pickles, so that a new process gets these very tokenizers and reads no file."""

    def __init__(self, tokenizers: Mapping[str, Tokenizer], max_reply_bytes: int) -> None:
        distinct = {tokenizer.fingerprint: tokenizer for tokenizer in tokenizers.values()}
        self.by_key = {key: Entry(each, max_reply_bytes) for key, each in distinct.items()}
        self.by_name = {name: self.by_key[each.fingerprint] for name, each in tokenizers.items()}
        self._default = next(iter(tokenizers))

    def name(self, asked: str) -> str:
        """The configured name that a request means. An empty one is the first."""
        if asked in self.by_name:
            return asked
        if not asked:
            return self._default
        names = ", ".join(self.by_name)
        raise StatusError(
            Code.NOT_FOUND, f"no tokenizer is named {asked[:100]!r}; there is {names}"
        )

    def find(self, asked: str) -> Entry:
        return self.by_name.get(asked or self._default) or self.by_name[self.name(asked)]
