"""Finds and reads a tokenizer's files: one tokenizer.json, a model folder or a Hub repository."""

import fnmatch
import hashlib
import os
from dataclasses import dataclass
from pathlib import Path

from tokenwire.engine._errors import LoadError
from tokenwire.engine._formats.model_config import CONFIG_FILES, ModelConfig, parse_config

_TOKENIZER = "tokenizer.json"
_FILES = (_TOKENIZER, *CONFIG_FILES)


@dataclass(frozen=True)
class ModelFiles:
    """All that a tokenizer is made from. `origin` names its tokenizer.json in error messages."""

    tokenizer_json: bytes
    origin: str
    config: ModelConfig
    fingerprint: str


def fingerprint(*contents: bytes) -> str:
    """A short digest that depends on these contents and their order, and on nothing else."""
    digests = b"".join(hashlib.sha256(content).digest() for content in contents)
    return hashlib.sha256(digests).hexdigest()[:16]


def read_file(path: str | os.PathLike[str]) -> ModelFiles:
    """Read a tokenizer.json alone, whatever lies beside it."""
    content = _read(Path(path))
    return ModelFiles(content, os.fspath(path), ModelConfig(), fingerprint(content))


def read_pretrained(
    source: str | os.PathLike[str], revision: str | None = None, token: str | None = None
) -> ModelFiles:
    """Read the model folder `source` or, if there is none, the Hub repository of that name."""
    name = os.fspath(source)
    folder = Path(name) if os.path.isdir(name) else _download(name, revision, token)  # noqa: PTH112
    files = {
        path.relative_to(folder).as_posix(): _read(path)
        for pattern in _FILES
        for path in _entries(folder, pattern)
    }
    if _TOKENIZER not in files:
        raise LoadError(f"{name}: has no {_TOKENIZER}; transformers' save_pretrained writes one")
    content = files.pop(_TOKENIZER)
    # Names count too: a template's file name decides when it is used.
    others = (part for path, data in files.items() for part in (os.fsencode(path), data))
    origin = name.rstrip("/")
    return ModelFiles(
        content,
        f"{origin}/{_TOKENIZER}",
        parse_config(files, origin),
        fingerprint(content, *others),
    )


def _entries(folder: Path, pattern: str) -> list[Path]:
    """Matches in a fixed order. A dangling link is one, so it fails and is not passed over."""
    path = folder / pattern
    if "*" in pattern:
        return sorted(path.parent.glob(path.name))
    return [path] if os.path.lexists(path) else []


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise LoadError(f"{path}: {error.strerror}") from None


def _download(repository: str, revision: str | None, token: str | None) -> Path:
    """The folder in the shared cache that holds every one of `_FILES` that the repository has."""
    # Importing this takes longer than loading a small tokenizer, and local files never need it.
    import huggingface_hub as hub
    from huggingface_hub.errors import CachedRepoTreeNotFoundError
    from huggingface_hub.utils.tqdm import disable_progress_bars

    try:
        with disable_progress_bars():
            folder = Path(
                hub.snapshot_download(
                    repository, revision=revision, token=token, allow_patterns=list(_FILES)
                )
            )
        if hub.is_offline_mode():
            return folder
        # When the Hub fails, snapshot_download settles for whatever is cached. That could be
        # tokenizer.json without its chat template, and only the list of files can tell.
        try:
            listed = [f.path for f in hub.get_cached_repo_tree(repository, revision=folder.name)]
        except CachedRepoTreeNotFoundError:
            listed = hub.list_repo_files(repository, revision=folder.name, token=token)
    except Exception as error:  # The errors of the Hub and of its HTTP client share no base.
        raise LoadError(f"{repository}: {_explain(error, revision)}") from error
    for name in (name for pattern in _FILES for name in fnmatch.filter(listed, pattern)):
        if not (folder / name).exists():
            raise LoadError(f"{repository}: the Hub failed before {name} was fetched; try again")
    return folder


def _explain(error: Exception, revision: str | None) -> str:
    from huggingface_hub import errors, is_offline_mode

    cause = error.__cause__ if isinstance(error, errors.LocalEntryNotFoundError) else None
    match cause or error:
        case errors.HFValidationError():
            return "not a folder, and not a Hub id such as openai-community/gpt2"
        case errors.GatedRepoError():
            return "the repository is gated; accept its terms on the Hub and set HF_TOKEN"
        case errors.RepositoryNotFoundError():
            return "no such folder or Hub repository; a private one needs HF_TOKEN"
        case errors.RevisionNotFoundError():
            return f"the repository has no revision {revision!r}"
        case _ if is_offline_mode():
            return "not a folder, nor complete in the Hub cache, and HF_HUB_OFFLINE is set"
        case errors.HfHubHTTPError(response=response):
            detail = f"HTTP {response.status_code}"
        case other:
            detail = str(other).strip().partition("\n")[0] or type(other).__name__
    return (
        f"not a folder, and fetching it from the Hub failed ({detail}); "
        "check the id, or set HF_HUB_OFFLINE=1 to use only what is cached"
    )
