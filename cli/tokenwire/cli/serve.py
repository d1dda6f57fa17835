"""The flags of `tokenwire serve`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from tokenwire.engine.unstable import DEFAULT_SOURCE, usable_cores
from tokenwire.server.settings import DEFAULT_ADDRESS, Limits, LogFormat, LogLevel, Settings

# Each worker holds every tokenizer, and one loop cannot feed more than about this many.
_MOST_DEFAULT_WORKERS = 8


def _flag(panel: str, help: str, **more: Any) -> Any:
    return typer.Option(help=help, rich_help_panel=panel, **more)


def _limit(help: str) -> Any:
    return _flag("Limits, for each process", help, min=1, metavar="N")


def _seconds(help: str, least: float = 0.01) -> Any:
    return _flag("Times", help, min=least, metavar="SECONDS")


def serve(
    listen: Annotated[str, typer.Option(help="HOST:PORT or unix:PATH.")] = DEFAULT_ADDRESS,
    tokenizer: Annotated[
        list[str] | None,
        typer.Option(
            metavar="[NAME=]SOURCE",
            help="A tokenizer.json, a model folder, a Hub id with an optional @revision, "
            "canine:hashed or canine:codepoint. Repeat it to serve several.",
            show_default=DEFAULT_SOURCE,
        ),
    ] = None,
    workers: Annotated[
        int | None,
        typer.Option(
            min=1,
            help="Worker processes for each serving process.",
            show_default=f"its share of the CPU quota, at most {_MOST_DEFAULT_WORKERS}",
        ),
    ] = None,
    processes: Annotated[int, typer.Option(min=1, help="Serving processes on the port.")] = 1,
    tls_cert: Annotated[Path | None, _flag("Security", "The PEM certificate chain.")] = None,
    tls_key: Annotated[Path | None, _flag("Security", "Its PEM private key.")] = None,
    tls_client_ca: Annotated[
        Path | None, _flag("Security", "Require client certificates that this CA signed.")
    ] = None,
    token_file: Annotated[
        Path | None, _flag("Security", "Require this file's bearer token. Or set TOKENWIRE_TOKEN.")
    ] = None,
    metrics_listen: Annotated[
        str | None, _flag("Monitoring", "HOST:PORT to serve Prometheus metrics on.")
    ] = None,
    log_format: Annotated[LogFormat, _flag("Monitoring", "How to write logs.")] = LogFormat.text,
    log_level: Annotated[LogLevel, _flag("Monitoring", "The least to log.")] = LogLevel.info,
    drain_delay: Annotated[
        float, _seconds("After a signal, go on answering this long while NOT_SERVING.", 0)
    ] = 0,
    drain_timeout: Annotated[float, _seconds("Then wait this long for calls in flight.", 0)] = 25,
    idle_timeout: Annotated[
        float, _seconds("End a stream whose caller neither sends nor reads.")
    ] = Limits.idle_timeout,
    task_timeout: Annotated[float, _seconds("Kill a worker's task.")] = Limits.task_timeout,
    chat_timeout: Annotated[float, _seconds("Kill a chat template.")] = Limits.chat_timeout,
    max_request_bytes: Annotated[
        int, _flag("Limits, for each process", "A request.", min=1, max=2**31 - 1, metavar="N")
    ] = Limits.max_request_bytes,
    max_reply_bytes: Annotated[int, _limit("A reply.")] = Limits.max_reply_bytes,
    max_queue_bytes: Annotated[int, _limit("Requests held for workers.")] = Limits.max_queue_bytes,
    max_batch_inputs: Annotated[int, _limit("Items in a batch.")] = Limits.max_batch_inputs,
    max_stop_strings: Annotated[int, _limit("For a sequence.")] = Limits.max_stop_strings,
    max_stop_string_bytes: Annotated[int, _limit("For each.")] = Limits.max_stop_string_bytes,
    max_stop_ids: Annotated[int, _limit("For a sequence.")] = Limits.max_stop_ids,
    max_open_sequences: Annotated[int, _limit("On all streams.")] = Limits.max_open_sequences,
    max_sequence_bytes: Annotated[int, _limit("Memory for them all.")] = Limits.max_sequence_bytes,
) -> None:
    """Serve tokenizers over gRPC."""
    from tokenwire.server import main
    from tokenwire.server.system.secrets import read_tls, read_token

    settings = Settings(
        listen=listen,
        workers=workers or min(max(usable_cores() // processes, 1), _MOST_DEFAULT_WORKERS),
        processes=processes,
        limits=Limits(
            max_request_bytes=max_request_bytes,
            max_reply_bytes=max_reply_bytes,
            max_queue_bytes=max_queue_bytes,
            max_batch_inputs=max_batch_inputs,
            max_stop_strings=max_stop_strings,
            max_stop_string_bytes=max_stop_string_bytes,
            max_stop_ids=max_stop_ids,
            max_open_sequences=max_open_sequences,
            max_sequence_bytes=max_sequence_bytes,
            idle_timeout=idle_timeout,
            task_timeout=task_timeout,
            chat_timeout=chat_timeout,
        ),
        tls=read_tls(tls_cert, tls_key, tls_client_ca),
        token=read_token(token_file),
        metrics_listen=metrics_listen,
        log_format=log_format,
        log_level=log_level,
        drain_delay=drain_delay,
        drain_timeout=drain_timeout,
    )
    main.serve(settings, tokenizer or [DEFAULT_SOURCE])
