"""Declares the server's settings.

Each field of `Settings` is a flag (`--max-stop-ids`), an environment variable
(`TOKENWIRE_MAX_STOP_IDS`) and a key of the config file, and is declared only here.
"""

import re
from dataclasses import dataclass, fields
from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import Annotated, Any, get_args

import msgspec

from tokenwire.engine.unstable import DEFAULT_SOURCE, usable_cores
from tokenwire.server.errors import StartError

_MIB = 2**20
_SIZE = re.compile(r"(?i)\s*(\d+(?:\.\d+)?(?=\s*[kmg])|[\d_]*\d)\s*(?:([kmg])(i?))?b?\s*")
# One event loop cannot keep more than about this many workers busy.
_MOST_DEFAULT_WORKERS = 8


@dataclass(frozen=True)
class About:
    """How the help of `serve` shows a setting, and the bounds of its value."""

    help: str
    # The placeholder for the value in the help, such as FILE.
    metavar: str
    group: str | None = None
    least: float | None = None
    most: float | None = None
    # What None means, where that is the default.
    unset: str | None = None

    @property
    def is_size(self) -> bool:
        """Whether the value is a number of bytes, which may be written with a unit."""
        return self.metavar == "SIZE"


_port = partial(About, group="Ports", metavar="ADDRESS")
_processes = partial(About, group="Processes", metavar="N", least=1)
_upstream = partial(About, group="Chat APIs in front of an inference server")
_security = partial(About, group="Security", metavar="FILE")
_monitoring = partial(About, group="Monitoring")
_timeout = partial(About, group="Timeouts", metavar="SECONDS", least=0.01)
_shutdown = partial(About, group="Shutting down", metavar="SECONDS", least=0)
_count = partial(About, group="Limits of each serving process", metavar="N", least=1)
_size = partial(_count, metavar="SIZE")


class UpstreamApi(StrEnum):
    """The kinds of inference server that can be an upstream."""

    vllm = "vllm"
    sglang = "sglang"
    llama_cpp = "llama.cpp"


class LogFormat(StrEnum):
    """The values of `--log-format`."""

    text = "text"
    json = "json"


class LogLevel(StrEnum):
    """The values of `--log-level`."""

    info = "info"
    warning = "warning"
    error = "error"


@dataclass(frozen=True)
class Settings:
    """The settings of `tokenwire serve`, in the order in which its help lists them."""

    config: Annotated[
        Path | None,
        About(
            "Read settings and tokenizers from this TOML file, and reload the tokenizers when it "
            "changes.",
            metavar="FILE",
        ),
    ] = None
    tokenizer: Annotated[
        list[str] | None,
        About(
            "Serve this tokenizer. SOURCE is a tokenizer file of any format, a model folder, a "
            "Hub id with an optional @revision, canine:hashed or canine:codepoint. Repeat the "
            "flag to serve several. The first is the default.",
            metavar="[NAME=]SOURCE",
            unset=DEFAULT_SOURCE,
        ),
    ] = None

    listen: Annotated[str, _port("Serve gRPC at HOST:PORT or unix:PATH.")] = "127.0.0.1:50051"
    http_listen: Annotated[
        str | None,
        _port(
            "Also serve HTTP at this address, with the chat APIs, vLLM's routes, Connect, gRPC "
            "and the playground."
        ),
    ] = None
    max_connection_age: Annotated[
        float | None,
        _port(
            "Ask the clients of --listen to reconnect after this long, so that they find new "
            "replicas.",
            metavar="SECONDS",
            least=0.01,
            unset="never",
        ),
    ] = None

    processes: Annotated[
        int, _processes("Run this many serving processes, which share the ports.")
    ] = 1
    workers: Annotated[
        int | None,
        _processes(
            "Give each serving process this many worker processes for large requests.",
            unset=f"its share of the CPU quota, at most {_MOST_DEFAULT_WORKERS}",
        ),
    ] = None

    upstream: Annotated[
        str | None,
        _upstream(
            "Serve OpenAI's and Anthropic's APIs for the first tokenizer, and let the inference "
            "server at this URL generate. This needs --upstream-api and --http-listen.",
            metavar="URL",
        ),
    ] = None
    upstream_api: Annotated[
        UpstreamApi | None,
        _upstream(
            "Say which kind of inference server --upstream is.", metavar="|".join(UpstreamApi)
        ),
    ] = None
    upstream_token_file: Annotated[
        Path | None,
        _upstream("Send the bearer token in this file to the inference server.", metavar="FILE"),
    ] = None
    upstream_timeout: Annotated[
        float,
        _upstream(
            "Fail a generation if the inference server sends no id for this long.",
            metavar="SECONDS",
            least=0.01,
        ),
    ] = 600
    rollout_db: Annotated[
        Path | None,
        _upstream(
            "Record the calls that are made under /rollouts/ID/ in this SQLite file.",
            metavar="FILE",
        ),
    ] = None

    tls_cert: Annotated[Path | None, _security("Use TLS with this PEM certificate chain.")] = None
    tls_key: Annotated[
        Path | None, _security("Read the PEM private key of --tls-cert from this file.")
    ] = None
    tls_client_ca: Annotated[
        Path | None,
        _security("Require a client certificate that this authority signed (mutual TLS)."),
    ] = None
    token_file: Annotated[
        Path | None,
        _security(
            "Require the bearer token in this file. TOKENWIRE_TOKEN can hold the token instead."
        ),
    ] = None

    metrics_listen: Annotated[
        str | None, _monitoring("Serve Prometheus metrics at this address.", metavar="HOST:PORT")
    ] = None
    log_format: Annotated[
        LogFormat, _monitoring("Write the log in this format.", metavar="|".join(LogFormat))
    ] = LogFormat.text
    log_level: Annotated[
        LogLevel,
        _monitoring("Log only messages that are at least this severe.", metavar="|".join(LogLevel)),
    ] = LogLevel.info

    idle_timeout: Annotated[
        float, _timeout("End a call whose caller neither sends nor reads for this long.")
    ] = 600
    task_timeout: Annotated[
        float, _timeout("Kill a worker that spends this long on one part of a request.")
    ] = 120
    chat_timeout: Annotated[
        float, _timeout("Kill a worker that spends this long on one chat's prompt.")
    ] = 10

    drain_delay: Annotated[
        float,
        _shutdown(
            "After SIGTERM or SIGINT, report NOT_SERVING but keep taking calls for this long."
        ),
    ] = 0
    drain_timeout: Annotated[
        float, _shutdown("After --drain-delay, give the calls in flight this long to finish.")
    ] = 25

    max_request_bytes: Annotated[
        int, _size("Refuse a request that is larger than this.", most=2**31 - 1)
    ] = 32 * _MIB
    max_reply_bytes: Annotated[
        int, _size("Refuse a request whose response would be larger than this.")
    ] = 128 * _MIB
    max_queue_bytes: Annotated[
        int,
        _size(
            "Refuse calls as busy once this many bytes are waiting. The limit applies separately "
            "to arriving requests, queued requests and unread responses."
        ),
    ] = 256 * _MIB
    max_batch_inputs: Annotated[int, _count("Refuse a batch that has more items than this.")] = (
        65_536
    )
    max_stop_strings: Annotated[int, _count("Allow a decoded sequence this many stop strings.")] = (
        64
    )
    max_stop_string_bytes: Annotated[
        int, _size("Refuse a stop string that is longer than this.")
    ] = 1024
    max_stop_ids: Annotated[int, _count("Allow a decoded sequence this many stop ids.")] = 4096
    max_tools_bytes: Annotated[
        int, _size("Allow a decoded sequence this many bytes of tool definitions.")
    ] = _MIB
    max_open_sequences: Annotated[
        int, _count("Allow this many open sequences on all decode streams together.")
    ] = 65_536
    max_sequence_bytes: Annotated[
        int, _size("Allow this much memory for all open sequences together.")
    ] = 256 * _MIB
    prompt_cache_bytes: Annotated[
        int,
        _size(
            "Cache the ids of recent chats in this much memory, for each tokenizer and worker. A "
            "size of 0 turns the cache off.",
            least=0,
            most=2**32,
        ),
    ] = 32 * _MIB

    @property
    def pool_size(self) -> int:
        """The number of workers for each serving process: `workers`, or its default here."""
        return self.workers or min(max(usable_cores() // self.processes, 1), _MOST_DEFAULT_WORKERS)


_KINDS = {field.name: get_args(field.type) for field in fields(Settings)}
NAMES = frozenset(_KINDS)


def checked(name: str, value: object) -> Any:
    """Convert a value from TOML or a flag to the setting's type, and check its bounds.

    A size may be text: "64MiB" gives 67108864, and "1.5GB" gives 1500000000.
    """
    kind, about = _KINDS[name]
    key = name.replace("_", "-")
    if about.is_size and isinstance(value, str):
        if not (size := _SIZE.fullmatch(value)):
            raise StartError(f"{key}: {value!r} is not a size, such as 4096, 64MiB or 1GB")
        power = " kmg".index((size[2] or " ").lower())
        value = round(float(size[1].replace("_", "")) * (1024 if size[3] else 1000) ** power)
    elif name == "tokenizer" and isinstance(value, str):
        value = [value]
    try:
        result = msgspec.convert(value, kind, dec_hook=lambda _, text: Path(text))
    except msgspec.ValidationError as error:
        raise StartError(f"{key}: {error}") from None
    if about.least is not None and not result >= about.least:
        raise StartError(f"{key} must be at least {about.least:,}")
    if about.most is not None and result > about.most:
        raise StartError(f"{key} must be at most {about.most:,}")
    return result
