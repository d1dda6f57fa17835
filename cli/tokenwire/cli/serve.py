"""`tokenwire serve`. Its flags and their variables are made from the server's settings."""

from inspect import Parameter, Signature, signature
from typing import Annotated, Any, get_args

import typer

from tokenwire.server.settings import Settings

DEFAULT_ADDRESS = Settings.listen


def serve(**given: Any) -> None:
    """Serve tokenizers over gRPC."""
    from tokenwire.server import main

    main.serve(Settings(**given))


def _as_flag(setting: Parameter) -> Parameter:
    kind, about = get_args(setting.annotation)
    option = typer.Option(
        help=about.help,
        rich_help_panel=about.group,
        metavar=about.metavar,
        min=about.least,
        max=about.most,
        show_default=about.unset or True,
    )
    return setting.replace(annotation=Annotated[kind, option])


serve.__signature__ = Signature(  # type: ignore[attr-defined]
    [_as_flag(setting) for setting in signature(Settings).parameters.values()]
)
