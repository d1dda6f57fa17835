"""Downloads a repository's small files from the Hugging Face Hub into the Hub's shared cache."""

import fnmatch
import logging
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from pathlib import Path
from threading import Thread
from typing import NamedTuple, TypeVar

from tokenwire.engine._errors import LoadError
from tokenwire.engine._forking import IMPORTING

_log = logging.getLogger(__name__)
_T = TypeVar("_T")

# After a Hub has failed to answer in time, cached repositories load without it for this many
# seconds. So a server with several of them waits once, and not once for each.
_SKIP_HUB_SECONDS = 60.0
# The time at which that period ends, for each address of a Hub.
_skip_hub_until: dict[str, float] = {}


class Snapshot(NamedTuple):
    """One commit of a repository in the cache."""

    # The folder's name is the commit's hash.
    folder: Path
    # The names of all the repository's files. The list is empty if the cache was filled one file at
    # a time.
    listed: list[str]

    def missing(self, patterns: Sequence[str]) -> list[str]:
        """Return the repository's files that match the patterns, but are not in the cache."""
        matching = (name for pattern in patterns for name in fnmatch.filter(self.listed, pattern))
        return [name for name in matching if not (self.folder / name).exists()]


def download(
    repository: str, patterns: Sequence[str], revision: str | None, token: str | None
) -> Snapshot:
    """Return a snapshot that holds each of the repository's files that match the patterns."""
    # Importing this takes longer than loading a small tokenizer, and local files never need it.
    with IMPORTING:
        import huggingface_hub as hub

        # The package imports its modules at their first use, which must be under this lock.
        _ = hub.snapshot_download, hub.get_cached_repo_tree, hub.repo_info

    offline = hub.is_offline_mode()
    try:
        if offline:
            snapshot = _cached(repository, revision)
        else:
            snapshot = _up_to_date(repository, patterns, revision, token)
    except Exception as error:  # The errors of the Hub and of its HTTP client share no base.
        raise LoadError(f"{repository}: {_explain(error, revision)}") from error
    # Without this check, a tokenizer.json could load without its chat template or its end ids.
    if missing := ", ".join(snapshot.missing(patterns)):
        if not offline:
            raise LoadError(f"{repository}: the Hub failed before {missing} was fetched; try again")
        raise LoadError(
            f"{repository}: the Hub cache lacks {missing}, which the repository has; "
            "load it once without HF_HUB_OFFLINE"
        )
    if not snapshot.listed and (unknown := _not_known_absent(repository, snapshot, patterns)):
        _log.warning(
            "%s: the Hub cache lacks %s, which the repository may have, so end ids, templates and "
            "the fingerprint may differ; load it once without HF_HUB_OFFLINE",
            repository,
            ", ".join(unknown),
        )
    return snapshot


def _cached(repository: str, revision: str | None) -> Snapshot:
    """Return whatever the cache has of a revision, without a request."""
    from huggingface_hub import errors, get_cached_repo_tree, snapshot_download

    folder = Path(
        snapshot_download(repository, revision=revision, allow_patterns=[], local_files_only=True)
    )
    try:
        files = get_cached_repo_tree(repository, revision=folder.name)
    except errors.CachedRepoTreeNotFoundError:
        files = []
    return Snapshot(folder, [file.path for file in files])


def _up_to_date(
    repository: str, patterns: Sequence[str], revision: str | None, token: str | None
) -> Snapshot:
    """Fetch the latest files. If the cache has a complete version, wait only briefly for them."""
    from huggingface_hub import constants, errors

    deadline = time.monotonic() + constants.HF_HUB_ETAG_TIMEOUT
    latest_commit = partial(_latest_commit, repository, revision, token)
    fetch = partial(_fetch, repository, patterns, token)

    def update(commit: str) -> Snapshot:
        # Fetching by branch name points the cache at the new commit before its files have arrived.
        # So the files are fetched by commit first, and a failure leaves the old version usable.
        fetch(commit)
        return fetch(revision)

    cached = None
    with suppress(errors.LocalEntryNotFoundError):
        cached = _cached(repository, revision)
    if cached is None or not cached.listed or cached.missing(patterns):
        # The download has no time limit for its first request, so find out whether the Hub answers.
        _with_deadline(deadline, latest_commit)
        return fetch(revision)
    commit = latest = cached.folder.name
    if revision == commit or time.monotonic() < _skip_hub_until.get(constants.ENDPOINT, 0):
        return cached
    try:
        latest = _with_deadline(deadline, latest_commit) or commit
        if latest != commit:
            return _with_deadline(deadline, partial(update, latest))
    except errors.RevisionNotFoundError:
        raise
    except Exception:  # A Hub that fails or hangs never keeps a cached model from loading.
        if latest != commit:
            message = "%s: using the cached commit %s, since the newer %s did not arrive in time"
            _log.warning(message, repository, commit, latest)
    return cached


def _latest_commit(repository: str, revision: str | None, token: str | None) -> str | None:
    """Ask the Hub which commit a revision means."""
    from huggingface_hub import constants, repo_info

    named = revision or constants.DEFAULT_REVISION
    # This timeout only ends the thread that `_with_deadline` abandons, so it must be later than the
    # deadline.
    seconds = constants.HF_HUB_ETAG_TIMEOUT + 1
    return repo_info(repository, revision=named, token=token, timeout=seconds).sha


def _fetch(
    repository: str, patterns: Sequence[str], token: str | None, revision: str | None
) -> Snapshot:
    """Download the files that match the patterns, with no time limit."""
    from huggingface_hub import errors, list_repo_files, snapshot_download
    from huggingface_hub.utils.tqdm import disable_progress_bars

    with disable_progress_bars():
        wanted = list(patterns)
        folder = Path(
            snapshot_download(repository, revision=revision, token=token, allow_patterns=wanted)
        )
    # When the Hub fails, snapshot_download returns whatever is cached, which may have no list of
    # files.
    listed: list[str] = []
    # The snapshot's folder does not exist if no file matched.
    with suppress(errors.LocalEntryNotFoundError):
        listed = _cached(repository, folder.name).listed
    return Snapshot(
        folder, listed or list_repo_files(repository, revision=folder.name, token=token)
    )


def _with_deadline(deadline: float, request: Callable[[], _T]) -> _T:
    """Return the result of a request to the Hub, or raise TimeoutError at the deadline.

    The HTTP client's own timeout restarts for each address of a host and for each byte that
    arrives, and does not cover the DNS lookup. So the request runs in a thread that can be
    abandoned.
    """
    from huggingface_hub import constants

    answer = Future[_T]()

    def run() -> None:
        try:
            answer.set_result(request())
        except Exception as error:
            answer.set_exception(error)

    Thread(target=run, name="tokenwire-hub", daemon=True).start()
    try:
        return answer.result(deadline - time.monotonic())
    except TimeoutError:
        _skip_hub_until[constants.ENDPOINT] = time.monotonic() + _SKIP_HUB_SECONDS
        seconds = constants.HF_HUB_ETAG_TIMEOUT
        raise TimeoutError(f"no answer within HF_HUB_ETAG_TIMEOUT, {seconds:g} s") from None


def _not_known_absent(repository: str, snapshot: Snapshot, patterns: Sequence[str]) -> list[str]:
    """Return the wanted files that are not cached, and that the repository may have.

    A cache that was filled one file at a time has no list of the repository's files, but it does
    record the files that the Hub did not have.
    """
    from huggingface_hub import try_to_load_from_cache

    names, commit = (name for name in patterns if "*" not in name), snapshot.folder.name
    return [n for n in names if try_to_load_from_cache(repository, n, revision=commit) is None]


def _explain(error: Exception, revision: str | None) -> str:
    """Describe a failure of the Hub, and what the user can do about it."""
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
