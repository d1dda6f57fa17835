"""Running `tokenwire serve`: load the tokenizers, listen, reload, and stop on a signal."""

import asyncio
import logging
import os
import signal
import sys
from dataclasses import asdict, replace
from functools import partial
from typing import Any

import uvloop

from tokenwire.server.cluster.supervisor import Supervisor
from tokenwire.server.config import unknown_variables
from tokenwire.server.errors import StartError
from tokenwire.server.loading import load_in_this_process
from tokenwire.server.process import ServingProcess
from tokenwire.server.reloading import POLLING_INTERVAL, Reloader
from tokenwire.server.rollouts.database import check_database
from tokenwire.server.settings import Settings
from tokenwire.server.system.addresses import check_free
from tokenwire.server.system.descriptors import raise_descriptor_limit
from tokenwire.server.system.malloc import use_one_arena
from tokenwire.server.system.periodic import keep_doing
from tokenwire.server.system.secrets import read_secrets
from tokenwire.server.telemetry.logs import configure_logs
from tokenwire.server.telemetry.metrics import Reading
from tokenwire.server.telemetry.prometheus import exposing

_log = logging.getLogger(__name__)


def serve(settings: Settings) -> None:
    """Run the server until SIGINT or SIGTERM stops it. Raise StartError if it cannot start."""
    secrets = read_secrets(settings)
    if sys.byteorder != "little":
        raise StartError("the server sends arrays as they lie in memory, so needs little-endian")
    use_one_arena()
    raise_descriptor_limit()
    configure_logs(settings)
    for facts in unknown_variables():
        _log.warning("unknown variable", extra=facts)
    check_database(settings)
    # The addresses are checked first, since loading can take a while.
    settings, reloader = _with_free_addresses(settings), Reloader(settings)
    signal.signal(signal.SIGHUP, lambda *_: reloader.ask())
    options = reloader.options_of(reloader.sources)
    tokenizers = load_in_this_process(reloader.sources)
    reloader.keys = {name: tokenizer.fingerprint for name, tokenizer in tokenizers.items()}
    kind = Supervisor if settings.processes > 1 else ServingProcess
    server = kind(settings, secrets, tokenizers, options)
    uvloop.run(_run(settings, server, reloader))


def _with_free_addresses(settings: Settings) -> Settings:
    """Check that every address is free, and return the settings with each port 0 replaced."""
    taken: dict[str, Any] = {}
    for name in "listen", "http_listen", "metrics_listen":
        if not (address := getattr(settings, name)) and name != "listen":
            continue
        if settings.processes > 1 and address.startswith("unix:"):
            raise StartError("--processes needs a TCP port: processes cannot share a Unix socket")
        if (address := check_free(address)) in taken.values():
            raise StartError(f"--{name.replace('_', '-')} needs a port of its own")
        taken[name] = address
    return replace(settings, **taken)


async def _run(settings: Settings, server: ServingProcess | Supervisor, reloader: Reloader) -> None:
    stop = asyncio.Event()

    def on_signal(number: int) -> None:
        if stop.is_set():  # The first signal starts the drain, and a second one exits at once.
            os._exit(128 + number)
        stop.set()

    async def read_metrics() -> Reading:
        reloader.write_metrics(reading := await server.read_metrics())
        return reading

    for number in signal.SIGINT, signal.SIGTERM:
        asyncio.get_running_loop().add_signal_handler(number, on_signal, number)
    async with (
        exposing(settings.metrics_listen, read_metrics),
        server.running(),
        keep_doing(partial(reloader.poll, server.adopt), POLLING_INTERVAL),
    ):
        _log.info("settings", extra=asdict(replace(settings, workers=settings.pool_size)))
        facts = {"listen": settings.listen, "http": _url(settings)}
        _log.info("serving", extra=facts | {"metrics": settings.metrics_listen})
        await stop.wait()
        _log.info("draining")
    _log.info("stopped")
    if isinstance(server, ServingProcess):
        server.exit_if_stuck()


def _url(settings: Settings) -> str | None:
    """Return the HTTP port's URL for the log, or its plain address if it is a Unix socket."""
    address = settings.http_listen
    if not address or address.startswith("unix:"):
        return address
    return f"{'https' if settings.tls_cert else 'http'}://{address}/"
