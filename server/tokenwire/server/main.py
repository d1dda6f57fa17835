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

import uvloop

from tokenwire.engine import Tokenizer
from tokenwire.engine.unstable import load
from tokenwire.server.cluster.supervisor import Supervisor
from tokenwire.server.errors import StartError
from tokenwire.server.process import Server
from tokenwire.server.settings import Settings
from tokenwire.server.system.addresses import check_free
from tokenwire.server.system.malloc import use_one_arena
from tokenwire.server.telemetry.logs import configure_logs
from tokenwire.server.telemetry.metrics import exposing

_log = logging.getLogger(__name__)


def serve(settings: Settings, specs: Sequence[str]) -> None:
    if sys.byteorder != "little":
        raise StartError("the server sends arrays as they lie in memory, so needs little-endian")
    if settings.processes > 1 and settings.listen.startswith("unix:"):
        raise StartError("--processes needs a TCP port: processes cannot share a Unix socket")
    use_one_arena()
    configure_logs(settings)
    # Addresses first, since loading can take a while.
    settings = replace(
        settings,
        listen=check_free(settings.listen),
        metrics_listen=settings.metrics_listen and check_free(settings.metrics_listen),
    )
    if settings.metrics_listen == settings.listen:
        raise StartError("--metrics-listen needs a port of its own")
    uvloop.run(_run(settings, _assemble(settings, specs)))


def _assemble(settings: Settings, specs: Sequence[str]) -> Server | Supervisor:
    tokenizers: dict[str, Tokenizer] = {}
    for name, source in map(name_and_source, specs):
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
    snapshot = pickle.dumps(tokenizers)
    if settings.processes > 1:
        return Supervisor(settings, snapshot)
    return Server(settings, tokenizers, snapshot)


async def _run(settings: Settings, server: Server | Supervisor) -> None:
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
                "metrics": settings.metrics_listen,
                "processes": settings.processes,
                "workers": settings.workers,
            }
            _log.info("serving", extra=facts)
            await stop.wait()
            _log.info("draining")
    _log.info("stopped")


def name_and_source(spec: str) -> tuple[str, str]:
    """Split `[NAME=]SOURCE`. Callers see names, so a default one never gives a path away."""
    name, equals, source = spec.partition("=")
    if name and equals and not Path(spec).exists():
        return name, source
    path = Path(spec)
    if path.is_dir():
        return path.absolute().name, spec
    if path.exists():
        return (path.absolute().parent.name if path.stem == "tokenizer" else path.stem), spec
    return spec.partition("@")[0], spec
