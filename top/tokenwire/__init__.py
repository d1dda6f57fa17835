"""Tokenwire: a tokenization server and library for LLM serving stacks.

    from tokenwire import Client, Tokenizer

`Tokenizer` works in this process, and `Client` asks a server. `patch_transformers` speeds up code
that uses `transformers`. The other names are in `tokenwire.engine` and `tokenwire.client`.

Each name is imported when it is first used. So `import tokenwire` is quick, and it works where only
the `tokenwire-client` package is installed.
"""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tokenwire.client import AsyncClient, Client
    from tokenwire.engine import Tokenizer, patch_transformers, unpatch_transformers

__version__ = "0.1.0"
__all__ = ["AsyncClient", "Client", "Tokenizer", "patch_transformers", "unpatch_transformers"]

_HOMES = {
    "AsyncClient": "tokenwire.client",
    "Client": "tokenwire.client",
    "Tokenizer": "tokenwire.engine",
    "patch_transformers": "tokenwire.engine",
    "unpatch_transformers": "tokenwire.engine",
}


def __dir__() -> list[str]:
    return sorted({*globals(), *(name for name, home in _HOMES.items() if find_spec(home))})


# A type checker that saw this would accept any misspelt name.
if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'tokenwire' has no attribute {name!r}")
        if not find_spec(_HOMES[name]):
            raise ImportError(f"{name} needs tokenwire, and only tokenwire-client is installed")
        return getattr(import_module(_HOMES[name]), name)
