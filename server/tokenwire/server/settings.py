"""What the operator can choose. Each field is a flag and a variable, and is declared only here."""

from dataclasses import dataclass
from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import Annotated

from tokenwire.engine.unstable import DEFAULT_SOURCE, usable_cores

_MIB = 2**20
# Each worker holds every tokenizer, and one loop cannot feed more than about this many.
_MOST_DEFAULT_WORKERS = 8


@dataclass(frozen=True)
class About:
    """How a setting is shown in the help, and its bounds."""

    help: str
    group: str | None = None
    metavar: str | None = None
    least: float | None = None
    most: float | None = None
    # What None means, where that is the default.
    unset: str | None = None


_security = partial(About, group="Security")
_monitoring = partial(About, group="Monitoring")
_seconds = partial(About, group="Times", metavar="SECONDS", least=0.01)
_limit = partial(About, group="Limits, for each process", metavar="N", least=1)


class LogFormat(StrEnum):
    text = "text"
    json = "json"


class LogLevel(StrEnum):
    info = "info"
    warning = "warning"
    error = "error"


@dataclass(frozen=True)
class Settings:
    listen: Annotated[str, About("HOST:PORT or unix:PATH.")] = "127.0.0.1:50051"
    http_listen: Annotated[
        str | None, About("Also serve vLLM's routes, Connect, gRPC and a playground here.")
    ] = None
    tokenizer: Annotated[
        list[str] | None,
        About(
            "A tokenizer.json, a model folder, a Hub id with an optional @revision, "
            "canine:hashed or canine:codepoint. Repeat it to serve several.",
            metavar="[NAME=]SOURCE",
            unset=DEFAULT_SOURCE,
        ),
    ] = None
    workers: Annotated[
        int | None,
        About(
            "Worker processes for each serving process.",
            least=1,
            unset=f"its share of the CPU quota, at most {_MOST_DEFAULT_WORKERS}",
        ),
    ] = None
    processes: Annotated[int, About("Serving processes, which share the ports.", least=1)] = 1

    tls_cert: Annotated[Path | None, _security("The PEM certificate chain.")] = None
    tls_key: Annotated[Path | None, _security("Its PEM private key.")] = None
    tls_client_ca: Annotated[
        Path | None, _security("Require client certificates that this CA signed.")
    ] = None
    token_file: Annotated[
        Path | None, _security("Require this file's bearer token. Or set TOKENWIRE_TOKEN.")
    ] = None

    metrics_listen: Annotated[
        str | None, _monitoring("HOST:PORT to serve Prometheus metrics on.")
    ] = None
    log_format: Annotated[LogFormat, _monitoring("How to write logs.")] = LogFormat.text
    log_level: Annotated[LogLevel, _monitoring("The least to log.")] = LogLevel.info

    drain_delay: Annotated[
        float, _seconds("After a signal, go on answering this long while NOT_SERVING.", least=0)
    ] = 0
    drain_timeout: Annotated[
        float, _seconds("Then wait this long for calls in flight.", least=0)
    ] = 25
    idle_timeout: Annotated[float, _seconds("End a call whose caller neither sends nor reads.")] = (
        600
    )
    task_timeout: Annotated[float, _seconds("Kill a worker's task.")] = 120
    chat_timeout: Annotated[float, _seconds("Kill a chat template.")] = 10

    max_request_bytes: Annotated[int, _limit("A request.", most=2**31 - 1)] = 32 * _MIB
    max_reply_bytes: Annotated[int, _limit("A reply.")] = 128 * _MIB
    max_queue_bytes: Annotated[int, _limit("Requests held for workers.")] = 256 * _MIB
    max_batch_inputs: Annotated[int, _limit("Items in a batch.")] = 65_536
    max_stop_strings: Annotated[int, _limit("For a sequence.")] = 64
    max_stop_string_bytes: Annotated[int, _limit("For each.")] = 1024
    max_stop_ids: Annotated[int, _limit("For a sequence.")] = 4096
    max_tools_bytes: Annotated[int, _limit("For a sequence.")] = _MIB
    max_open_sequences: Annotated[int, _limit("On all streams.")] = 65_536
    max_sequence_bytes: Annotated[int, _limit("Memory for them all.")] = 256 * _MIB

    @property
    def pool_size(self) -> int:
        """`workers`, or its default on this machine."""
        return self.workers or min(max(usable_cores() // self.processes, 1), _MOST_DEFAULT_WORKERS)
