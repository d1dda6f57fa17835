"""The tokenizer: the engine's stages behind one object."""

import dataclasses
from array import array
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self, Unpack

from tokenwire.engine import _chat, _pipeline
from tokenwire.engine._chat.prompt_ids import encode_prompt
from tokenwire.engine._decoding import DecodeStream, Detokenizer
from tokenwire.engine._encoding.factory import EncodeOptions, EncoderFactory
from tokenwire.engine._encoding.result import Encoding
from tokenwire.engine._encoding.side import Text
from tokenwire.engine._errors import InputError, LoadError
from tokenwire.engine._formats import files as _pretrained
from tokenwire.engine._formats.model_config import ModelConfig
from tokenwire.engine._formats.tokenizer_json import version1
from tokenwire.engine._options import Padding, Truncation, integer
from tokenwire.engine._pipeline.finder import AddedToken, number
from tokenwire.engine._spec.spec import Stages, canine_stages, checked
from tokenwire.engine._spec.vocabulary import Vocabulary
from tokenwire.engine.decoders import Decoder
from tokenwire.engine.models import Canine, Model
from tokenwire.engine.normalizers import Normalizer
from tokenwire.engine.pre_tokenizers import PreTokenizer
from tokenwire.engine.processors import Processor

if TYPE_CHECKING:
    from tokenwire.engine._training import Progress
    from tokenwire.engine.trainers import Trainer

_Json = Mapping[str, Any]


class Tokenizer:
    """Text to ids and back. It is immutable, can be pickled, and can be shared between threads."""

    def __init__(
        self,
        model: Model,
        *,
        normalizer: Normalizer | None = None,
        pre_tokenizer: PreTokenizer | None = None,
        post_processor: Processor | None = None,
        decoder: Decoder | None = None,
        added_tokens: Iterable[AddedToken] = (),
        truncation: Truncation | None = None,
        padding: Padding | None = None,
    ) -> None:
        stages = checked(
            model=model,
            normalizer=normalizer,
            pre_tokenizer=pre_tokenizer,
            post_processor=post_processor,
            decoder=decoder,
            added_tokens=added_tokens,
            truncation=truncation,
            padding=padding,
        )
        self._assemble(Stages(**stages), ModelConfig(), None)

    def _assemble(self, stages: Stages, config: ModelConfig, fingerprint: str | None) -> None:
        self._stages, self._config, self._fingerprint = stages, config, fingerprint
        added = number(stages.added_tokens, stages.model)
        self._pipeline, self._slow_reason = _pipeline.best_pipeline(stages, added)
        self._vocabulary = Vocabulary(stages.model, added, self._pipeline.added_texts)
        self._encoder = EncoderFactory(stages, self._pipeline, self._vocabulary, config)
        special_ids = frozenset(self._vocabulary.special.values())
        # An added token that the model has too, such as the byte `é`, still decodes as the model's.
        new_ids = frozenset(id for id in added if stages.model._token_of(id) is None)
        decodes_to = self._vocabulary.decodes_to
        self._detokenizer = Detokenizer(stages.decoder, decodes_to, special_ids, new_ids)

    @classmethod
    def _of(cls, stages: Stages, config: ModelConfig, fingerprint: str | None = None) -> Self:
        tokenizer = cls.__new__(cls)
        tokenizer._assemble(stages, config, fingerprint)
        return tokenizer

    def __reduce__(self) -> tuple[Any, ...]:
        return self._of, (self._stages, self._config, self._fingerprint)

    def __repr__(self) -> str:
        return f"<Tokenizer: {type(self.model).__name__} with {self.vocab_size} tokens>"

    @classmethod
    def from_json(cls, text: str | bytes) -> Self:
        """Load the text of a tokenizer.json."""
        return cls._of(version1.parse(text), ModelConfig())

    @classmethod
    def from_file(cls, path: str | PathLike[str]) -> Self:
        """Load a tokenizer.json, and none of the files beside it."""
        return cls._from_files(_pretrained.read_file(path))

    @classmethod
    def from_pretrained(
        cls, source: str | PathLike[str], *, revision: str | None = None, token: str | None = None
    ) -> Self:
        """Load a model folder or a Hub id, with its configuration and chat templates."""
        return cls._from_files(_pretrained.read_pretrained(source, revision, token))

    @classmethod
    def _from_files(cls, files: _pretrained.ModelFiles) -> Self:
        try:
            stages = version1.parse(files.tokenizer_json)
            known = {token.content for token in stages.added_tokens}
            more = [token for token in files.config.added_tokens if token.content not in known]
            stages = dataclasses.replace(stages, added_tokens=(*stages.added_tokens, *more))
            return cls._of(stages, files.config, files.fingerprint)
        except LoadError as error:
            raise LoadError(f"{files.origin}: {error}") from None

    @classmethod
    def canine(cls, variant: Literal["hashed", "codepoint"] = "hashed", **settings: int) -> Self:
        """A CANINE tokenizer. The settings are the fields of `models.Canine`."""
        return cls._of(canine_stages(**checked(model=Canine(variant, **settings))), ModelConfig())

    def to_json(self) -> str:
        """The text of a tokenizer.json, in format 1.0."""
        return version1.serialize(self._stages, self._vocabulary.added, self._encoder().padding)

    def save(self, path: str | PathLike[str]) -> None:
        """Write a tokenizer.json atomically, keeping the permissions of a file that it replaces."""
        version1.write_atomically(Path(path), self.to_json())

    def replace(self, **stages: Any) -> Self:
        """A tokenizer like this one, but for the constructor's arguments that are given."""
        # Ids in the model's other files mean nothing under another vocabulary.
        config = (
            dataclasses.replace(self._config, eos_ids=()) if "model" in stages else self._config
        )
        return self._of(dataclasses.replace(self._stages, **checked(**stages)), config)

    def add_tokens(self, tokens: Iterable[str | AddedToken]) -> Self:
        """A tokenizer with these added tokens too. Those it has already keep their ids."""
        if isinstance(tokens, str):
            raise InputError("tokens must be a list, not one str")
        new = (AddedToken(token) if isinstance(token, str) else token for token in tokens)
        return self.replace(added_tokens=(*self.added_tokens, *new))

    def train(
        self, trainer: "Trainer", texts: Iterable[str], *, progress: "Progress | None" = None
    ) -> "Tokenizer":
        """A tokenizer with this one's pipeline and a model trained on the texts."""
        from tokenwire.engine import _training

        return _training.train(self, trainer, texts, progress)

    def train_from_files(
        self,
        trainer: "Trainer",
        paths: Iterable[str | PathLike[str]],
        *,
        progress: "Progress | None" = None,
    ) -> "Tokenizer":
        """As `train`, on the lines of UTF-8 files."""
        from tokenwire.engine import _training

        return _training.train_from_files(self, trainer, paths, progress)

    def normalize(self, text: str) -> str:
        return self._pipeline.normalize(text)

    def encode(
        self, text: Text, pair: Text | None = None, **options: Unpack[EncodeOptions]
    ) -> Encoding:
        """Encode a text or a pair. A list of str is words that are already split."""
        encoder = self._encoder(**options)
        encoding = encoder.encode(text, pair)
        return encoder.pad(encoding, encoder.padded_length(len(encoding)))

    def encode_batch(
        self, inputs: Iterable[Text | tuple[Text, Text]], **options: Unpack[EncodeOptions]
    ) -> list[Encoding]:
        """Encode each input, and pad them together. A tuple is a pair, and a list is words."""
        if isinstance(inputs, str):
            raise InputError("inputs must be a list, not one str")
        encoder, encodings = self._encoder(**options), []
        for index, item in enumerate(inputs):
            try:
                if isinstance(item, tuple) and len(item) != 2:
                    raise InputError("a tuple is a pair; words that are already split are a list")
                text, pair = item if isinstance(item, tuple) else (item, None)
                encodings.append(encoder.encode(text, pair))
            except InputError as error:
                raise InputError(f"inputs[{index}]: {error}") from None
        length = encoder.padded_length(max(map(len, encodings), default=0))
        return [encoder.pad(encoding, length) for encoding in encodings]

    def encode_ids(self, text: str, *, add_special_tokens: bool = True) -> "array[int]":
        """The fastest way to a text's ids: no object per token, and never cut or padded."""
        ids = self._pipeline.ids(text)
        return self._encoder.wrap(ids) if add_special_tokens else ids

    def encode_chat(
        self,
        messages: Sequence[_Json],
        *,
        tools: Sequence[_Json] | None = None,
        template_kwargs: _Json | None = None,
        add_generation_prompt: bool | None = None,
        continue_final_message: bool = False,
        sanitize_control_tokens: bool = False,
    ) -> "array[int]":
        """The ids of a conversation, laid out by the model's chat template."""
        ids, _ = self._chat(
            messages,
            tools=tools,
            template_kwargs=template_kwargs,
            add_generation_prompt=add_generation_prompt,
            continue_final_message=continue_final_message,
            sanitize_control_tokens=sanitize_control_tokens,
        )
        return ids

    def _chat(self, messages: Sequence[_Json], **options: Any) -> tuple["array[int]", str]:
        config, special = self._config, self._vocabulary.special
        text, plain = _chat.render(
            config.chat_templates, config.named_tokens, special, messages, **options
        )
        return encode_prompt(self._pipeline, special, text, plain), text

    def decode(self, ids: Iterable[int], *, skip_special_tokens: bool = True) -> str:
        """Ids outside the vocabulary give no text."""
        return self._detokenizer.decode(ids, skip_special_tokens)

    def decode_batch(
        self, sequences: Iterable[Iterable[int]], *, skip_special_tokens: bool = True
    ) -> list[str]:
        return [self._detokenizer.decode(ids, skip_special_tokens) for ids in sequences]

    def decode_stream(
        self,
        *,
        prompt_ids: Iterable[int] = (),
        resume_ids: Iterable[int] = (),
        skip_special_tokens: bool = True,
        stop_strings: Iterable[str] = (),
        stop_ids: Iterable[int] = (),
        include_stop: bool = False,
        min_tokens: int = 0,
    ) -> DecodeStream:
        """Start decoding one generation, id by id."""
        return self._detokenizer.stream(
            prompt_ids=prompt_ids,
            resume_ids=resume_ids,
            skip_special_tokens=skip_special_tokens,
            stop_strings=stop_strings,
            stop_ids=stop_ids,
            include_stop=include_stop,
            min_tokens=min_tokens,
        )

    def token_to_id(self, token: str) -> int | None:
        return self._vocabulary.id_of(token)

    def id_to_token(self, id: int) -> str | None:
        return self._vocabulary.token_of(integer("id", id))

    def token_bytes(self, id: int) -> bytes | None:
        """What an id adds in mid-text, with its leading space. It may be part of a character."""
        return self._detokenizer.token_bytes(id)

    def get_vocab(self) -> dict[str, int]:
        return self._vocabulary.as_dict()

    @property
    def vocab_size(self) -> int:
        """The number of tokens, added ones included."""
        return self._vocabulary.size

    @property
    def special_tokens(self) -> dict[str, int]:
        return dict(self._vocabulary.special)

    @property
    def eos_ids(self) -> list[int]:
        """Every id that the model's files name as ending a generation."""
        token = self._config.named_tokens.get("eos_token")
        named = self.token_to_id(token) if token else None
        return sorted({*self._config.eos_ids, *([] if named is None else [named])})

    @property
    def max_length(self) -> int | None:
        """The longest input that the model's files say it takes. Nothing enforces it."""
        return self._config.max_length

    @property
    def has_chat_template(self) -> bool:
        return bool(self._config.chat_templates)

    @property
    def compiled(self) -> bool:
        """Whether encoding runs in the C kernel."""
        return self._slow_reason is None

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the files loaded or, when there were none, of `to_json()`."""
        return self._fingerprint or _pretrained.fingerprint(self.to_json().encode())

    @property
    def model(self) -> Model:
        return self._stages.model

    @property
    def normalizer(self) -> Normalizer | None:
        return self._stages.normalizer

    @property
    def pre_tokenizer(self) -> PreTokenizer | None:
        return self._stages.pre_tokenizer

    @property
    def post_processor(self) -> Processor | None:
        return self._stages.post_processor

    @property
    def decoder(self) -> Decoder | None:
        return self._stages.decoder

    @property
    def added_tokens(self) -> tuple[AddedToken, ...]:
        return tuple(self._vocabulary.added.values())

    @property
    def truncation(self) -> Truncation | None:
        return self._stages.truncation

    @property
    def padding(self) -> Padding | None:
        return self._stages.padding
