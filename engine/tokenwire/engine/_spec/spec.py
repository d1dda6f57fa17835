"""The `Spec`, one immutable value that describes a whole tokenizer."""

from contextlib import suppress
from dataclasses import KW_ONLY, dataclass, field, fields, replace
from typing import Any, Self

from tokenwire.engine._errors import InputError
from tokenwire.engine._forking import cached_property
from tokenwire.engine._layout import Layout
from tokenwire.engine._options import AddedToken, Direction, Padding, Truncation
from tokenwire.engine._spec.config import EncodingDefaults, ModelConfig, ModelNotes
from tokenwire.engine._spec.vocabulary import Vocabulary
from tokenwire.engine._text.ops import Op
from tokenwire.engine.decoders import Decoder, Fuse
from tokenwire.engine.models import Canine, Model, Unigram
from tokenwire.engine.normalizers import Normalizer
from tokenwire.engine.pre_tokenizers import PreTokenizer
from tokenwire.engine.processors import BertProcessing, Processor

_USUAL_PAD_TOKENS = "[PAD]", "<pad>"


@dataclass(frozen=True)
class Spec:
    """A tokenizer's stages, added tokens and settings.

    The positional fields are the contents of tokenizer.json, and the arguments of `Tokenizer()`.
    The keyword-only fields come from the model's other files.
    """

    model: Model
    normalizer: Normalizer | None = None
    pre_tokenizer: PreTokenizer | None = None
    post_processor: Processor | None = None
    decoder: Decoder | None = None
    added_tokens: tuple[AddedToken, ...] = ()
    truncation: Truncation | None = None
    padding: Padding | None = None
    _: KW_ONLY
    config: ModelConfig = field(default_factory=ModelConfig)
    defaults: EncodingDefaults = field(default_factory=EncodingDefaults)
    notes: ModelNotes = field(default_factory=ModelNotes)
    # A hash of the files that the spec was read from. None if it was built or changed in code.
    fingerprint: str | None = None

    def __post_init__(self) -> None:
        # tokenizer.json always names a direction, so truncation and padding that were built in code
        # get one too.
        if self.truncation:
            object.__setattr__(self, "truncation", self.with_truncation_side(self.truncation))
        if self.padding:
            object.__setattr__(self, "padding", self.with_padding_side(self.padding))

    @classmethod
    def canine(cls, model: Canine) -> Self:
        """Return the spec of a CANINE tokenizer, which puts `[CLS]` and `[SEP]` around a text."""
        ids = model._special_tokens
        brackets = BertProcessing(sep=("[SEP]", ids["[SEP]"]), cls=("[CLS]", ids["[CLS]"]))
        return cls(model, post_processor=brackets, decoder=Fuse())

    def __getstate__(self) -> dict[str, Any]:
        """Pickle only the fields, and not the cached properties."""
        return {each.name: getattr(self, each.name) for each in fields(self)}

    def changed(self, **values: Any) -> Self:
        """Return a copy with some fields replaced, and without the fingerprint of the old files."""
        # Ids in the model's other files mean nothing under another vocabulary.
        config = replace(self.config, eos_ids=()) if "model" in values else self.config
        # A caller who adds a special token expects it to be found in text. That overrides the
        # default of a file format, but not an explicit setting in tokenizer_config.json.
        defaults, added = self.defaults, values.get("added_tokens", ())
        is_new = any(each.special and each.content not in self.vocabulary.special for each in added)
        if is_new and "split_special_tokens" not in self.notes.settings:
            defaults = replace(defaults, split_special_tokens=False)
        return replace(self, **values, config=config, defaults=defaults, fingerprint=None)

    @cached_property
    def normalizer_ops(self) -> list[Op]:
        """The operations that the normalizer consists of."""
        return self.normalizer._ops() if self.normalizer else []

    @cached_property
    def pre_tokenizer_ops(self) -> list[Op]:
        """The operations that the pre-tokenizer consists of."""
        return self.pre_tokenizer._ops() if self.pre_tokenizer else []

    @cached_property
    def vocabulary(self) -> Vocabulary:
        """The model's tokens together with the added tokens."""
        return Vocabulary(self.model, self.added_tokens, self.normalizer_ops)

    @cached_property
    def eos_ids(self) -> frozenset[int]:
        """The ids that end a generation: those that the config lists, and its `eos_token`."""
        token = self.config.named_tokens.get("eos_token")
        named = self.vocabulary.id_of(token) if token else None
        return frozenset([*self.config.eos_ids, *([] if named is None else [named])])

    def named_token(self, role: str) -> str | None:
        """Return the token that has a role such as "bos" or "pad", or None if there is none.

        The config is asked first, then the defaults of the tokenizer's class, and then the padding
        or the model.
        """
        if token := self.config.named_tokens.get(f"{role}_token"):
            return token
        if (token := self.notes.implied_tokens.get(f"{role}_token")) in self.vocabulary.special:
            return token
        if role == "pad":
            with suppress(InputError):
                return self.with_pad_token(Padding()).pad_token
        if role == "unk" and isinstance(self.model, Unigram) and self.model.unk_id is not None:
            return self.model._token_of(self.model.unk_id)
        return getattr(self.model, f"{role}_token", None) or None

    def template_tokens(self) -> dict[str, str]:
        """Return the tokens that a chat template gets as variables, such as `bos_token`.

        If the config does not name BOS or EOS, the default of the tokenizer's class is used, or
        else the token that the post-processor puts at that end of a text. A null in the config
        gives an empty string.
        """
        layout = Layout.bare(1)
        slots = (
            self.post_processor._arrange(layout, True) if self.post_processor else layout
        ).slots
        implied = {}
        for role, around in ("bos", slots[0].tokens[:1]), ("eos", slots[-1].tokens[-1:]):
            if self.notes.settings.get(f"{role}_token", "") is None:
                implied[f"{role}_token"] = ""
            elif token := self.named_token(role) or "".join(around):
                implied[f"{role}_token"] = token
        return implied | self.config.named_tokens

    def named_id(self, role: str) -> int | None:
        """Return the id of the token that `named_token` finds, or None."""
        return None if (token := self.named_token(role)) is None else self.vocabulary.id_of(token)

    @property
    def truncation_side(self) -> Direction:
        """The default side to truncate: the config's, else tokenizer.json's, else the right.

        `transformers` uses the same order.
        """
        stored = self.truncation.direction if self.truncation else None
        return self.defaults.truncation_side or stored or "right"

    @property
    def padding_side(self) -> Direction:
        """The default side to pad: the config's, else tokenizer.json's, else the class's.

        `transformers` uses the same order.
        """
        stored = self.padding.direction if self.padding else None
        return self.defaults.padding_side or stored or self.defaults.class_padding_side

    def with_truncation_side(self, given: Truncation) -> Truncation:
        """Return the truncation with the default direction filled in, if it has none."""
        return given if given.direction else replace(given, direction=self.truncation_side)

    def with_padding_side(self, given: Padding) -> Padding:
        """Return the padding with the default direction filled in, if it has none."""
        return given if given.direction else replace(given, direction=self.padding_side)

    def with_pad_token(self, padding: Padding) -> Padding:
        """Return the padding with its token and id filled in, or raise InputError.

        If the padding names neither, the token is tokenizer.json's, else the config's, else the
        special token `[PAD]` or `<pad>`.
        """
        vocabulary, of_file = self.vocabulary, self.padding
        if padding.pad_id is None and padding.pad_token is None and of_file:
            padding = replace(padding, pad_id=of_file.pad_id, pad_token=of_file.pad_token)
        pad_id = padding.pad_id
        if pad_id is None:
            usual = next((each for each in _USUAL_PAD_TOKENS if each in vocabulary.special), None)
            token = padding.pad_token or self.config.named_tokens.get("pad_token") or usual
            pad_id = vocabulary.id_of(token) if token else None
        if pad_id is None:
            raise InputError("this tokenizer has no padding token: set padding.pad_id")
        pad_token = padding.pad_token or vocabulary.token_of(pad_id) or ""
        return replace(padding, pad_id=pad_id, pad_token=pad_token)
