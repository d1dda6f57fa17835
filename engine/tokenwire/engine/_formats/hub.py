"""Fetching a repository's small files from the Hugging Face Hub, through its shared cache."""

import fnmatch
import logging
from collections.abc import Sequence
from pathlib import Path

from tokenwire.engine._errors import LoadError
from tokenwire.engine._forking import IMPORTING

_log = logging.getLogger(__name__)


def download(
    repository: str, patterns: Sequence[str], revision: str | None, token: str | None
) -> tuple[Path, list[str]]:
    """The folder in the shared cache that holds each of the repository's files that match, and
    the names of all its files, where they are known.

    Offline, only the first pattern is insisted on, and a gap in the rest is a warning.
    """
    # Importing this takes longer than loading a small tokenizer, and local files never need it.
    with IMPORTING:
        import huggingface_hub as hub
        from huggingface_hub import snapshot_download
        from huggingface_hub.errors import CachedRepoTreeNotFoundError
        from huggingface_hub.utils.tqdm import disable_progress_bars

    offline, guessed = hub.is_offline_mode(), []
    try:
        with disable_progress_bars():
            wanted = list(patterns[:1] if offline else patterns)
            folder = Path(
                snapshot_download(repository, revision=revision, token=token, allow_patterns=wanted)
            )
        # When the Hub fails, snapshot_download settles for whatever is cached. That could be
        # tokenizer.json without its chat template, and only the list of files can tell.
        try:
            listed = [f.path for f in hub.get_cached_repo_tree(repository, revision=folder.name)]
        except CachedRepoTreeNotFoundError:
            if offline:
                listed, guessed = [], _not_known_absent(repository, folder.name, patterns)
            else:
                listed = hub.list_repo_files(repository, revision=folder.name, token=token)
    except Exception as error:  # The errors of the Hub and of its HTTP client share no base.
        raise LoadError(f"{repository}: {_explain(error, revision)}") from error
    matching = (name for pattern in patterns for name in fnmatch.filter(listed or guessed, pattern))
    missing = [name for name in matching if not (folder / name).exists()]
    if missing and not offline:
        raise LoadError(f"{repository}: the Hub failed before {missing[0]} was fetched; try again")
    if missing:
        _log.warning(
            "%s: the Hub cache lacks %s, which the repository may have, so end ids, templates and "
            "the fingerprint may differ; load it once without HF_HUB_OFFLINE",
            repository,
            ", ".join(missing),
        )
    return folder, listed


def _not_known_absent(repository: str, commit: str, patterns: Sequence[str]) -> list[str]:
    """A cache that was filled file by file has no list, but remembers what it did not find."""
    from huggingface_hub import try_to_load_from_cache

    names = (name for name in patterns if "*" not in name)
    return [n for n in names if try_to_load_from_cache(repository, n, revision=commit) is None]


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
