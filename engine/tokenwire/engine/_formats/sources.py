"""Finds the file that a source means. A source is a file, a folder, a Hub id or a built-in name."""

import fnmatch
import os
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from tokenwire.engine._errors import LoadError
from tokenwire.engine._formats import hub, model_config, reading, tokenizer_json, vocabularies
from tokenwire.engine._formats.tiktoken import TiktokenOptions
from tokenwire.engine._spec.config import MISTRAL_FORMAT
from tokenwire.engine._spec.spec import Spec
from tokenwire.engine.models import Canine

DEFAULT_SOURCE = "openai-community/gpt2"

_NO_OPTIONS = TiktokenOptions()
_WEIGHTS = "*.gguf"
# A folder's tokenizer is read from the first of these files that the folder has.
_MAIN_FILES = (
    *(tokenizer_json.FILE, "tekken.json", "tokenizer.model", "tokenizer.model.v*"),
    *("spiece.model", "sentencepiece*.model", "spm.model", "tiktoken.model", "*.tiktoken"),
    *(vocabularies.VOCAB_JSON, vocabularies.VOCAB_TXT, _WEIGHTS),
)
# These GGUF files hold no vocabulary: a model's image projector, and all parts after the first.
_NO_VOCABULARY = "*mmproj*", "*-0000[2-9]-of-*", "*-000[1-9][0-9]-of-*"
_MISTRAL_VOCABULARIES = "tekken.json", "tokenizer.model.v*"
_FILE_SUFFIXES = ".json", ".gguf", ".model", ".tiktoken", ".txt"


def read_source(source: str, tiktoken_options: TiktokenOptions = _NO_OPTIONS) -> Spec:
    """Read a command line's SOURCE: a path, a Hub `id[@revision]` or `canine:VARIANT`."""
    if source == "canine:hashed":
        return Spec.canine(Canine("hashed"))
    if source == "canine:codepoint":
        return Spec.canine(Canine("codepoint"))
    if source.startswith("canine:"):
        raise LoadError(f"{source}: the variants are canine:hashed and canine:codepoint")
    path = Path(source)
    if path.is_dir():
        return read_pretrained(source, tiktoken_options=tiktoken_options)
    # A mistyped path should fail as a path, and not be sent to the Hub as a name.
    if path.exists() or path.suffix in _FILE_SUFFIXES or source.startswith(("/", ".", "~")):
        return read_file(path, tiktoken_options)
    name, _, revision = source.partition("@")
    return read_pretrained(name, revision or None, tiktoken_options=tiktoken_options)


def read_file(
    path: str | os.PathLike[str], tiktoken_options: TiktokenOptions = _NO_OPTIONS
) -> Spec:
    """Read one file, without the config files beside it unless its format needs them."""
    return reading.read(Path(path), os.fspath(path), tiktoken_options, with_folder=False)


def read_pretrained(
    source: str | os.PathLike[str],
    revision: str | None = None,
    token: str | None = None,
    tiktoken_options: TiktokenOptions = _NO_OPTIONS,
) -> Spec:
    """Read a model folder, one file with its folder, or else the Hub repository of that name.

    Only a str can be a Hub id. A `Path` that does not exist is an error.
    """
    name = os.fspath(source)
    if os.path.isfile(name):  # noqa: PTH113  (a Path raises on too long a name)
        return reading.read(Path(name), name, tiktoken_options, with_folder=True)
    if os.path.isdir(name):  # noqa: PTH112  (Path("") would be the current folder)
        names: Collection[str] = _names_in(Path(name))
        path = Path(name, _main_file(name, names))
    elif isinstance(source, str):
        path, names = _download(name, revision, token)
    else:
        raise LoadError(f"{name}: no such file or folder; give a Hub id as a str, and not a path")
    spec = reading.read(path, f"{name.rstrip('/')}/{path.name}", tiktoken_options, with_folder=True)
    if _has_any(names, "consolidated*.safetensors") and _has_any(names, *_MISTRAL_VOCABULARIES):
        return replace(spec, notes=replace(spec.notes, model_type=MISTRAL_FORMAT))
    return spec


def _download(repository: str, revision: str | None, token: str | None) -> tuple[Path, set[str]]:
    """Download a repository's tokenizer, and return its main file and the names of all its files.

    If the repository has a tokenizer.json, no other vocabulary is downloaded.
    """
    usual = tokenizer_json.FILE, *model_config.FILES
    folder, listed = hub.download(repository, usual, revision, token)
    names = {*listed, *(_names_in(folder) if folder.is_dir() else ())}
    small = names.difference(fnmatch.filter(names, _WEIGHTS))
    if small != names and not _has_any(small, *_MAIN_FILES):
        raise LoadError(
            f"{repository}: its tokenizer is only in GGUF files, and weights are never fetched; "
            "download one, and give its path"
        )
    main = _main_file(repository, small)
    if main != tokenizer_json.FILE:
        wanted = [main, *[vocabularies.MERGES_TXT] * (main == vocabularies.VOCAB_JSON)]
        hub.download(repository, wanted, folder.name, token)
    return folder / main, names


def _has_any(names: Collection[str], *patterns: str) -> bool:
    return any(fnmatch.filter(names, pattern) for pattern in patterns)


def _names_in(folder: Path) -> list[str]:
    try:
        return [path.name for path in folder.iterdir()]
    except OSError as error:
        raise LoadError(f"{folder}: {error.strerror}") from None


def _main_file(source: str, names: Collection[str]) -> str:
    """Return which of a folder's files holds the vocabulary, or raise LoadError."""
    usable = {name for name in names if "/" not in name and not name.startswith(".")}
    usable -= {name for pattern in _NO_VOCABULARY for name in fnmatch.filter(names, pattern)}
    for pattern in _MAIN_FILES:
        match sorted(fnmatch.filter(usable, pattern)):
            case [name]:
                return name
            case [first, second, *_]:
                raise LoadError(f"{source}: has both {first} and {second}; give one as a file")
    raise LoadError(
        f"{source}: has no {tokenizer_json.FILE}, nor any other vocabulary under its usual name"
    )
