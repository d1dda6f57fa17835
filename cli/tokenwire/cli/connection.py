"""The options that choose a tokenizer, here or on a server, and opening the one chosen."""

import functools
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import Annotated, Any

import typer

from tokenwire.cli.backend import Backend
from tokenwire.cli.local import Local
from tokenwire.engine import Tokenizer
from tokenwire.engine.unstable import DEFAULT_SOURCE


def _option(name: str, metavar: str, help: str) -> Any:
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
class Connection:
    server: Server = None
    tls_ca: TlsCa = None
    client_cert: ClientCert = None
    client_key: ClientKey = None
    tls_server_name: TlsServerName = None
    token_file: TokenFile = None


def with_options(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command an option for each field of Connection, which it takes as one, first."""
    _, *own = signature(command).parameters.values()
    shared = signature(Connection).parameters

    @functools.wraps(command)
    def run(context: typer.Context, **given: Any) -> None:
        where = Connection(**{name: given.pop(name) for name in shared})
        if where.server is None:
            _refuse_flags(context, shared)
        command(where, **given)

    first = Parameter("context", Parameter.POSITIONAL_OR_KEYWORD, annotation=typer.Context)
    run.__signature__ = Signature([first, *own, *shared.values()])  # type: ignore[attr-defined]
    return run


def _refuse_flags(context: typer.Context, names: Iterable[str]) -> None:
    """Refuse flags that need `--server`. Their variables may be meant for other commands."""
    for name in names:
        source = context.get_parameter_source(name)
        if source and source.name == "COMMANDLINE":
            raise typer.BadParameter(f"--{name.replace('_', '-')} needs --server")


def opened(
    source: str | None, where: Connection, split_special_tokens: bool | None = None
) -> AbstractContextManager[Backend]:
    """Open a backend that applies `split_special_tokens` to all that it encodes."""
    if where.server is None:
        source = source or DEFAULT_SOURCE
        return nullcontext(Local(source, Tokenizer.load(source), split_special_tokens))

    from tokenwire.cli.remote import connected
    from tokenwire.client import TLS

    tls = TLS(where.tls_ca, where.client_cert, where.client_key, where.tls_server_name)
    given_tls = None if tls == TLS() else tls
    return connected(where.server, source or "", given_tls, where.token_file, split_special_tokens)
