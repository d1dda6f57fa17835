"""Running h2corn, the ASGI host, from binding its port to closing it. Only this module knows it."""

import asyncio
import contextlib
import importlib
import logging
import os
import socket
import sys
import threading
from collections.abc import Iterator
from typing import Any

from h2corn import Config, Server

from tokenwire.server.errors import StartError
from tokenwire.server.listeners.http.app import Application
from tokenwire.server.settings import Settings
from tokenwire.server.system.addresses import host_and_port
from tokenwire.server.system.secrets import Tls

_MIB = 2**20
_HEAD_BYTES, _BACKLOG = 2**16, 4096
# The seconds for which a caller may go silent inside its headers, and inside a body.
_HEAD_SILENCE, _BODY_SILENCE = 10.0, 60.0
# The longest timeout, in seconds. A setting may be `inf`, but the host takes only finite times, and
# TCP takes only 31 bits of milliseconds.
_LONGEST = 1e6


class HttpListener:
    """The `Listener` for `--http-listen`."""

    def __init__(
        self, settings: Settings, tls: Tls | None, application: Application, max_connections: int
    ) -> None:
        self._options = _options(settings, max_connections)
        self._settings, self._tls, self._application = settings, tls, application
        self.address = str(settings.http_listen)
        # The socket stays open if the host ends, so callers wait in its backlog for the next host.
        self._socket: socket.socket | None = None
        self._server: Server
        self._serving: asyncio.Task[None]

    async def open(self) -> None:
        """Start the host and wait until it accepts connections, or raise StartError."""
        # No setting turns the host's banner off, and it would be in neither of our log formats.
        vars(importlib.import_module("h2corn._lib"))["emit_banner"] = lambda *_: None
        logging.getLogger("asyncio").addFilter(_ONCE_FOR_EACH_ERROR)
        try:
            with _tls_options(self._tls) as tls:
                config = Config(bind=(self._bind(),), **self._options, **tls)
                self._server = Server(self._application, config)
                self._serving = asyncio.create_task(self._server.serve())
                try:
                    await self._server.wait_started()
                except Exception:
                    # The task has the same error, which asyncio logs unless it is awaited.
                    await self._serving
                    raise
        except (OSError, ValueError) as error:
            raise StartError(f"cannot listen on {self.address}: {error}") from None

    async def wait_ended(self) -> BaseException | None:
        """Wait until the host ends, and return its error. One failed `accept` ends it."""
        await asyncio.wait([self._serving])
        return self._serving.exception()

    async def close(self, grace: float) -> None:
        """Stop the host, and wait up to `grace` seconds for its connections to end."""
        self._server.shutdown()
        await asyncio.wait([self._serving], timeout=grace)
        if self._socket:
            self._socket.close()

    def exit_if_still_running(self) -> None:
        """End this process at once if the host is still running after `close`.

        A caller who does not read can cause that. Closing the loop would cancel the host's tasks,
        and the host can then spin forever.
        """
        if not self._serving.done():
            os._exit(0)

    def _bind(self) -> str:
        """Return the address in the host's terms, and open our socket for it if that is TCP."""
        if self.address.startswith("unix:"):
            return self.address
        self._socket = self._socket or _tcp_socket(self.address, self._settings)
        return f"fd://{self._socket.fileno()}"


class _OnceForEachError(logging.Filter):
    """A log filter that drops the repeats of an OSError.

    A host that fails leaves the same error in hundreds of futures, and asyncio logs each of them.
    """

    _last: object = None

    def filter(self, record: logging.LogRecord) -> bool:
        error = record.exc_info and record.exc_info[1]
        if not isinstance(error, OSError):
            return True
        is_new, self._last = error is not self._last, error
        return is_new


_ONCE_FOR_EACH_ERROR = _OnceForEachError()


def _tcp_socket(address: str, settings: Settings) -> socket.socket:
    """Return a listening socket with options that the host lacks. Its connections inherit them."""
    family, *_, target = socket.getaddrinfo(*host_and_port(address), type=socket.SOCK_STREAM)[0]
    dual = family == socket.AF_INET6 and target[0] == "::"
    listener = socket.create_server(
        target,
        family=family,
        backlog=_BACKLOG,
        reuse_port=settings.processes > 1,
        dualstack_ipv6=dual,
    )
    if sys.platform == "linux":
        # Nothing else ends an HTTP/1.1 connection whose caller has stopped reading its response.
        milliseconds = round(2000 * min(settings.idle_timeout, _LONGEST))
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, milliseconds)
    return listener


def _options(settings: Settings, max_connections: int) -> dict[str, Any]:
    idle = min(settings.idle_timeout, _LONGEST)
    return {
        "grpc": True,
        "lifespan": "off",
        "access_log": False,
        "log_format": settings.log_format.value,
        # One thread keeps up with one loop, and a second would only be woken for nothing.
        "runtime_threads": 1,
        # Further callers wait in the backlog.
        "limit_connections": max_connections,
        "max_concurrent_streams": max(settings.max_open_sequences, 1024),
        # The application refuses a large body itself, in the caller's own protocol.
        "max_request_body_size": 0,
        "limit_request_head_size": _HEAD_BYTES,
        "limit_request_field_size": _HEAD_BYTES,
        "h2_max_header_list_size": _HEAD_BYTES,
        "h2_max_header_block_size": _HEAD_BYTES,
        # By default the two windows are equal, so one stream that we are not reading would stall
        # all others on its connection.
        "h2_initial_stream_window_size": _MIB,
        "h2_initial_connection_window_size": 64 * _MIB,
        "timeout_request_header": min(_HEAD_SILENCE, idle),
        "timeout_request_body_idle": min(_BODY_SILENCE, idle),
        # These are longer than the gate's idle timeout, which should come first since it sends a
        # status.
        "h2_timeout_response_stall": 2 * idle,
        "h2_timeout_write": 2 * idle,
        "timeout_graceful_shutdown": min(settings.drain_timeout, _LONGEST),
    }


@contextlib.contextmanager
def _tls_options(tls: Tls | None) -> Iterator[dict[str, Any]]:
    """Yield the host's options for TLS, whose paths are valid only during the block."""
    with contextlib.ExitStack() as stack:
        options = {}
        if tls:
            pems = {"certfile": tls.cert, "keyfile": tls.key, "ca_certs": tls.client_ca}
            options = {
                name: stack.enter_context(_as_path(pem)) for name, pem in pems.items() if pem
            }
            options["cert_reqs"] = "required" if tls.client_ca else "none"
        yield options


@contextlib.contextmanager
def _as_path(content: bytes) -> Iterator[str]:
    """Yield the path of a pipe from which `content` can be read once.

    The host takes only paths. But we read the secret files only at the start, and never write a
    secret to disk.
    """
    reading, writing = os.pipe()

    def write() -> None:
        with contextlib.suppress(BrokenPipeError), os.fdopen(writing, "wb") as pipe:
            pipe.write(content)

    threading.Thread(target=write).start()
    try:
        yield f"/dev/fd/{reading}"
    finally:
        os.close(reading)
