"""`tokenwire serve` runs the server. Its flags are generated from the server's `Settings`."""

import os
import signal
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import Annotated, Any, get_args

import typer

from tokenwire.server.config import default_settings, listen_address, read_config
from tokenwire.server.errors import StartError
from tokenwire.server.settings import Settings, checked

_Models = Annotated[list[str] | None, typer.Argument(metavar="SOURCE")]


def serve(context: typer.Context, models: _Models = None, **given: Any) -> None:
    """Serve tokenizers over gRPC and HTTP.

    Each SOURCE is a tokenizer to serve, written as for --tokenizer. A SIZE is a number of bytes,
    such as 4096, 64MiB or 1GB.

    A flag overrides its environment variable, which overrides the file of --config.
    """
    # SIGHUP asks for a reload, and must not kill the server during the slow imports. It is safe to
    # ignore, since no file has been read yet that could be stale.
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    from tokenwire.server import main

    # Like --tokenizer, the arguments replace any tokenizers that a variable or the config file
    # names.
    if models:
        source = context.get_parameter_source("tokenizer")
        flagged = given["tokenizer"] if source and source.name == "COMMANDLINE" else []
        given["tokenizer"] = [*models, *flagged]
    main.serve(Settings(**given))


def configured_address() -> str:
    """Return where `serve` listens in this environment if it has no flags or `TOKENWIRE_LISTEN`."""
    path = os.environ.get("TOKENWIRE_CONFIG")
    in_file = listen_address(Path(path)) if path else None
    return in_file or default_settings().get("listen", Settings.listen)


def _take_defaults(context: typer.Context, path: Path | None) -> Path | None:
    """Make the file's settings the flags' defaults, so that flags and variables override them."""
    context.default_map = default_settings() | (read_config(path).settings if path else {})
    return path


def _size(name: str, value: object) -> Any:
    """Parse the value of a size flag, such as `64MiB`."""
    try:
        return checked(name, value)
    except StartError as error:
        raise typer.BadParameter(str(error)) from None


def _size_text(size: int) -> str:
    """Return a size as a user would write it: `32MiB` for 33554432."""
    return str(size) if size % 2**20 else f"{size // 2**20}MiB"


def _as_flag(setting: Parameter) -> Parameter:
    """Return a field of `Settings` as a parameter that typer turns into a flag."""
    kind, about = get_args(setting.annotation)
    option = typer.Option(
        help=about.help,
        rich_help_panel=about.group,
        metavar=about.metavar,
        min=about.least,
        max=about.most,
        envvar=f"TOKENWIRE_{setting.name.upper()}",
        show_default=_size_text(setting.default) if about.is_size else about.unset or True,
        parser=(lambda value: _size(setting.name, value)) if about.is_size else None,
        is_eager=setting.name == "config",
        callback=_take_defaults if setting.name == "config" else None,
    )
    return setting.replace(annotation=Annotated[kind, option])


_context, _models, _ = signature(serve).parameters.values()
serve.__signature__ = Signature(  # type: ignore[attr-defined]
    [_context, _models, *map(_as_flag, signature(Settings).parameters.values())]
)
