"""Reads tokenizer_config.json and a model's other config files, by the rules of `transformers`."""

import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import PurePosixPath
from typing import Annotated, Any, Self, TypeVar

import msgspec

from tokenwire.engine._errors import LoadError
from tokenwire.engine._formats import classes
from tokenwire.engine._formats.context_length import context_length
from tokenwire.engine._formats.files import Files, text_of
from tokenwire.engine._formats.own_templates import own_template, type_of
from tokenwire.engine._options import AddedToken, Direction
from tokenwire.engine._schema import TokenId
from tokenwire.engine._spec.config import EncodingDefaults, ModelConfig, ModelNotes

DEFAULT_TEMPLATE = "chat_template.jinja"
PROCESSOR_TEMPLATE = "chat_template.json"
NAMED_TEMPLATES = "additional_chat_templates/*.jinja"
TOKENIZER_CONFIG, GENERATION_CONFIG = "tokenizer_config.json", "generation_config.json"
POSITIONS = "max_position_embeddings"
FILES = (
    TOKENIZER_CONFIG,
    "special_tokens_map.json",
    "added_tokens.json",
    "config.json",
    GENERATION_CONFIG,
    PROCESSOR_TEMPLATE,
    DEFAULT_TEMPLATE,
    NAMED_TEMPLATES,
)

# Tokens that the vocabulary lacks get their ids in this order.
ROLES = (
    "bos_token",
    "eos_token",
    "unk_token",
    "sep_token",
    "pad_token",
    "cls_token",
    "mask_token",
)
_SAMPLING = (
    *("temperature", "top_p", "top_k", "min_p"),
    *("repetition_penalty", "frequency_penalty", "presence_penalty"),
)
# "No limit" is usually written as 1e30, and sometimes as the largest integer of some width.
_UNLIMITED = 2**31 - 1

# These classes run whatever tokenizer.json describes, so their names imply no pipeline.
_GENERIC_CLASSES = "PreTrainedTokenizer", "PreTrainedTokenizerFast", "TokenizersBackend"

_T = TypeVar("_T")
_Finite = Annotated[float, msgspec.Meta(gt=-_UNLIMITED, lt=_UNLIMITED)]


class SiblingFileError(LoadError):
    """An error in a file beside the main one. Its message already names that file."""


@dataclass(frozen=True)
class FolderConfig:
    """Everything that the config files beside a vocabulary say about the tokenizer."""

    config: ModelConfig = field(default_factory=ModelConfig)
    notes: ModelNotes = field(default_factory=ModelNotes)
    # The ids that the files give to added tokens, by text.
    ids: Mapping[str, int] = field(default_factory=dict)
    # config.json's `vocab_size`, which may be padded.
    model_size: int = 0
    defaults: EncodingDefaults = field(default_factory=EncodingDefaults)

    def with_special_text_plain(self) -> Self:
        """Make `split_special_tokens` the default, unless the folder configures the tokenizer.

        SentencePiece, tiktoken and mistral-common treat "<s>" in a text as plain text. But a config
        is written for `transformers`, which encodes "<s>" as the special token unless the config
        says otherwise.
        """
        if self.notes.settings or self.config.added_tokens:
            return self
        return replace(self, defaults=replace(self.defaults, split_special_tokens=True))

    def setting(self, key: str, default: _T) -> _T:
        """Return a setting of tokenizer_config.json, which must have the type of `default`."""
        if (value := self.notes.settings.get(key)) is None:
            return default
        if not isinstance(value, type(default)):
            raise LoadError(f"{key} in {TOKENIZER_CONFIG} must be a {type(default).__name__}")
        return value

    def for_family(self, table: Mapping[str, _T], what: str) -> _T:
        """Return the entry of `table` for the model's family, or raise LoadError.

        `what` describes the file that is being read, for the error's message.
        """
        family = self.notes.family
        if (key := classes.family_key(family)) in table:
            return table[key]
        if not family:
            raise LoadError(
                f"{what} needs a tokenizer_class in {TOKENIZER_CONFIG} "
                "or a model_type in config.json"
            )
        raise LoadError(
            f"how {family!r} uses {what} is not known, and its ids may differ from the "
            "file's; transformers' save_pretrained writes a tokenizer.json for most classes"
        )


class _Token(msgspec.Struct):
    content: str
    special: bool = False
    single_word: bool = False
    lstrip: bool = False
    rstrip: bool = False
    normalized: bool | None = None


class _Template(msgspec.Struct):
    name: str
    template: str


class _ModelJson(msgspec.Struct):
    """The fields that are read from both config.json and generation_config.json."""

    # Some configs use a negative id to mean that there is none.
    eos_token_id: int | list[int] | None = None
    # A multimodal model keeps its language model's settings one level down.
    text_config: "_ModelJson | None" = None
    tokenizer_class: Any = None
    model_type: Any = None
    architectures: Any = None
    vocab_size: Any = None

    def ids(self) -> list[int]:
        """Return the valid ids in `eos_token_id`, including those of the nested config."""
        own = self.eos_token_id
        ids = [own] if isinstance(own, int) else own or []
        nested = self.text_config.ids() if self.text_config else []
        return [id_ for id_ in ids + nested if 0 <= id_ < 2**31]


class _Settings(msgspec.Struct):
    """The fields of tokenizer_config.json whose types are checked when it is read."""

    added_tokens_decoder: dict[TokenId, _Token] | None = None
    chat_template: str | list[_Template] | dict[str, str] | None = None
    model_max_length: float | None = None
    sanitize_control_tokens: bool | None = None
    chat_control_tokens: tuple[str, ...] | None = None
    split_special_tokens: bool | None = None
    truncation_side: Direction | None = None
    padding_side: Direction | None = None


class _JsonFile:
    """One config file, whose errors include its name. A missing file counts as an empty object."""

    def __init__(self, files: Files, name: str) -> None:
        self._name = files.name_of(name)
        try:
            # Python wrote these files, so they may hold NaN and Infinity, which only `json` reads.
            self._document = json.loads(files.siblings.get(name, b"{}"))
            # `json` also accepts lone surrogates, which encoding the document detects.
            json.dumps(self._document, ensure_ascii=False).encode()
        except (ValueError, RecursionError) as error:
            raise LoadError(f"{self._name}: not valid JSON: {error}") from None

    def read(self, schema: Any, key: str | None = None) -> Any:
        """Return the whole document, or the value of one key, converted to the type `schema`."""
        value = self._document if key is None else self._document.get(key)
        try:
            return msgspec.convert(value, schema, str_keys=True)
        except (msgspec.ValidationError, RecursionError) as error:
            problem, _, below = str(error).partition(" - at `$")
            path = "$" if key is None else f"$.{key}"
            raise LoadError(f"{self._name}: {problem} - at `{path}{below or '`'}") from None


def read(files: Files) -> FolderConfig:
    """Read the config files. Any of `FILES` may be missing."""
    main = _JsonFile(files, TOKENIZER_CONFIG)
    settings: _Settings = main.read(_Settings)
    named, unnamed = _special_tokens(main)
    listed = settings.added_tokens_decoder
    if listed is None:
        # Older folders list their tokens in these two files. They are ignored if
        # tokenizer_config.json has `added_tokens_decoder`.
        more_named, more_unnamed = _special_tokens(_JsonFile(files, "special_tokens_map.json"))
        named |= more_named
        unnamed += more_unnamed
        special = {token.content for token in (*named.values(), *unnamed)}
        ids = _JsonFile(files, "added_tokens.json").read(dict[str, TokenId])
        listed = {id_: _Token(text, special=text in special) for text, id_ in ids.items()}

    of_model, of_generation = _JsonFile(files, "config.json"), _JsonFile(files, GENERATION_CONFIG)
    model, generation = of_model.read(_ModelJson), of_generation.read(_ModelJson)
    everything, length = main.read(dict[str, Any]), settings.model_max_length or 0
    # A folder that we saved has no config.json, so its tokenizer_config.json holds the model's type
    # and context length.
    model_type = type_of(model.architectures) or str(
        model.model_type or everything.get("model_type") or ""
    )
    own = own_template(model_type)
    config = ModelConfig(
        overriding=frozenset(t.content for t in (settings.added_tokens_decoder or {}).values()),
        added_tokens=_added_tokens(listed, named, unnamed),
        named_tokens={role: token.content for role, token in named.items()},
        chat_templates=_templates(files, settings) or ({"default": own} if own else {}),
        eos_ids=tuple(dict.fromkeys(model.ids() + generation.ids())),
        sanitize_control_tokens=bool(settings.sanitize_control_tokens),
        chat_control_tokens=settings.chat_control_tokens or (),
        max_length=int(length) if 1 <= length < _UNLIMITED else None,
    )
    families = everything.get("tokenizer_class"), model.tokenizer_class, model.model_type
    family = next((str(each) for each in families if each and each not in _GENERIC_CLASSES), "")
    lengths = of_model.read(dict[str, Any]), {POSITIONS: everything.get(POSITIONS)}
    notes = ModelNotes(
        everything,
        next(filter(None, (context_length(each, config.max_length) for each in lengths)), None),
        model_type,
        _sampling(of_generation.read(dict[str, Any])),
        family=family,
        implied_tokens=classes.named_tokens(family, everything),
    )
    size = model.vocab_size if type(model.vocab_size) is int else 0
    # A generic class pads on the right whatever the model's type is, as Llama 3's does.
    defaults = EncodingDefaults(
        bool(settings.split_special_tokens),
        settings.truncation_side,
        settings.padding_side,
        classes.padding_side(next((str(each) for each in families if each), "")),
    )
    ids = {token.content: id_ for id_, token in listed.items()}
    return FolderConfig(config, notes, ids, size, defaults)


def _sampling(settings: dict[str, Any]) -> dict[str, float]:
    """Return the sampling settings that are numbers. Invalid ones are ignored."""
    found = {}
    for name in _SAMPLING:
        with suppress(msgspec.ValidationError):
            value = msgspec.convert(settings.get(name), _Finite, strict=False)
            found[name] = int(value) if name == "top_k" else value
    return found


def _special_tokens(file: _JsonFile) -> tuple[dict[str, _Token], list[_Token]]:
    """Return the special tokens that have a role, such as `eos_token`, and those that have none."""
    named = {
        key: file.read(str | _Token | None, key)
        for key, value in file.read(dict[str, Any]).items()
        # The value's type distinguishes a model's own roles, such as `image_token`, from switches
        # such as `add_bos_token`.
        if key in ROLES or (key.endswith("_token") and isinstance(value, str | dict))
    }
    unnamed: list[str | _Token] = []
    for key in ("extra_special_tokens", "additional_special_tokens"):
        extra = file.read(list[str | _Token] | dict[str, str | _Token] | None, key)
        if isinstance(extra, dict):
            named |= extra
        else:
            unnamed += extra or []
    return (
        {role: _as_special(token) for role, token in named.items() if token is not None},
        [_as_special(token) for token in unnamed],
    )


def _as_special(token: str | _Token) -> _Token:
    with_options = _Token(token) if isinstance(token, str) else token
    return msgspec.structs.replace(with_options, special=True)


def _added_tokens(
    by_id: dict[int, _Token], named: dict[str, _Token], unnamed: list[_Token]
) -> tuple[AddedToken, ...]:
    """Return each added token once: those with ids, then those with roles, and then the rest."""
    with_role = {token.content for token in named.values()}
    listed = [
        _as_special(token) if token.content in with_role else token
        for _, token in sorted(by_id.items())
    ]
    standard = [named[role] for role in ROLES if role in named]
    first: dict[str, _Token] = {}
    for token in (*listed, *standard, *named.values(), *unnamed):
        first.setdefault(token.content, token)
    return tuple(AddedToken(**msgspec.structs.asdict(t)) for t in first.values() if t.content)


def _templates(files: Files, settings: _Settings) -> dict[str, str]:
    """Return the chat templates by name, from the first place that has any.

    The places are .jinja files, tokenizer_config.json, and chat_template.json. The last belongs to
    a multimodal processor, so the tokenizer's own templates take precedence.
    """
    own = _template_files(files) or _inline_templates(settings)
    return own or _inline_templates(_JsonFile(files, PROCESSOR_TEMPLATE).read(_Settings))


def _template_files(files: Files) -> dict[str, str]:
    templates = {}
    for name, content in files.siblings.items():
        if name.endswith(".jinja"):
            try:
                source = text_of(content)
            except LoadError as error:
                raise LoadError(f"{files.name_of(name)}: {error}") from None
            key = "default" if name == DEFAULT_TEMPLATE else PurePosixPath(name).stem
            templates[key] = source.replace("\r\n", "\n")
    return templates


def _inline_templates(settings: _Settings) -> dict[str, str]:
    inline = settings.chat_template
    if isinstance(inline, list):
        return {entry.name: entry.template for entry in inline}
    return {"default": inline} if isinstance(inline, str) else inline or {}
