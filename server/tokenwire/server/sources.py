"""What a SOURCE on the command line means."""

from pathlib import Path

from tokenwire.engine import LoadError, Tokenizer

DEFAULT_SOURCE = "openai-community/gpt2"


def load(source: str) -> Tokenizer:
    """Load a tokenizer.json, a model folder, a Hub `id[@revision]` or `canine:VARIANT`."""
    if source == "canine:hashed":
        return Tokenizer.canine("hashed")
    if source == "canine:codepoint":
        return Tokenizer.canine("codepoint")
    if source.startswith("canine:"):
        raise LoadError(f"{source}: the variants are canine:hashed and canine:codepoint")
    path = Path(source)
    if path.is_dir():
        return Tokenizer.from_pretrained(source)
    # A mistyped path should fail as a path, and not be sent to the Hub as a name.
    if path.exists() or path.suffix == ".json" or source.startswith(("/", ".", "~")):
        return Tokenizer.from_file(path)
    name, _, revision = source.partition("@")
    return Tokenizer.from_pretrained(name, revision=revision or None)


def name_and_source(spec: str) -> tuple[str, str]:
    """Split `[NAME=]SOURCE`. Callers see names, so a default one never gives a path away."""
    name, equals, source = spec.partition("=")
    if name and equals and not Path(spec).exists():
        return name, source
    path = Path(spec)
    if path.is_dir():
        return path.absolute().name, spec
    if path.exists():
        return (path.absolute().parent.name if path.stem == "tokenizer" else path.stem), spec
    return spec.partition("@")[0], spec
