"""The settings that a model's files give its tokenizer, in addition to the stages."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec

from tokenwire.engine._options import AddedToken, Direction

# The type of a model whose weights and vocabulary are in Mistral's own format.
MISTRAL_FORMAT = "mistral-common"


@dataclass(frozen=True)
class ModelConfig:
    """The settings from the files beside tokenizer.json, such as tokenizer_config.json.

    It is empty for a tokenizer.json that was read alone. The names and the order of the fields are
    part of fingerprints.
    """

    added_tokens: tuple[AddedToken, ...] = ()
    # The texts of the added tokens whose options here override their options in tokenizer.json.
    overriding: frozenset[str] = frozenset()
    # The token for each role, such as `{"eos_token": "</s>"}`.
    named_tokens: dict[str, str] = field(default_factory=dict)
    # The source of each template, by name. The usual name is "default".
    chat_templates: dict[str, str] = field(default_factory=dict)
    eos_ids: tuple[int, ...] = ()
    # tokenizer_config.json's `model_max_length`, or a GGUF file's context length.
    max_length: int | None = None
    sanitize_control_tokens: bool = False
    chat_control_tokens: tuple[str, ...] = ()

    def contents(self) -> list[bytes]:
        """Return the bytes that this config adds to a fingerprint. An empty config adds none."""
        content = msgspec.json.encode(self, order="deterministic")
        # Callers pin fingerprints, so a model that has no `chat_control_tokens` must keep the
        # fingerprint that it has without that field.
        return [] if self == ModelConfig() else [content.replace(b',"chat_control_tokens":[]', b"")]


@dataclass(frozen=True)
class EncodingDefaults:
    """The encoding options from a model's files, which apply unless the caller chooses others."""

    split_special_tokens: bool = False
    # These two are None if tokenizer_config.json does not have them.
    truncation_side: Direction | None = None
    padding_side: Direction | None = None
    # The default of the tokenizer's class in `transformers`. It applies only if no file names a
    # side.
    class_padding_side: Direction = "right"

    def splits(self, chosen: bool | None) -> bool:
        """Return whether special tokens count as plain text, given the caller's choice or None."""
        return self.split_special_tokens if chosen is None else bool(chosen)

    def contents(self) -> list[bytes]:
        """Return the bytes that these defaults add to a fingerprint. The usual values add none."""
        return [] if self == EncodingDefaults() else [msgspec.json.encode(self)]


@dataclass(frozen=True)
class ModelNotes:
    """Other facts about a model, which are used for chats, for saving and by the server."""

    # All of tokenizer_config.json.
    settings: dict[str, Any] = field(default_factory=dict)
    # The largest number of tokens that the model can attend to.
    context_length: int | None = None
    # config.json's `model_type`, or else MISTRAL_FORMAT. It is empty if a template was given.
    model_type: str = ""
    # generation_config.json's settings for sampling, such as `temperature`.
    sampling: dict[str, float] = field(default_factory=dict)
    # The operator's defaults for the keywords of every chat.
    template_kwargs: dict[str, Any] = field(default_factory=dict)
    # The name of the tokenizer's class in `transformers` or, if there is none, the model's type.
    family: str = ""
    # The class's default tokens, by role, for the roles that tokenizer_config.json does not
    # mention.
    implied_tokens: dict[str, str] = field(default_factory=dict)
    # If a file was read alone, its folder. The other files there may belong to the same model, so
    # saving must not destroy them.
    unread_folder: Path | None = field(default=None, compare=False)
