"""The options that choose a tokenizer, here or on a server."""

from pathlib import Path
from typing import Annotated, Any

import typer


def _option(name: str, help: str, **settings: Any) -> Any:
    variable = "TOKENWIRE_" + name.removeprefix("--").replace("-", "_").upper()
    settings = {"envvar": variable, **settings}
    return typer.Option(name, help=help, rich_help_panel="Using a server", **settings)


SOURCE_HELP = (
    "A tokenizer.json, a model folder or a Hub id (gpt2 by default). "
    "With --server, the name of one that it serves (its first by default)."
)
Source = Annotated[
    str | None, typer.Option("--tokenizer", "-t", metavar="SOURCE", help=SOURCE_HELP)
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
