"""What the operator can choose. Each field is a flag, a variable and a key, declared only here."""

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
# One loop cannot feed more than about this many.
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

    @property
    def is_size(self) -> bool:
        return self.metavar == "SIZE"


_security = partial(About, group="Security")
_upstream = partial(About, group="The inference server behind the first tokenizer")
_monitoring = partial(About, group="Monitoring")
_seconds = partial(About, group="Times", metavar="SECONDS", least=0.01)
_limit = partial(About, group="Limits, for each process", metavar="N", least=1)
_size = partial(_limit, metavar="SIZE")


class UpstreamApi(StrEnum):
    vllm = "vllm"
    sglang = "sglang"
    llama_cpp = "llama.cpp"


class LogFormat(StrEnum):
    text = "text"
    json = "json"


class LogLevel(StrEnum):
    info = "info"
    warning = "warning"
    error = "error"


@dataclass(frozen=True)
class Settings:
    config: Annotated[
        Path | None,
        About("A TOML file of settings and tokenizers, reloaded when it changes.", metavar="FILE"),
    ] = None
    listen: Annotated[str, About("HOST:PORT or unix:PATH.")] = "127.0.0.1:50051"
    http_listen: Annotated[
        str | None,
        About("Also serve the chat APIs, vLLM's routes, Connect, gRPC and a playground here."),
    ] = None
    tokenizer: Annotated[
        list[str] | None,
        About(
            "A file of any format, a model folder, a Hub id with an optional @revision, "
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

    upstream: Annotated[
        str | None,
        _upstream("Serve OpenAI's and Anthropic's APIs in front of it.", metavar="URL"),
    ] = None
    upstream_api: Annotated[UpstreamApi | None, _upstream("Which server it is.")] = None
    upstream_token_file: Annotated[Path | None, _upstream("Send it this file's bearer token.")] = (
        None
    )

    rollout_db: Annotated[
        Path | None,
        About("Record the calls under /rollouts/ID/ in this SQLite file.", metavar="FILE"),
    ] = None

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
    chat_timeout: Annotated[float, _seconds("Kill one that may run a chat template.")] = 10
    upstream_timeout: Annotated[float, _seconds("Fail a generation whose upstream is silent.")] = (
        600
    )
    max_connection_age: Annotated[
        float | None,
        _seconds("Have clients of --listen reconnect, to find new replicas.", unset="never"),
    ] = None

    max_request_bytes: Annotated[int, _size("A request.", most=2**31 - 1)] = 32 * _MIB
    max_reply_bytes: Annotated[int, _size("A reply.")] = 128 * _MIB
    max_queue_bytes: Annotated[
        int, _size("Each of these: arriving requests, queued requests, and unread responses.")
    ] = 256 * _MIB
    max_batch_inputs: Annotated[int, _limit("Items in a batch.")] = 65_536
    max_stop_strings: Annotated[int, _limit("For a sequence.")] = 64
    max_stop_string_bytes: Annotated[int, _size("For each.")] = 1024
    max_stop_ids: Annotated[int, _limit("For a sequence.")] = 4096
    max_tools_bytes: Annotated[int, _size("For a sequence.")] = _MIB
    max_open_sequences: Annotated[int, _limit("On all streams.")] = 65_536
    max_sequence_bytes: Annotated[int, _size("Memory for them all.")] = 256 * _MIB
    prompt_cache_bytes: Annotated[
        int,
        _size("Recent chats' ids, for each tokenizer and worker. 0 is off.", least=0, most=2**32),
    ] = 32 * _MIB

    @property
    def pool_size(self) -> int:
        """`workers`, or its default on this machine."""
        return self.workers or min(max(usable_cores() // self.processes, 1), _MOST_DEFAULT_WORKERS)


_KINDS = {field.name: get_args(field.type) for field in fields(Settings)}
NAMES = frozenset(_KINDS)


def checked(name: str, value: object) -> Any:
    """A setting's value from one of TOML's. A size may be text, such as `64MiB` or `1.5GB`."""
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
