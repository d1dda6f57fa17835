"""Runs the fast tokenizers of `transformers` on our engine.

A fast tokenizer holds a `tokenizers.Tokenizer`, which is called its backend. The backend stays in
place, and remains the only record of the pipeline. The patch stores nothing on either object, so
pickles and saved folders are the same as without it. An engine is only a cache that is kept beside
a backend. Any call that the engine might answer differently goes to the backend, so every error
comes from the backend too.
"""

import re
import sys
from importlib import import_module

from tokenwire.engine._forking import IMPORTING

# For each package, the first release that can be patched and the first later one that cannot. The
# patch relies on private methods of `transformers`, and `tokenizers` 0.23.1 truncates differently.
_RELEASES = {"transformers": ("5", "6"), "tokenizers": ("0.23.3", "0.24")}


def patch_transformers() -> None:
    """Make the fast tokenizers of `transformers` 5 encode and decode with Tokenwire's engine.

    Their results stay the same. It applies to the whole process, including tokenizers that are
    already loaded, and a second call does nothing.

    Raises:
        ImportError: `transformers` or `tokenizers` is missing, or its release cannot be patched.
    """
    for package, (first, end) in _RELEASES.items():
        _require(package, first, end)
    with IMPORTING:
        from tokenwire.engine._transformers import methods

        methods.replace()


def unpatch_transformers() -> None:
    """Undo `patch_transformers` and free its engines. Without a patch, it does nothing."""
    with IMPORTING:
        # Importing that module needs `tokenizers`, and nothing is patched until it is imported.
        if methods := sys.modules.get(f"{__name__}.methods"):
            methods.restore()


def _require(package: str, first: str, end: str) -> None:
    """Raise ImportError unless the package is installed in a version from `first` up to `end`."""
    requirement = f"{package}>={first},<{end}"
    needed = f"patch_transformers needs {requirement}"
    remedy = f'run pip install --upgrade transformers "{requirement}"'
    try:
        with IMPORTING:
            version = import_module(package).__version__
    except ModuleNotFoundError as error:
        if error.name != package:
            raise
        raise ImportError(f"{needed}, which is not installed: {remedy}") from None
    if not _numbers(first) <= _numbers(version) < _numbers(end):
        raise ImportError(f"{needed}, but {version} is installed: {remedy}")


def _numbers(version: str) -> list[int]:
    """Return `[5, 2, 0]` for `5.2.0rc1`."""
    return list(map(int, re.findall(r"\d+", version)[:3]))
