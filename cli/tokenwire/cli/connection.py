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


def _option(name: str, help: str, **settings: Any) -> Any:
    variable = "TOKENWIRE_" + name.removeprefix("--").replace("-", "_").upper()
    panel = "Using a server"
    return typer.Option(name, help=help, envvar=variable, rich_help_panel=panel, **settings)


SOURCE_HELP = (
    "A file of any format, a model folder or a Hub id (gpt2 by default). "
    "With --server, the name of one that it serves (its first by default)."
)
Source = Annotated[
    str | None, typer.Option("--tokenizer", "-t", metavar="SOURCE", help=SOURCE_HELP)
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
    str | None, _option("--server", "Ask the server at HOST:PORT or unix:PATH.", metavar="ADDRESS")
]
TlsCa = Annotated[Path | None, _option("--tls-ca", "Use TLS, and trust this authority.")]
ClientCert = Annotated[
    Path | None, _option("--client-cert", "The client's certificate, for mutual TLS.")
]
ClientKey = Annotated[Path | None, _option("--client-key", "The key of --client-cert.")]
TlsServerName = Annotated[
    str | None, _option("--tls-server-name", "Use TLS, and expect this name in the certificate.")
]
TokenFile = Annotated[
    Path | None, _option("--token-file", "Holds the bearer token; else $TOKENWIRE_TOKEN does.")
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
