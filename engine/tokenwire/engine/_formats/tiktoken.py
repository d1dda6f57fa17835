"""Reads tiktoken's files, in which each line has a token's bytes in base64 and its rank.

For example, the line `IQ== 0` gives "!" the id 0.
"""

import hashlib
import re
from binascii import a2b_base64
from codecs import BOM_UTF8
from collections.abc import Mapping
from typing import NamedTuple

import msgspec

from tokenwire.engine._errors import LoadError
from tokenwire.engine._formats import ranks
from tokenwire.engine._formats.fancy_regex import to_oniguruma
from tokenwire.engine._formats.model_config import FolderConfig
from tokenwire.engine._formats.published import PUBLISHED, PublishedSettings
from tokenwire.engine._formats.spec_builder import SpecBuilder, special
from tokenwire.engine._schema import TokenId
from tokenwire.engine._spec.spec import Spec
from tokenwire.engine._text.byte_level import BYTE_CHARS, spell

OPENING = re.compile(rb"(?:\xef\xbb\xbf)?\s*(?:[A-Za-z0-9+/]+=*|=) \d+\s")
# This is how a file writes an empty token, such as the last in Whisper's multilingual vocabulary.
_EMPTY_TOKEN = b"="


class TiktokenOptions(NamedTuple):
    """The caller's pattern and special tokens for a tiktoken file, which holds neither.

    Each one that is not None overrides the published one.
    """

    pattern: str | None = None
    special_tokens: Mapping[str, int] | None = None


def read(content: bytes, folder: FolderConfig, tiktoken_options: TiktokenOptions) -> Spec:
    """Return the spec of a tiktoken file. An unpublished vocabulary needs a pattern."""
    lines = content.removeprefix(BOM_UTF8).splitlines()
    tokens = _tokens(lines)
    # Line ends are normalized, so that a published file is recognised even if they were converted.
    published = b"".join(line.strip() + b"\n" for line in lines if line.strip())
    known = PUBLISHED.get(hashlib.sha256(published).hexdigest()[:32])
    pattern, numbered = _checked(tiktoken_options)
    if not (known or pattern):
        raise LoadError(
            "it is not a published tiktoken vocabulary, or it is truncated. A tiktoken file holds "
            "no pattern: give one as `pattern`, with any `special_tokens`, to `from_file`, or "
            "make a folder of it with `tokenwire convert --pattern`"
        )
    known = known or PublishedSettings("", {})
    numbered = known.special_tokens if numbered is None else numbered
    roles = {role: text for role, text in known.roles().items() if text in numbered}
    folder = folder.with_special_text_plain()
    builder = SpecBuilder(tokens, folder, added=special(numbered), numbered=numbered, roles=roles)
    ranked = list(filter(None, tokens))
    if missing := set(BYTE_CHARS).difference(ranked):
        raise LoadError(f"it has no token for the byte {BYTE_CHARS.index(min(missing)):#04x}")
    split = to_oniguruma(pattern, "pattern") if pattern else known.pattern
    return ranks.spec_of(builder, ranked, split, bos="bos_token" in roles, end_tokens=known.ends)


def _checked(tiktoken_options: TiktokenOptions) -> tuple[str | None, Mapping[str, int] | None]:
    try:
        pattern = msgspec.convert(tiktoken_options.pattern, str | None)
        numbered = msgspec.convert(tiktoken_options.special_tokens, dict[str, TokenId] | None)
        msgspec.json.encode([pattern, numbered])
    except (msgspec.ValidationError, UnicodeError) as error:
        raise LoadError(f"pattern is a str, and special_tokens maps str to ids: {error}") from None
    if "" in (numbered or ()):
        raise LoadError("a special token has no text")
    return pattern, numbered


def _tokens(lines: list[bytes]) -> list[str]:
    """Return the tokens by rank, with "" for a rank that has no token or an empty one.

    A special token may have its id among the ranks, so there is room for gaps.
    """
    tokens: dict[int, str] = {}
    for number, line in enumerate(lines, 1):
        if not (fields := line.split()):
            continue
        try:
            token, rank = fields
            content = b"" if token == _EMPTY_TOKEN else a2b_base64(token, strict_mode=True)
            id = int(rank)
        except ValueError:
            raise LoadError(f"line {number} is not a token in base64 and its rank") from None
        if not 0 <= id < 2 * len(lines) or id in tokens:
            raise LoadError(f"line {number} has the rank {id}, which is taken or out of range")
        tokens[id] = spell(content)
    return [tokens.get(id, "") for id in range(max(tokens, default=-1) + 1)]
