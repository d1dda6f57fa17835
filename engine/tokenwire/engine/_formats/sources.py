"""Where a tokenizer comes from: a file, a model folder, the Hub, or a built-in name."""

import os
from dataclasses import replace
from pathlib import Path

from tokenwire.engine._errors import LoadError
from tokenwire.engine._formats import hub, model_config, tokenizer_json
from tokenwire.engine._formats.files import Files, read_bytes, read_matching
from tokenwire.engine._spec.spec import Spec
from tokenwire.engine.models import Canine

DEFAULT_SOURCE = "openai-community/gpt2"

_FOLDER_FILES = (tokenizer_json.FILE, *model_config.FILES)


def read_source(source: str) -> Spec:
    """What a SOURCE on a command line means: a path, a Hub `id[@revision]` or `canine:VARIANT`."""
    if source == "canine:hashed":
        return Spec.canine(Canine("hashed"))
    if source == "canine:codepoint":
        return Spec.canine(Canine("codepoint"))
    if source.startswith("canine:"):
        raise LoadError(f"{source}: the variants are canine:hashed and canine:codepoint")
    path = Path(source)
    if path.is_dir():
        return read_pretrained(source)
    # A mistyped path should fail as a path, and not be sent to the Hub as a name.
    if path.exists() or path.suffix == ".json" or source.startswith(("/", ".", "~")):
        return read_file(path)
    name, _, revision = source.partition("@")
    return read_pretrained(name, revision or None)


def read_file(path: str | os.PathLike[str]) -> Spec:
    """Read one file alone, whatever lies beside it."""
    return _read(Files(os.fspath(path), read_bytes(Path(path))))


def read_pretrained(
    source: str | os.PathLike[str], revision: str | None = None, token: str | None = None
) -> Spec:
    """Read the model folder `source` or, if there is none, the Hub repository of that name."""
    name, main = os.fspath(source), tokenizer_json.FILE
    is_local = os.path.isdir(name)  # noqa: PTH112  (Path("") would be the current folder)
    folder = Path(name) if is_local else hub.download(name, _FOLDER_FILES, revision, token)
    contents = read_matching(folder, _FOLDER_FILES)
    if main not in contents:
        raise LoadError(f"{name}: has no {main}; transformers' save_pretrained writes one")
    return _read(Files(f"{name.rstrip('/')}/{main}", contents.pop(main), contents))


def _read(files: Files) -> Spec:
    config, notes = model_config.read(files)
    try:
        spec = tokenizer_json.read(files)
    except LoadError as error:
        raise LoadError(f"{files.name}: {error}") from None
    kept = {token.content for token in spec.added_tokens} - config.overriding
    # Of two tokens with one text, the first gives the id and the second the options.
    more = [token for token in config.added_tokens if token.content not in kept]
    added = (*spec.added_tokens, *more)
    return replace(
        spec, added_tokens=added, config=config, notes=notes, fingerprint=files.fingerprint
    )
