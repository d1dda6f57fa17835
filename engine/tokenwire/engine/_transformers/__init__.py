"""Runs the fast tokenizers of `transformers` on our engine.

The `tokenizers.Tokenizer` inside a fast tokenizer, its backend, stays in place and remains the only
record of the pipeline. Nothing is stored on either object, so pickles and saved folders are as they
would be without the patch. An engine is a cache beside a backend. Any call that the engine might
answer differently goes to the backend, which therefore raises every error too.
"""

import sys
from importlib import import_module

from tokenwire.engine._forking import IMPORTING

# The releases whose private methods and behavior the patch relies on.
_NEEDED = {"transformers": "5.", "tokenizers": "0.23."}


def patch_transformers() -> None:
    """Make the fast tokenizers of `transformers` 5 encode and decode with Tokenwire's engine.

    Their results stay the same. It applies to the whole process, including tokenizers that are
    already loaded, and a second call does nothing.

    Raises:
        ImportError: `transformers` is missing, or is a release that cannot be patched.
    """
    for package, release in _NEEDED.items():
        _require(package, release)
    with IMPORTING:
        from tokenwire.engine._transformers import methods

        methods.replace()


def unpatch_transformers() -> None:
    """Undo `patch_transformers` and free its engines. Without a patch, it does nothing."""
    with IMPORTING:
        # Importing that module needs `tokenizers`, and nothing is patched until it is imported.
        if methods := sys.modules.get(f"{__name__}.methods"):
            methods.restore()


def _require(package: str, release: str) -> None:
    needed = f"patch_transformers needs {package} {release}x"
    remedy = f"run pip install --upgrade transformers '{package}=={release}*'"
    try:
        with IMPORTING:
            version = import_module(package).__version__
    except ModuleNotFoundError as error:
        if error.name != package:
            raise
        raise ImportError(f"{needed}, which is not installed: {remedy}") from None
    if not version.startswith(release):
        raise ImportError(f"{needed}, but {version} is installed: {remedy}")
