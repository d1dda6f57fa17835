"""What the operator chose. Each field has a flag of the same name."""

from dataclasses import dataclass, field
from enum import StrEnum

DEFAULT_ADDRESS = "127.0.0.1:50051"
_MIB = 2**20


class LogFormat(StrEnum):
    text = "text"
    json = "json"


class LogLevel(StrEnum):
    info = "info"
    warning = "warning"
    error = "error"


@dataclass(frozen=True)
class Limits:
    """Bounds on what callers can make one serving process spend. Times are in seconds."""

    max_request_bytes: int = 32 * _MIB
    max_reply_bytes: int = 128 * _MIB
    max_queue_bytes: int = 256 * _MIB
    max_batch_inputs: int = 65_536
    max_stop_strings: int = 64
    max_stop_string_bytes: int = 1024
    max_stop_ids: int = 4096
    max_open_sequences: int = 65_536
    max_sequence_bytes: int = 256 * _MIB
    idle_timeout: float = 600
    task_timeout: float = 120
    chat_timeout: float = 10


@dataclass(frozen=True)
class Tls:
    """The contents of the PEM files."""

    cert: bytes
    key: bytes = field(repr=False)
    client_ca: bytes | None


@dataclass(frozen=True)
class Settings:
    listen: str
    workers: int
    processes: int
    limits: Limits
    tls: Tls | None
    token: str | None = field(repr=False)
    metrics_listen: str | None
    log_format: LogFormat
    log_level: LogLevel
    drain_delay: float
    drain_timeout: float
