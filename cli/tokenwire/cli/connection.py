"""Declares the flags that choose a tokenizer, locally or on a server, and opens the chosen one."""

import functools
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import Annotated, Any

import typer

from tokenwire.cli.backend import Backend
from tokenwire.cli.local import LocalBackend
from tokenwire.engine import Tokenizer
from tokenwire.engine.unstable import DEFAULT_SOURCE


def _option(name: str, metavar: str, help: str) -> Any:
    """Declare a flag for using a server. `--tls-ca` also reads the variable `TOKENWIRE_TLS_CA`."""
    variable = "TOKENWIRE_" + name.removeprefix("--").replace("-", "_").upper()
    panel = "Using a server"
    return typer.Option(name, help=help, envvar=variable, rich_help_panel=panel, metavar=metavar)


Source = Annotated[
    str | None,
    typer.Option(
        "--tokenizer",
        "-t",
        metavar="SOURCE",
        show_default="gpt2, or the server's first tokenizer",
        help="Use this tokenizer: a file of any format, a model folder or a Hub id. With "
        "--server, give the name of a tokenizer that the server holds.",
    ),
]
SplitSpecialTokens = Annotated[
    bool | None,
    typer.Option(
        "--split-special-tokens/--no-split-special-tokens",
        help="Encode the text of a special token, such as <s>, as plain text.",
        show_default="the model's own setting",
    ),
]
Server = Annotated[
    str | None,
    _option(
        "--server", "ADDRESS", "Use the server at HOST:PORT or unix:PATH, and load nothing here."
    ),
]
TlsCa = Annotated[
    Path | None, _option("--tls-ca", "FILE", "Use TLS, and trust this certificate authority.")
]
ClientCert = Annotated[
    Path | None, _option("--client-cert", "FILE", "Use mutual TLS with this client certificate.")
]
ClientKey = Annotated[
    Path | None,
    _option("--client-key", "FILE", "Read the private key of --client-cert from this file."),
]
TlsServerName = Annotated[
    str | None,
    _option(
        "--tls-server-name", "NAME", "Use TLS, and expect this name in the server's certificate."
    ),
]
TokenFile = Annotated[
    Path | None,
    _option(
        "--token-file",
        "FILE",
        "Send the bearer token in this file. TOKENWIRE_TOKEN can hold the token instead.",
    ),
]


@dataclass(frozen=True)
class ServerOptions:
    """The flags that say which server to use and how to connect to it."""

    server: Server = None
    tls_ca: TlsCa = None
    client_cert: ClientCert = None
    client_key: ClientKey = None
    tls_server_name: TlsServerName = None
    token_file: TokenFile = None


def with_server_options(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command a flag for each field of `ServerOptions`.

    The command receives their values together, as its first argument.
    """
    _, *own = signature(command).parameters.values()
    shared = signature(ServerOptions).parameters

    @functools.wraps(command)
    def run(context: typer.Context, **given: Any) -> None:
        server_options = ServerOptions(**{name: given.pop(name) for name in shared})
        if server_options.server is None:
            _refuse_flags(context, shared)
        command(server_options, **given)

    first = Parameter("context", Parameter.POSITIONAL_OR_KEYWORD, annotation=typer.Context)
    run.__signature__ = Signature([first, *own, *shared.values()])  # type: ignore[attr-defined]
    return run


def _refuse_flags(context: typer.Context, names: Iterable[str]) -> None:
    """Refuse flags that need `--server`. Their variables may be meant for other commands."""
    for name in names:
        source = context.get_parameter_source(name)
        if source and source.name == "COMMANDLINE":
            raise typer.BadParameter(f"--{name.replace('_', '-')} needs --server")


def open_backend(
    source: str | None, server_options: ServerOptions, split_special_tokens: bool | None = None
) -> AbstractContextManager[Backend]:
    """Connect to `--server` if it is given, and otherwise load the tokenizer in this process.

    The backend applies `split_special_tokens` to everything that it encodes.
    """
    if server_options.server is None:
        source = source or DEFAULT_SOURCE
        return nullcontext(LocalBackend(source, Tokenizer.load(source), split_special_tokens))

    from tokenwire.cli.remote import connect
    from tokenwire.client import TLS

    tls = TLS(
        server_options.tls_ca,
        server_options.client_cert,
        server_options.client_key,
        server_options.tls_server_name,
    )
    given_tls = None if tls == TLS() else tls
    return connect(
        server_options.server,
        source or "",
        given_tls,
        server_options.token_file,
        split_special_tokens,
    )
