"""What a model says of its tokenizer, beyond the stages."""

from dataclasses import dataclass, field

from tokenwire.engine._options import AddedToken


@dataclass(frozen=True)
class ModelConfig:
    """The settings that live beside tokenizer.json. Empty for a bare tokenizer.json."""

    added_tokens: tuple[AddedToken, ...] = ()
    named_tokens: dict[str, str] = field(default_factory=dict)
    chat_templates: dict[str, str] = field(default_factory=dict)
    eos_ids: tuple[int, ...] = ()
    max_length: int | None = None
