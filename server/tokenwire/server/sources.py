"""The tokenizers that the operator asks to serve: their names, locations and options."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from tokenwire.server.errors import StartError
from tokenwire.server.settings import UpstreamApi


class Upstream(NamedTuple):
    """The inference server that generates for one tokenizer."""

    # Its base URL, with no slash at the end.
    url: str
    api: UpstreamApi
    token_file: Path | None = None
    # The upstream's own name for the model, which it needs only if it serves several.
    model: str | None = None
    # What `token_file` held at the start, or at the last reload.
    token: str | None = None


class Options(NamedTuple):
    """The settings that belong to a tokenizer's name. None of them changes its fingerprint."""

    # The context length that the model's inference server runs with.
    max_model_len: int | None = None
    # Other names under which callers may ask for the tokenizer.
    aliases: tuple[str, ...] = ()
    upstream: Upstream | None = None


class Source(NamedTuple):
    """Where to load one tokenizer from, and how."""

    # A path, a Hub id or a built-in name, as on the command line.
    location: str
    # The text of a template that replaces the model's own.
    chat_template: str | None = None
    # A tiktoken file has no split pattern or special tokens, so they may be given here.
    pattern: str | None = None
    special_tokens: dict[str, int] | None = None
    # The defaults for the keywords of every chat.
    template_kwargs: dict[str, Any] | None = None
    options: Options = Options()


Sources = dict[str, Source]


def upstream_of(
    url: str | None, api: UpstreamApi | None, token_file: Path | None, model: str | None = None
) -> Upstream | None:
    """Check the settings for an upstream and return it, or None if none of them is given."""
    if not (url or api or token_file or model):
        return None
    if not (url and api):
        apis = ", ".join(UpstreamApi)
        raise StartError(f"an upstream needs both upstream, its URL, and upstream-api: {apis}")
    try:
        parts = urlsplit(url)
        is_http = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_http = False
    # The URL is logged, so it must hold no secret.
    if not is_http or "@" in parts.netloc or "?" in url or "#" in url:
        raise StartError(
            "upstream must be a URL such as http://127.0.0.1:8080, with no password and no query"
        )
    return Upstream(url.rstrip("/"), api, token_file, model)


class Paths:
    """The record of which locations are paths and not Hub ids, kept while the server runs.

    `models/tuned` is a folder if it exists, and otherwise a Hub id. If that were decided again at
    each reload, renaming the folder would make the server fetch a stranger's repository.
    """

    def __init__(self) -> None:
        self._seen: set[Path] = set()

    def resolve(self, location: str, folder: Path) -> str:
        """Return the absolute path if `location` is or ever was a path, or else `location`.

        A relative path is looked for in `folder`, and then in the working directory.
        """
        for path in (folder / location).absolute(), Path(location).absolute():
            # Unlike Path.exists, this never raises, and it counts a link whose target has gone.
            exists = bool(location) and os.path.lexists(path)
            if exists or path in self._seen or location.startswith("."):
                self._seen.add(path)
                return str(path)
        return location


def from_arguments(arguments: Iterable[str]) -> Sources:
    """Return the sources that the `--tokenizer` arguments give, by name and in order."""
    sources: Sources = {}
    for name, location in map(name_and_source, arguments):
        if name in sources:
            raise StartError(f"two tokenizers are named {name}: tell them apart with NAME=SOURCE")
        sources[name] = Source(location)
    return sources


def name_and_source(argument: str) -> tuple[str, str]:
    """Split a `[NAME=]SOURCE` argument into its name and its source.

    Callers see names, so a default name never reveals a whole path. The folder `/models/chat` and
    the file `/models/chat/tokenizer.json` are both named `chat`, and `org/model@v2` is named
    `org/model`.
    """
    name, equals, source = argument.partition("=")
    if name and equals and not Path(argument).exists():
        return name, source
    path = Path(argument)
    if path.is_dir():
        return path.absolute().name, argument
    if path.exists():
        return (path.absolute().parent.name if path.stem == "tokenizer" else path.stem), argument
    return argument.partition("@")[0], argument
