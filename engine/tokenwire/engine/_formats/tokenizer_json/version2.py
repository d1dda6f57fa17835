"""Converts tokenizer.json from format 2.0, which `tokenizers` 1.0 saves, to format 1.0.

The result gives the same ids. Format 2.0 spreads the ByteLevel and Metaspace pre-tokenizers over
three places, which run in this order: `piece_normalizer`, `pre_tokenizer` and `model.byte_level`.
This module puts them together again. It checks only what differs between the formats, and
`version1.py` checks the rest.
"""

from typing import Any, Literal

import msgspec

from tokenwire.engine._errors import LoadError
from tokenwire.engine._formats.fancy_regex import to_oniguruma
from tokenwire.engine._schema import Character, TokenId

_Json = dict[str, Any]

_GPT2_SPLIT = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"
_MEMBERS = ("normalizers", "pretokenizers", "decoders")


class _Metaspace(msgspec.Struct, tag="Metaspace"):
    replacement: Character
    prepend: Literal["always", "first", "never"]
    whitespace_match: Literal["only_space", "any_unicode"]


class _PrefixSpace(msgspec.Struct, tag="PrefixSpace"):
    pass


class _Regex(msgspec.Struct):
    pattern: str
    syntax: Literal["oniguruma", "fancy_regex"]


class _Piece(msgspec.Struct):
    seq: Literal["A", "B"] | None = None
    ids: list[TokenId] | None = None
    type_id: TokenId = 0


class _Template(msgspec.Struct):
    type: Literal["TemplateProcessing"]
    single: list[_Piece]
    pair: list[_Piece]


class _AddedToken(msgspec.Struct):
    id: TokenId
    content: str


class _Model(msgspec.Struct):
    vocab: dict[str, TokenId] | list[tuple[str, float]]
    byte_level: bool = False


class _Document(msgspec.Struct):
    model: _Model
    added_tokens: list[_AddedToken] = []
    piece_normalizer: _Metaspace | _PrefixSpace | None = None
    post_processor: _Template | None = None


def downgrade(document: _Json) -> _Json:
    """Return the equivalent document in format 1.0, without modifying `document`."""
    new: _Document = _convert(document, _Document, "$")
    try:
        normalizer, splitter, decoder = (
            _stage(document.get(key), f"$.{key}")
            for key in ("normalizer", "pre_tokenizer", "decoder")
        )
    except RecursionError:
        raise LoadError("Sequences are nested too deeply - at `$`") from None
    # `role_to_token` and `control` are labels: they change no id, and 1.0 has no place for them.
    return _without(document, "piece_normalizer", "role_to_token") | {
        "version": "1.0",
        "added_tokens": [_without(token, "control") for token in document.get("added_tokens", [])],
        "normalizer": normalizer,
        "pre_tokenizer": _pre_tokenizer(new.piece_normalizer, splitter, new.model.byte_level),
        "model": _without(document["model"], "byte_level"),
        "post_processor": new.post_processor and _template(new.post_processor, new),
        "decoder": decoder,
    }


def _convert(value: Any, schema: Any, path: str) -> Any:
    try:
        return msgspec.convert(value, schema)
    except (msgspec.ValidationError, UnicodeError) as error:
        problem, _, below = str(error).partition(" - at `$")
        raise LoadError(f"{problem} - at `{path}{below or '`'}") from None


def _without(mapping: _Json, *keys: str) -> _Json:
    return {key: value for key, value in mapping.items() if key not in keys}


def _stage(value: Any, path: str) -> _Json | None:
    """Return a stage with its patterns in Oniguruma's syntax, and its omitted fields filled in."""
    if value is None:
        return None
    stage: _Json = dict(_convert(value, _Json, path))
    for key in _MEMBERS:
        if key in stage:
            members = _convert(stage[key], list[_Json], f"{path}.{key}")
            stage[key] = [_stage(member, f"{path}.{key}[{n}]") for n, member in enumerate(members)]
    match stage:
        case {"pattern": {"Regex": dict(spec)}}:
            where = f"{path}.pattern.Regex"
            regex: _Regex = _convert(spec, _Regex, where)
            fancy = regex.syntax == "fancy_regex"
            source = to_oniguruma(regex.pattern, f"{where}.pattern") if fancy else regex.pattern
            stage["pattern"] = {"Regex": source}
    if stage.get("type") == "Split":
        return {"behavior": "Isolated", "invert": False} | stage
    return stage


def _pre_tokenizer(
    prepare: _Metaspace | _PrefixSpace | None, splitter: _Json | None, byte_level: bool
) -> _Json | None:
    """Combine `piece_normalizer`, `pre_tokenizer` and `model.byte_level` into one pre-tokenizer."""
    match splitter:
        case None:
            stages = []
        case {"type": "Sequence", "pretokenizers": members}:
            stages = list(members)
        case _:
            stages = [splitter]

    before: list[_Json] = []
    if isinstance(prepare, _Metaspace):
        splits = stages[:1] == [_split({"String": prepare.replacement}, "MergedWithNext")]
        stages = stages[splits:]
        before = [_metaspace(prepare.replacement, prepare.prepend, splits)]
        if prepare.whitespace_match == "any_unicode":
            if not splits or prepare.prepend != "always":
                raise LoadError(
                    'whitespace_match "any_unicode" is supported only with prepend "always" and '
                    "a MergedWithNext Split on the replacement - at `$.piece_normalizer`"
                )
            before.insert(0, {"type": "WhitespaceSplit"})
    elif prepare:
        before = [_metaspace(" ", "always", False)]

    if byte_level:
        use_regex = stages[-1:] == [_split({"Regex": _GPT2_SPLIT}, "Isolated")]
        stages = stages[: len(stages) - use_regex]
        # ByteLevel adds a space to every piece, so it can replace PrefixSpace only if no split runs
        # before it.
        prefix = isinstance(prepare, _PrefixSpace) and not stages
        before = [] if prefix else before
        options = {"add_prefix_space": prefix, "trim_offsets": True, "use_regex": use_regex}
        stages.append({"type": "ByteLevel", **options})

    stages = before + stages
    if len(stages) > 1:
        return {"type": "Sequence", "pretokenizers": stages}
    return stages[0] if stages else None


def _split(pattern: _Json, behavior: str) -> _Json:
    return {"type": "Split", "pattern": pattern, "behavior": behavior, "invert": False}


def _metaspace(mark: str, prepend: str, split: bool) -> _Json:
    return {"type": "Metaspace", "replacement": mark, "prepend_scheme": prepend, "split": split}


def _template(template: _Template, document: _Document) -> _Json:
    """Convert a post-processor's template, which has bare ids in 2.0 and named tokens in 1.0."""
    vocab = document.model.vocab
    if isinstance(vocab, dict):
        texts = {id_: text for text, id_ in vocab.items()}
    else:
        texts = {id_: text for id_, (text, _) in enumerate(vocab)}
    texts |= {token.id: token.content for token in document.added_tokens}

    special: _Json = {}
    result: _Json = {"type": template.type, "single": [], "pair": [], "special_tokens": special}
    for key, pieces in ("single", template.single), ("pair", template.pair):
        for n, piece in enumerate(pieces):
            path = f"$.post_processor.{key}[{n}]"
            if (piece.seq is None) == (piece.ids is None):
                raise LoadError(f"Expected either `seq` or `ids` - at `{path}`")
            if piece.seq:
                result[key].append({"Sequence": {"id": piece.seq, "type_id": piece.type_id}})
            for id_ in piece.ids or ():
                if (text := texts.get(id_)) is None:
                    raise LoadError(f"No token has the id {id_} - at `{path}.ids`")
                special[text] = {"id": text, "ids": [id_], "tokens": [text]}
                result[key].append({"SpecialToken": {"id": text, "type_id": piece.type_id}})
    return result
