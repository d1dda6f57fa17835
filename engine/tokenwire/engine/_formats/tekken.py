"""Reads Mistral's tekken.json, which has a pattern, special tokens and then ranked byte strings."""

import re
from collections.abc import Sequence
from typing import Annotated, Any

import msgspec

from tokenwire.engine._errors import LoadError
from tokenwire.engine._formats import ranks
from tokenwire.engine._formats.fancy_regex import to_oniguruma
from tokenwire.engine._formats.model_config import FolderConfig
from tokenwire.engine._formats.spec_builder import SpecBuilder, special
from tokenwire.engine._schema import Count
from tokenwire.engine._spec.spec import Spec
from tokenwire.engine._text.byte_level import spell

# Files up to this version need not list their special tokens, which then default to `_UNLISTED`.
_LAST_UNLISTED = 7
_UNLISTED = (
    *("<unk>", "<s>", "</s>", "[INST]", "[/INST]", "[AVAILABLE_TOOLS]", "[/AVAILABLE_TOOLS]"),
    *("[TOOL_RESULTS]", "[/TOOL_RESULTS]", "[TOOL_CALLS]", "[IMG]", "<pad>", "[IMG_BREAK]"),
    *("[IMG_END]", "[PREFIX]", "[MIDDLE]", "[SUFFIX]", "[SYSTEM_PROMPT]", "[/SYSTEM_PROMPT]"),
    "[TOOL_CONTENT]",
)
_ROLES = {"bos_token": "<s>", "eos_token": "</s>", "unk_token": "<unk>", "pad_token": "<pad>"}


class _Config(msgspec.Struct):
    pattern: str
    default_vocab_size: Count
    default_num_special_tokens: Annotated[int, msgspec.Meta(ge=0, le=100_000)]
    version: str


class _Token(msgspec.Struct):
    rank: Count
    token_bytes: bytes


class _Special(msgspec.Struct):
    rank: Count
    token_str: Annotated[str, msgspec.Meta(min_length=1)]


class _File(msgspec.Struct):
    config: _Config
    vocab: list[_Token]
    special_tokens: list[_Special] | None = None


def is_tekken(document: dict[str, Any]) -> bool:
    """Return whether a JSON document is a tekken.json, and not a tokenizer.json."""
    return isinstance(document.get("vocab"), list) and "model" not in document


def read(document: dict[str, Any], folder: FolderConfig) -> Spec:
    """Return the spec of a tekken.json document."""
    try:
        file = msgspec.convert(document, _File)
    except msgspec.ValidationError as error:
        raise LoadError(str(error)) from None
    reserved = _special_tokens(file)
    count = file.config.default_vocab_size - len(reserved)
    if not 256 <= count <= len(file.vocab):
        raise LoadError(f"its config asks for {count:,} ranks, and it has {len(file.vocab):,}")
    _check_order(file.vocab, "vocab")
    ranked = [spell(token.token_bytes) for token in file.vocab[:count]]
    roles = {role: text for role, text in _ROLES.items() if text in reserved}
    builder = SpecBuilder(
        [""] * len(reserved) + ranked,
        folder.with_special_text_plain(),
        added=special(reserved),
        numbered=reserved,
        roles=roles,
    )
    pattern = to_oniguruma(file.config.pattern, "$.config.pattern")
    return ranks.spec_of(builder, ranked, pattern, bos="bos_token" in roles)


def _special_tokens(file: _File) -> dict[str, int]:
    """Return the id of each special token. An id that has no name gets one like `<SPECIAL_20>`."""
    config, count = file.config, file.config.default_num_special_tokens
    if not (version := re.fullmatch(r"v([0-9]{1,3})", config.version)):
        raise LoadError(f"the version {config.version!r} is unknown")
    if file.special_tokens is not None:
        _check_order(file.special_tokens, "special_tokens")
        texts = [token.token_str for token in file.special_tokens]
    elif int(version[1]) <= _LAST_UNLISTED:
        texts = list(_UNLISTED)
    else:
        raise LoadError(f"a file of version {config.version} must list its special_tokens")
    texts += (f"<SPECIAL_{id}>" for id in range(len(texts), count))
    if not len(set(texts)) == len(texts) == count:
        raise LoadError(f"its special tokens must differ, and be at most {count:,}")
    return {text: id for id, text in enumerate(texts)}


def _check_order(tokens: Sequence[_Token | _Special], key: str) -> None:
    for place, token in enumerate(tokens):
        if token.rank != place:
            raise LoadError(f"the rank must be {place} - at `$.{key}[{place}].rank`")
