"""The tokenizers that a process serves, by name."""

from functools import lru_cache

from tokenwire.engine import Tokenizer
from tokenwire.server.core.plan import Plan
from tokenwire.server.errors import Code, StatusError
from tokenwire.server.settings import Limits
from tokenwire.v1 import tokenizer_pb2 as pb

_CACHED_PLANS = 256


class Catalog:
    def __init__(self, tokenizers: dict[str, Tokenizer], limits: Limits) -> None:
        self.tokenizers = tokenizers
        self.limits = limits
        self._default = next(iter(tokenizers))
        # Callers send the same few options again and again.
        self.plan = lru_cache(_CACHED_PLANS)(self._plan)
        # Whatever the engine builds on first use is built now, and not on a caller's time.
        for tokenizer in tokenizers.values():
            tokenizer.decode(tokenizer.encode_ids(""))

    def name(self, asked: str) -> str:
        """The configured name that a request's `tokenizer` field means."""
        if asked in self.tokenizers:
            return asked
        if not asked:
            return self._default
        names = ", ".join(self.tokenizers)
        raise StatusError(
            Code.NOT_FOUND, f"no tokenizer is named {asked[:100]!r}; there is {names}"
        )

    def find(self, asked: str) -> Tokenizer:
        return self.tokenizers[self.name(asked)]

    def _plan(self, name: str, options: bytes) -> Plan:
        """The plan for a serialized EncodeOptions."""
        message = pb.EncodeOptions.FromString(options)
        return Plan(self.find(name), message, self.limits.max_reply_bytes)
