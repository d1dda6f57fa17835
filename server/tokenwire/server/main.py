"""`tokenwire serve`, once its flags are read: load, listen, and stop on a signal."""

import asyncio
import logging
import os
import pickle
import signal
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import uvloop

from tokenwire.engine import Tokenizer
from tokenwire.engine.unstable import DEFAULT_SOURCE, load
from tokenwire.server.cluster.supervisor import Supervisor
from tokenwire.server.core.catalog import Catalog
from tokenwire.server.errors import StartError
from tokenwire.server.process import ServingProcess
from tokenwire.server.settings import Settings
from tokenwire.server.system.addresses import check_free
from tokenwire.server.system.malloc import use_one_arena
from tokenwire.server.system.secrets import Secrets, read_secrets
from tokenwire.server.telemetry.logs import configure_logs
from tokenwire.server.telemetry.prometheus import exposing

_log = logging.getLogger(__name__)


def serve(settings: Settings) -> None:
    secrets = read_secrets(settings)
    if sys.byteorder != "little":
        raise StartError("the server sends arrays as they lie in memory, so needs little-endian")
    use_one_arena()
    configure_logs(settings)
    # Addresses first, since loading can take a while.
    settings = _with_free_addresses(settings)
    uvloop.run(_run(settings, _assemble(settings, secrets)))


def _with_free_addresses(settings: Settings) -> Settings:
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


def _assemble(settings: Settings, secrets: Secrets) -> ServingProcess | Supervisor:
    catalog = Catalog(_load(settings.tokenizer or [DEFAULT_SOURCE]), settings.max_reply_bytes)
    if settings.processes > 1:
        return Supervisor(settings, secrets, pickle.dumps(catalog))
    return ServingProcess(settings, secrets, catalog, pickle.dumps(catalog))


def _load(arguments: Sequence[str]) -> dict[str, Tokenizer]:
    tokenizers: dict[str, Tokenizer] = {}
    for name, source in map(name_and_source, arguments):
        if name in tokenizers:
            raise StartError(f"two tokenizers are named {name}: tell them apart with NAME=SOURCE")
        tokenizers[name] = load(source)
    for name, tokenizer in tokenizers.items():
        facts = {"tokenizer": name, "fingerprint": tokenizer.fingerprint}
        if tokenizer.compiled:
            _log.info("loaded", extra=facts | {"compiled": True})
        else:
            slow = {"compiled": False, "reason": tokenizer.why_not_compiled}
            _log.warning("loaded on the slow path", extra=facts | slow)
    return tokenizers


async def _run(settings: Settings, server: ServingProcess | Supervisor) -> None:
    stop = asyncio.Event()

    def on_signal(number: int) -> None:
        if stop.is_set():  # the first signal drains, and the second does not wait
            os._exit(128 + number)
        stop.set()

    for number in signal.SIGINT, signal.SIGTERM:
        asyncio.get_running_loop().add_signal_handler(number, on_signal, number)
    with exposing(settings.metrics_listen, server.read_metrics):
        async with server.running():
            facts = {
                "listen": settings.listen,
                "http": _url(settings),
                "metrics": settings.metrics_listen,
                "processes": settings.processes,
                "workers": settings.pool_size,
            }
            _log.info("serving", extra=facts)
            await stop.wait()
            _log.info("draining")
    _log.info("stopped")


def _url(settings: Settings) -> str | None:
    address = settings.http_listen
    if not address or address.startswith("unix:"):
        return address
    return f"{'https' if settings.tls_cert else 'http'}://{address}/"


def name_and_source(argument: str) -> tuple[str, str]:
    """Split `[NAME=]SOURCE`. Callers see names, so a default one never gives a path away."""
    name, equals, source = argument.partition("=")
    if name and equals and not Path(argument).exists():
        return name, source
    path = Path(argument)
    if path.is_dir():
        return path.absolute().name, argument
    if path.exists():
        return (path.absolute().parent.name if path.stem == "tokenizer" else path.stem), argument
    return argument.partition("@")[0], argument
