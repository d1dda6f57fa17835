"""What a model says of its tokenizer, beyond the stages."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec

from tokenwire.engine._options import AddedToken, Direction

# The type of a model whose weights and vocabulary are in Mistral's own format.
MISTRAL_FORMAT = "mistral-common"


@dataclass(frozen=True)
class ModelConfig:
    """The settings that live beside tokenizer.json. Empty for a bare tokenizer.json."""

    added_tokens: tuple[AddedToken, ...] = ()
    # The texts of those whose options replace the options that tokenizer.json gives them.
    overriding: frozenset[str] = frozenset()
    named_tokens: dict[str, str] = field(default_factory=dict)
    chat_templates: dict[str, str] = field(default_factory=dict)
    eos_ids: tuple[int, ...] = ()
    max_length: int | None = None
    sanitize_control_tokens: bool = False
    chat_control_tokens: tuple[str, ...] = ()

    def contents(self) -> list[bytes]:
        """For a fingerprint. An empty config adds nothing to one."""
        content = msgspec.json.encode(self, order="deterministic")
        # Callers pin fingerprints, so a setting that a model lacks must not change its own.
        return [] if self == ModelConfig() else [content.replace(b',"chat_control_tokens":[]', b"")]


@dataclass(frozen=True)
class Defaults:
    """How a model's files say to encode, where the caller does not choose."""

    split_special_tokens: bool = False
    # These two are None if tokenizer_config.json does not have them.
    truncation_side: Direction | None = None
    padding_side: Direction | None = None
    # The side of the tokenizer's class in `transformers`. It counts only if no file names one.
    class_padding_side: Direction = "right"

    def splits(self, chosen: bool | None) -> bool:
        """Whether to split special tokens, given the caller's choice or None."""
        return self.split_special_tokens if chosen is None else bool(chosen)

    def contents(self) -> list[bytes]:
        """For a fingerprint. The usual defaults add nothing to one."""
        return [] if self == Defaults() else [msgspec.json.encode(self)]


@dataclass(frozen=True)
class ModelNotes:
    """What else is known of a model. Only its chats and a server depend on it."""

    # All of tokenizer_config.json.
    settings: dict[str, Any] = field(default_factory=dict)
    # How many tokens the model takes.
    context_length: int | None = None
    # config.json's `model_type`, or else MISTRAL_FORMAT. It is empty if a template was given.
    model_type: str = ""
    # generation_config.json's settings for sampling, such as `temperature`.
    sampling: dict[str, float] = field(default_factory=dict)
    # The operator's defaults for the keywords of every chat.
    template_kwargs: dict[str, Any] = field(default_factory=dict)
    # The tokenizer's class in `transformers` or, for want of one, the model's type.
    kind: str = ""
    # The named tokens that the class has where the files are silent.
    implied_tokens: dict[str, str] = field(default_factory=dict)
    # The folder of a file that was read alone. What else is there may be the same model's.
    unread_folder: Path | None = field(default=None, compare=False)
