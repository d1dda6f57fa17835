"""Reloading the tokenizers on SIGHUP, or when the config file changes.

A reload that fails is logged and changes nothing, so the old tokenizers go on being served.
"""

import asyncio
import logging
import math
import time
from collections import Counter
from collections.abc import Awaitable, Callable
from pathlib import Path

from tokenwire.server.config import Config, default_sources, read_config
from tokenwire.server.errors import StartError
from tokenwire.server.loading import TokenizerSet, load_in_child
from tokenwire.server.settings import Settings
from tokenwire.server.sources import Options, Paths, Sources, from_arguments, upstream_of
from tokenwire.server.system.secrets import read_token_file
from tokenwire.server.telemetry.metrics import Reading

_log = logging.getLogger(__name__)

# The file is polled and not watched, so it may be replaced in any way, even by changing a link.
POLLING_INTERVAL = 0.5
# A changed source that fails to load is retried at this interval. A model's files may arrive after
# the config that names them, and the Hub may be down for a while.
RETRY_INTERVAL = 15.0


class Reloader:
    """The sources that are being served, and the logic of when to load which of them again."""

    def __init__(self, settings: Settings) -> None:
        self._settings, self._path, self._paths = settings, settings.config, Paths()
        # If `--tokenizer` or its variable is given, all of the file's tokenizers are ignored.
        self._given = from_arguments(settings.tokenizer or ())
        self._at_start = config = self._read()
        self.sources = self._resolved(self._given or config.sources or default_sources())
        # Each name's fingerprint, once they are loaded.
        self.keys: dict[str, str] = {}
        # What reading the file gave at the last poll, and at the last attempt to reload.
        self._seen: Config | StartError = config
        self._tried: Config | StartError = config
        self._is_asked = False
        self._retry_at = math.inf
        self._outcomes = Counter(ok=0, failed=0)

    def ask(self) -> None:
        """Make the next poll load every source again, whether it has changed or not."""
        self._is_asked = True

    async def poll(self, adopt: Callable[[TokenizerSet], Awaitable[None]]) -> None:
        """Read the config file, and reload if a reload is due. `adopt` is given the new set."""
        is_asked, self._is_asked = self._is_asked, False
        if not (is_asked or self._path):
            return
        before = self._seen
        config: Config | StartError
        try:
            self._seen = config = await asyncio.to_thread(self._read)
        except StartError as error:
            self._seen = config = error
        # A change counts once two polls in a row agree on it, since a poll may catch the file half
        # written.
        is_due = not _same(config, self._tried) or time.monotonic() >= self._retry_at
        if is_asked or (is_due and _same(config, before)):
            self._tried, self._retry_at = config, math.inf
            try:
                if isinstance(config, StartError):
                    raise config
                await self._reload(config, adopt, everything=is_asked)
            except Exception as error:
                self._outcomes["failed"] += 1
                if isinstance(config, Config) and self._is_pending(config):
                    self._retry_at = time.monotonic() + RETRY_INTERVAL
                is_bug = not isinstance(error, StartError)
                _log.error("reload failed", extra={"cause": str(error)}, exc_info=is_bug)

    def write_metrics(self, reading: Reading) -> None:
        """Put the counts of reloads and each tokenizer's fingerprint into a reading."""
        for outcome, count in self._outcomes.items():
            reading["reloads", "_total", (("outcome", outcome),)] = count
        for name, key in self.keys.items():
            reading["tokenizer_info", "", (("tokenizer", name), ("fingerprint", key))] = 1

    def options_of(self, sources: Sources) -> dict[str, Options]:
        """Return each name's options, with the flags' upstream and with the upstreams' tokens."""
        settings, options = self._settings, {name: each.options for name, each in sources.items()}
        flags = settings.upstream, settings.upstream_api, settings.upstream_token_file
        if upstream := upstream_of(*flags):
            first = next(iter(options))
            options[first] = options[first]._replace(upstream=upstream)
        for name, each in options.items():
            if (upstream := each.upstream) and not settings.http_listen:
                raise StartError(f"{name} has an upstream, but the chat APIs need --http-listen")
            if upstream and upstream.token_file:
                token = read_token_file(upstream.token_file)
                options[name] = each._replace(upstream=upstream._replace(token=token))
        return options

    def _read(self) -> Config:
        return read_config(self._path, self._paths) if self._path else Config({}, {})

    def _resolved(self, sources: Sources) -> Sources:
        """Make the paths among the flags' sources absolute, as the file's already are."""
        return {
            name: each._replace(location=self._paths.resolve(each.location, Path()))
            for name, each in sources.items()
        }

    async def _reload(
        self, config: Config, adopt: Callable[[TokenizerSet], Awaitable[None]], *, everything: bool
    ) -> None:
        """Load the sources that have changed, or with `everything` all of them, and serve them."""
        sources = self._resolved(self._wanted(config))
        stale = {
            n: each for n, each in sources.items() if everything or each != self.sources.get(n)
        }
        options = await asyncio.to_thread(self.options_of, sources)
        loaded, pickles = await load_in_child(stale, self.keys.values())
        keys = {name: loaded.get(name) or self.keys[name] for name in sources}
        await adopt(TokenizerSet(keys, pickles, options))
        self.sources, self.keys = sources, keys
        self._outcomes["ok"] += 1
        _log.info("reloaded", extra={"tokenizers": keys})
        old, new = self._at_start.settings, config.settings
        if changed := sorted(name for name in old | new if old.get(name) != new.get(name)):
            _log.warning("these settings change only at a restart", extra={"settings": changed})

    def _is_pending(self, config: Config) -> bool:
        """Return whether the file asks for other sources than the ones that are served."""
        return not self._given and config.sources not in ({}, self.sources)

    def _wanted(self, config: Config) -> Sources:
        """Return the sources to serve under this config. A file may not drop all that it named."""
        if sources := self._given or config.sources:
            return sources
        if self._at_start.sources:
            raise StartError(f"{self._path} names no tokenizer")
        return self.sources


def _same(one: Config | StartError, other: Config | StartError) -> bool:
    """Return whether two readings of the file are equal, even in the order of their tokenizers.

    The order matters because the first tokenizer is the default.
    """
    return repr(one) == repr(other)
