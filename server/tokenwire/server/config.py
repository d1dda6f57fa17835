"""Reading the `--config` file, and the `TOKENWIRE_DEFAULT_` variables that it overrides.

The file is TOML. It may have any other flag as a key, and a table of tokenizers:

    workers = 4
    [tokenizers]
    chat = "./models/chat"
"""

import os
import re
import tomllib
from collections import Counter
from collections.abc import Iterable, Iterator
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import msgspec

from tokenwire.engine.unstable import DEFAULT_SOURCE
from tokenwire.server.errors import StartError
from tokenwire.server.settings import NAMES, UpstreamApi, checked
from tokenwire.server.sources import Options, Paths, Source, Sources, from_arguments, upstream_of

_PREFIX, _DEFAULT_PREFIX = "TOKENWIRE_", "TOKENWIRE_DEFAULT_"
_FILE_KEYS = NAMES - {"config"}
# The variables that are not settings: the token, and those of the engine, the clients and the other
# commands, which may share the server's environment.
_OTHER_VARIABLES = (
    *("TOKEN", "PURE_PYTHON", "SERVER"),
    *("TLS_CA", "TLS_SERVER_NAME", "CLIENT_CERT", "CLIENT_KEY"),
)
_ADDRESS = re.compile(r"unix:.*|.*:\d+|")


class _Table(msgspec.Struct):
    """The keys that one tokenizer may have under `[tokenizers]`."""

    source: str = ""
    chat_template: str | None = None
    pattern: str | None = None
    # The loader checks these.
    special_tokens: Any = None
    template_kwargs: dict[str, Any] | None = None
    max_model_len: Annotated[int, msgspec.Meta(ge=2, le=2**31 - 1)] | None = None
    aliases: tuple[Annotated[str, msgspec.Meta(min_length=1)], ...] = ()
    upstream: str | None = None
    upstream_api: UpstreamApi | None = None
    upstream_token_file: str | None = None
    upstream_model: str | None = None


class Config(NamedTuple):
    """The contents of a config file."""

    # The settings' values, by their names in `Settings`.
    settings: dict[str, Any]
    sources: Sources


def read_config(path: Path, paths: Paths | None = None) -> Config:
    """Read and check a config file, whose relative paths start from the file's own folder.

    Pass the same `paths` to every reading, so that a source which was a path stays one.
    """
    try:
        table = tomllib.loads(_text_of(path))
        listed, settings = table.pop("tokenizers", {}), _with_known_keys(table, _FILE_KEYS)
        for name, value in settings.items():
            value = checked(name, value)
            settings[name] = path.parent / _expanded(value) if isinstance(value, Path) else value
        arguments = settings.pop("tokenizer", None)
        return Config(settings, _sources(arguments, listed, path.parent, paths or Paths()))
    except (StartError, tomllib.TOMLDecodeError) as error:
        raise StartError(f"{path}: {error}") from None


def listen_address(path: Path) -> str | None:
    """Return the file's `listen`, or None if it has none. Mistakes in other keys are ignored."""
    try:
        return str(tomllib.loads(_text_of(path))["listen"])
    except (StartError, tomllib.TOMLDecodeError, KeyError):
        return None


def default_settings() -> dict[str, str]:
    """Return the settings that have `TOKENWIRE_DEFAULT_` variables, as text, by their names.

    An image sets these, since its ordinary variables would override a user's config file. An
    ordinary variable hides the default even if it is empty, which is how a user closes a port.
    """
    return {name: text for name in _FILE_KEYS - {"tokenizer"} if (text := _default_of(name))}


def default_sources() -> Sources:
    """Return the tokenizers to serve if no flag, variable or config file names any."""
    return from_arguments(_default_of("tokenizer").split() or [DEFAULT_SOURCE])


def _default_of(name: str) -> str:
    """Return `TOKENWIRE_DEFAULT_NAME`, or "" if that is unset or `TOKENWIRE_NAME` is set."""
    is_hidden = _PREFIX + name.upper() in os.environ
    return "" if is_hidden else os.environ.get(_DEFAULT_PREFIX + name.upper(), "")


def unknown_variables() -> Iterator[dict[str, str]]:
    """Yield each `TOKENWIRE_` variable that nothing reads, with the nearest known name."""
    known = [_PREFIX + name.upper() for name in (*NAMES, *_OTHER_VARIABLES)]
    known += [_DEFAULT_PREFIX + name.upper() for name in _FILE_KEYS]
    for name in sorted(os.environ):
        if name.startswith(_PREFIX) and name not in known:
            yield {"variable": name, "nearest": _nearest(name, known)}


def _expanded(path: str | Path) -> str:
    return os.path.expanduser(path)  # noqa: PTH111  (never raises, and leaves a Hub id as it is)


def _text_of(path: Path) -> str:
    try:
        if path.is_fifo():
            raise StartError(f"{path.name} is a pipe, but is read again and again: give a file")
        return path.read_text("utf-8-sig")
    except OSError as error:
        raise StartError(f"cannot read {path.name}: {error.strerror}") from None
    except UnicodeError:
        raise StartError(f"{path.name} is not UTF-8") from None


def _with_known_keys(table: dict[str, Any], known: Iterable[str]) -> dict[str, Any]:
    """Return a table with underscores for its keys' hyphens, and refuse any unknown key."""
    result, names = {}, list(known)
    for key, value in table.items():
        if (name := key.replace("-", "_")) not in names:
            nearest = _nearest(name, [*names, "tokenizers"]).replace("_", "-")
            raise StartError(f"{key!r} is no key here; the nearest is {nearest}")
        if name in result:
            raise StartError(f"{key!r} is there twice, with hyphens and with underscores")
        result[name] = value
    return result


def _nearest(name: str, known: list[str]) -> str:
    return get_close_matches(name, known, n=1, cutoff=0)[0]


def _sources(arguments: list[str] | None, listed: object, folder: Path, paths: Paths) -> Sources:
    """Return the file's sources, from its `tokenizer` key or else its `[tokenizers]` table."""
    if not isinstance(listed, dict):
        raise StartError("tokenizers must be a table of NAME = SOURCE")
    if arguments and listed:
        raise StartError("it has both tokenizer and [tokenizers]: keep one")
    if "" in listed:
        raise StartError("a tokenizer's name is empty")
    listed = listed or {
        name: each.location for name, each in from_arguments(arguments or ()).items()
    }
    sources = {}
    for name, given in listed.items():
        try:
            if _is_setting(name.replace("-", "_"), given):
                raise StartError("that is a setting, and must stand above [tokenizers]")
            sources[name] = _source(given, folder, paths)
        except StartError as error:
            raise StartError(f"tokenizers.{name}: {error}") from None
    names = Counter(
        [*sources, *(alias for each in sources.values() for alias in each.options.aliases)]
    )
    if repeated := [name for name, count in names.items() if count > 1]:
        raise StartError(f"{repeated[0]!r} is there twice among the names and aliases")
    return sources


def _is_setting(name: str, given: object) -> bool:
    """Return whether a key under `[tokenizers]` is really a setting in the wrong place.

    A tokenizer may have the name of a setting, so the value must look like that setting's too.
    """
    if name not in _FILE_KEYS - {"tokenizer"} or isinstance(given, dict):
        return False
    if not isinstance(given, str):
        return True
    try:
        checked(name, given)
    except StartError:
        return False
    if name == "upstream":
        return "://" in given
    return not name.endswith("listen") or bool(_ADDRESS.fullmatch(given))


def _source(given: Any, folder: Path, paths: Paths) -> Source:
    """Return the source for one value under `[tokenizers]`, which is a string or a table."""
    keys = _Table.__struct_fields__
    if isinstance(given, dict) and given and not {key.replace("-", "_") for key in given} & {*keys}:
        raise StartError("it has no source; if a dot is part of its name, put that in quotes")
    values = _with_known_keys(given, keys) if isinstance(given, dict) else {"source": given}
    if not values.get("source") or not isinstance(values["source"], str):
        raise StartError("it must be a source, or a table with a source")
    try:
        table = msgspec.convert(values, _Table)
    except msgspec.ValidationError as error:
        raise StartError(str(error).replace("`$.", "`")) from None
    location, template = paths.resolve(_expanded(table.source), folder), table.chat_template
    if template is not None and "{{" not in template and "{%" not in template:
        template = _text_of(folder / _expanded(template))
    token_file = folder / _expanded(name) if (name := table.upstream_token_file) else None
    upstream = upstream_of(table.upstream, table.upstream_api, token_file, table.upstream_model)
    options = Options(table.max_model_len, table.aliases, upstream)
    return Source(
        location, template, table.pattern, table.special_tokens, table.template_kwargs, options
    )
