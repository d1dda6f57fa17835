"""The tokenizer: the engine's stages behind one object."""

from array import array
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Never, Self, Unpack, get_args

from tokenwire.engine._chat.values import ChatFeatures, ChatOptions, ChatPrompt
from tokenwire.engine._decoding.compiled import best_detokenizer
from tokenwire.engine._decoding.ids import id_list
from tokenwire.engine._decoding.stops import StopRules
from tokenwire.engine._decoding.stream import DecodeStream
from tokenwire.engine._encoding import batches
from tokenwire.engine._encoding.arrays import PaddedBatch, as_arrays
from tokenwire.engine._encoding.chunking import Chunk, chunks
from tokenwire.engine._encoding.encoder import Encoder
from tokenwire.engine._encoding.factory import EncodeOptions, EncoderFactory
from tokenwire.engine._encoding.result import Encoding
from tokenwire.engine._encoding.side import Text
from tokenwire.engine._errors import InputError, LoadError, TokenwireError, UnsupportedError
from tokenwire.engine._forking import IMPORTING, cached_property
from tokenwire.engine._formats import files, saving, sources, tokenizer_json
from tokenwire.engine._formats.tiktoken import TiktokenOptions
from tokenwire.engine._keywords import refuse
from tokenwire.engine._options import AddedToken, OffsetUnit, Padding, Truncation, integer
from tokenwire.engine._pipeline import best_pipeline
from tokenwire.engine._replies.deltas import as_message
from tokenwire.engine._replies.stream import ChatStream
from tokenwire.engine._rollouts.rollout import Rollout
from tokenwire.engine._rollouts.samples import Sample
from tokenwire.engine._spec.checking import checked
from tokenwire.engine._spec.spec import Spec
from tokenwire.engine.decoders import Decoder
from tokenwire.engine.models import Canine, Model
from tokenwire.engine.normalizers import Normalizer
from tokenwire.engine.pre_tokenizers import PreTokenizer
from tokenwire.engine.processors import Processor

if TYPE_CHECKING:
    from tokenwire.engine._chat.prompting import Prompter
    from tokenwire.engine._chat.replying import Replier
    from tokenwire.engine._chat.templates import Profiles
    from tokenwire.engine._training import Progress
    from tokenwire.engine.trainers import Trainer

_Json = Mapping[str, Any]
# It has each kind of character whose tables are built on first use.
_VARIED_TEXT = "Tea, 2 cre\u0300mes  茶 🍵\n"
# The kernel often hands these back to the general path, which then builds tables of its own.
_OFTEN_UNKNOWN = "\x04 \U0010fffd"


class Tokenizer:
    """Text to ids and back. It is immutable, and can be shared between threads.

    A pickle is for passing one between processes of the same version. `save` is for keeping it.
    """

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
        values = checked(
            model=model,
            normalizer=normalizer,
            pre_tokenizer=pre_tokenizer,
            post_processor=post_processor,
            decoder=decoder,
            added_tokens=added_tokens,
            truncation=truncation,
            padding=padding,
        )
        self._assemble(Spec(**values))

    @files.without_collection()
    def _assemble(self, spec: Spec) -> None:
        self._spec, self._vocabulary = spec, spec.vocabulary
        self._pipeline, self._why_not_compiled = best_pipeline(spec)
        self._encoder = EncoderFactory(spec, self._pipeline)
        # Making an encoder takes longer than encoding a short text, so these are made once.
        self._id_encoders = {
            add: {
                split: self._encoder(add_special_tokens=add, split_special_tokens=split)
                for split in (None, False, True)
            }
            for add in (False, True)
        }
        self._detokenizer = best_detokenizer(spec)
        self._profiles: Profiles = {}

    def _id_encoder(self, add_special_tokens: bool, split_special_tokens: bool | None) -> Encoder:
        split = None if split_special_tokens is None else bool(split_special_tokens)
        return self._id_encoders[bool(add_special_tokens)][split]

    @classmethod
    def _of(cls, spec: Spec) -> Self:
        tokenizer = cls.__new__(cls)
        tokenizer._assemble(spec)
        return tokenizer

    def __reduce__(self) -> tuple[Any, ...]:
        return self._of, (self._spec,), {"_profiles": dict(self._profiles)}

    def __repr__(self) -> str:
        return f"<Tokenizer: {type(self.model).__name__} with {self.vocab_size} tokens>"

    @classmethod
    def from_json(cls, text: str | bytes) -> Self:
        """Load the text of a tokenizer.json."""
        return cls._of(tokenizer_json.parse(text))

    @classmethod
    def from_file(
        cls,
        path: str | PathLike[str],
        *,
        pattern: str | None = None,
        special_tokens: Mapping[str, int] | None = None,
        chat_template: str | None = None,
    ) -> Self:
        """Load a file of any format, and of those beside it only what a bare vocabulary needs.

        `pattern` and `special_tokens` are for a tiktoken file, as `tiktoken.Encoding` takes them.
        `chat_template` is the text of a template to use in place of any that the file has.
        """
        return cls._loaded(
            sources.read_file(path, TiktokenOptions(pattern, special_tokens)), chat_template
        )

    @classmethod
    def from_pretrained(
        cls,
        source: str | PathLike[str],
        *,
        revision: str | None = None,
        token: str | None = None,
        chat_template: str | None = None,
    ) -> Self:
        """Load a model folder or a Hub id, with its configuration and chat templates.

        `chat_template` is the text of a template to use in place of the model's own.
        """
        return cls._loaded(sources.read_pretrained(source, revision, token), chat_template)

    @classmethod
    def load(
        cls,
        source: str,
        *,
        chat_template: str | None = None,
        template_kwargs: _Json | None = None,
        pattern: str | None = None,
        special_tokens: Mapping[str, int] | None = None,
    ) -> Self:
        """Load a source as the command line and the server's config file name one.

        A source is a file, a model folder, a Hub `id[@revision]`, `canine:hashed` or
        `canine:codepoint`. `template_kwargs` are defaults for the chat template's variables, such
        as `{"enable_thinking": False}`. The other keywords are those of `from_file`.
        """
        spec = sources.read_source(source, TiktokenOptions(pattern, special_tokens))
        try:
            if template_kwargs:
                with IMPORTING:
                    from tokenwire.engine._chat.prompting import with_template_kwargs

                spec = with_template_kwargs(spec, template_kwargs)
            return cls._loaded(spec, chat_template)
        except LoadError as error:
            raise LoadError(f"{source}: {error}") from None

    @classmethod
    def _loaded(cls, spec: Spec, chat_template: str | None) -> Self:
        if chat_template is None:
            return cls._of(spec)
        with IMPORTING:
            from tokenwire.engine._chat.templates import with_template

        return cls._of(with_template(spec, chat_template))

    @classmethod
    def canine(cls, variant: Literal["hashed", "codepoint"] = "hashed", **settings: int) -> Self:
        """A CANINE tokenizer. The settings are the fields of `models.Canine`."""
        return cls._of(Spec.canine(**checked(model=Canine(variant, **settings))))

    def to_json(self) -> str:
        """The text of a tokenizer.json, in format 1.0."""
        return tokenizer_json.serialize(self._spec)

    def save(self, path: str | PathLike[str]) -> None:
        """Write a tokenizer.json atomically, keeping the permissions of a file that it replaces."""
        files.write_atomically(Path(path), self.to_json())

    def save_pretrained(self, folder: str | PathLike[str]) -> None:
        """Write a model folder: tokenizer.json with the config, end ids and chat templates."""
        saving.write_folder(self._spec, Path(folder))

    def replace(self, **stages: Any) -> Self:
        """A tokenizer like this one, but for the constructor's arguments that are given."""
        return self._of(self._spec.changed(**checked(**stages)))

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
        with IMPORTING:
            from tokenwire.engine._training import train

        return self._of(train(self._spec, trainer, texts, progress))

    def train_from_files(
        self,
        trainer: "Trainer",
        paths: Iterable[str | PathLike[str]],
        *,
        progress: "Progress | None" = None,
    ) -> "Tokenizer":
        """As `train`, on the lines of UTF-8 files."""
        with IMPORTING:
            from tokenwire.engine._training import train_from_files

        return self._of(train_from_files(self._spec, trainer, paths, progress))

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
        self,
        inputs: Iterable[batches.Input],
        *,
        threads: int | None = None,
        **options: Unpack[EncodeOptions],
    ) -> list[Encoding]:
        """Encode each input, and pad them together. A tuple is a pair, and a list is words."""
        return batches.encode_batch(self._encoder(**options), inputs, threads)

    def encode_flat(
        self,
        texts: Iterable[str],
        *,
        add_special_tokens: bool = True,
        split_special_tokens: bool | None = None,
        threads: int | None = None,
        **unknown: Never,
    ) -> tuple["array[int]", "array[int]"]:
        """What `encode_ids` gives for each text, end to end, and how many ids each text has."""
        if unknown:
            refuse(unknown)
        encoder = self._id_encoder(add_special_tokens, split_special_tokens)
        return batches.encode_flat(encoder, texts, threads)

    def encode_padded(
        self,
        inputs: Iterable[batches.Input],
        *,
        threads: int | None = None,
        **options: Unpack[EncodeOptions],
    ) -> PaddedBatch:
        """A batch as NumPy arrays, by default padded to its longest. It needs NumPy."""
        if options.get("padding") is None:
            options["padding"] = (options.get("use_file_settings") and self.padding) or Padding()
        return as_arrays(self.encode_batch(inputs, threads=threads, **options))

    def count_tokens(
        self,
        inputs: Iterable[batches.Input],
        *,
        add_special_tokens: bool = True,
        split_special_tokens: bool | None = None,
        threads: int | None = None,
        **unknown: Never,
    ) -> list[int]:
        """The number of tokens in each input, which is never cut or padded."""
        if unknown:
            refuse(unknown)
        encoder = self._id_encoder(add_special_tokens, split_special_tokens)
        return batches.count(encoder, inputs, threads)

    def chunk(
        self,
        text: str,
        max_tokens: int,
        *,
        overlap: int = 0,
        split_special_tokens: bool | None = None,
    ) -> list[Chunk]:
        """Cut a text at its best boundaries into chunks that each fit when encoded alone."""
        return list(chunks(self._id_encoder(True, split_special_tokens), text, max_tokens, overlap))

    def encode_ids(
        self,
        text: str,
        *,
        add_special_tokens: bool = True,
        split_special_tokens: bool | None = None,
        **unknown: Never,
    ) -> "array[int]":
        """The fastest way to a text's ids: no object per token, and never cut or padded."""
        if unknown:
            refuse(unknown)
        # This is `_id_encoder` written out, since a call would show in the time for a short text.
        split = None if split_special_tokens is None else bool(split_special_tokens)
        return self._id_encoders[bool(add_special_tokens)][split].ids(text)

    def encode_chat(
        self, messages: Sequence[_Json], **options: Unpack[ChatOptions]
    ) -> "array[int]":
        """Return only the ids of `render_chat`."""
        return self._prompter.prompt(messages, options, return_text=False).ids

    def render_chat(
        self, messages: Sequence[_Json], *, return_text: bool = True, **options: Unpack[ChatOptions]
    ) -> ChatPrompt:
        """Lay out a conversation with the model's chat template, and encode it.

        The messages are adapted to what the template takes. By default, control tokens in them are
        encoded as plain text, and it is an error if the prompt would lack a tool, a call or a
        whole message.
        """
        return self._prompter.prompt(messages, options, return_text=return_text)

    def training_samples(
        self,
        messages: Sequence[_Json],
        *,
        tools: Sequence[_Json] | None = None,
        template_kwargs: _Json | None = None,
    ) -> list[Sample]:
        """Turn a conversation into samples for fine-tuning, with the assistant's turns labelled.

        Each turn is trained once and whole, after the prompt that it would have at inference. That
        takes one sample, or several if the template rewrites earlier turns. A turn with
        `"weight": 0` is only context.
        """
        with IMPORTING:
            from tokenwire.engine._finetuning.samples import training_samples

        return training_samples(self._prompter, messages, tools, template_kwargs)

    @cached_property
    def _prompter(self) -> "Prompter":
        # Only tokenizers that chat pay for importing Jinja.
        with IMPORTING:
            from tokenwire.engine._chat.prompting import Prompter

        return Prompter(self._spec, self._pipeline, self._detokenizer, self._profiles)

    def decode(
        self, ids: Iterable[int], *, skip_special_tokens: bool = True, **unknown: Never
    ) -> str:
        """Ids outside the vocabulary give no text."""
        if unknown:
            refuse(unknown)
        return self._detokenizer.decode(ids, skip_special_tokens)

    def decode_batch(
        self,
        sequences: Iterable[Iterable[int]],
        *,
        skip_special_tokens: bool = True,
        **unknown: Never,
    ) -> list[str]:
        if unknown:
            refuse(unknown)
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
        stops = self._stops(stop_strings, stop_ids, include_stop, min_tokens, skip_special_tokens)
        stream = DecodeStream(self._detokenizer, stops, skip_special_tokens=skip_special_tokens)
        stream._prime(prompt_ids)
        if resumed := id_list(resume_ids, "resume_ids"):
            stream.step(resumed)
        return stream

    def decode_chat(
        self,
        ids: Iterable[int],
        *,
        prompt_ids: Iterable[int] = (),
        tools: Sequence[_Json] | None = None,
    ) -> dict[str, Any]:
        """A reply as OpenAI's message, with its reasoning and its calls to any of `tools`."""
        return as_message(self._replier.read(ids, prompt_ids, tools))

    def decode_chat_stream(
        self,
        *,
        tools: Sequence[_Json] | None = None,
        prompt_ids: Iterable[int] = (),
        resume_ids: Iterable[int] = (),
        skip_special_tokens: bool = True,
        stop_strings: Iterable[str] = (),
        stop_ids: Iterable[int] = (),
        include_stop: bool = False,
        min_tokens: int = 0,
        return_parts: bool = False,
    ) -> ChatStream:
        """Start reading one reply, id by id. Stop strings match only its content.

        With `return_parts`, each delta also lists its parts in order, each with a count of ids.
        """
        stops = self._stops(stop_strings, stop_ids, include_stop, min_tokens, skip_special_tokens)
        stream = self._replier.stream(
            tools,
            prompt_ids,
            stops,
            skip_special_tokens=skip_special_tokens,
            return_parts=return_parts,
        )
        stream.step(id_list(resume_ids, "resume_ids"))
        return stream

    def _stops(
        self, strings: Iterable[str], ids: Iterable[int], include: bool, least: int, skips: bool
    ) -> StopRules:
        skipped = self._vocabulary.special if skips else None
        return StopRules(strings, ids, include=include, min_tokens=least, skipped=skipped)

    @cached_property
    def _replier(self) -> "Replier":
        with IMPORTING:
            from tokenwire.engine._chat.replying import Replier

        return Replier(self._spec, self._prompter.templates, self._detokenizer)

    def warm_up(self) -> None:
        """Build now what the first calls would otherwise build, such as the compiled templates.

        Call it before you fork workers, so that they share the result, or before taking traffic.
        """
        with suppress(TokenwireError):  # A vocabulary may have no token for these texts.
            self.decode(self.encode_ids(_VARIED_TEXT))
            for unit in get_args(OffsetUnit):
                encoding = self.encode(_VARIED_TEXT, offset_unit=unit)
                _ = encoding.offsets, encoding.tokens
            self.encode_ids(_OFTEN_UNKNOWN)
        if self.has_chat_template:
            self._prompter.verbatim.warm()
            for template in self._prompter.templates.by_name.values():
                with suppress(UnsupportedError):
                    template.warm()
                    for skips in False, True:
                        self._replier.setup(template, skips=skips)

    def rollout(self) -> Rollout:
        """Start recording an agent's episode as the ids that the model saw and sampled."""
        return Rollout(self)

    def token_to_id(self, token: str) -> int | None:
        return self._vocabulary.id_of(token)

    def id_to_token(self, id: int) -> str | None:
        return self._vocabulary.token_of(integer("id", id))

    def token_bytes(self, id: int) -> bytes | None:
        """What an id adds in mid-text, with its leading space. It may be part of a character."""
        return self._detokenizer.token_bytes(id if type(id) is int else integer("id", id))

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
    def bos_token(self) -> str | None:
        return self._spec.named_token("bos")

    @property
    def bos_token_id(self) -> int | None:
        return self._spec.named_id("bos")

    @property
    def eos_token(self) -> str | None:
        return self._spec.named_token("eos")

    @property
    def eos_token_id(self) -> int | None:
        return self._spec.named_id("eos")

    @property
    def pad_token(self) -> str | None:
        return self._spec.named_token("pad")

    @property
    def pad_token_id(self) -> int | None:
        return self._spec.named_id("pad")

    @property
    def unk_token(self) -> str | None:
        return self._spec.named_token("unk")

    @property
    def unk_token_id(self) -> int | None:
        return self._spec.named_id("unk")

    @property
    def eos_ids(self) -> list[int]:
        """Every id that the model's files name as ending a generation."""
        return sorted(self._spec.eos_ids)

    @property
    def max_length(self) -> int | None:
        """The longest input that the model's files say it takes. Nothing enforces it."""
        return self._spec.config.max_length

    @property
    def has_chat_template(self) -> bool:
        return bool(self._spec.config.chat_templates)

    @property
    def chat_features(self) -> ChatFeatures | None:
        """What the chat template shows, or None if there is none."""
        return self._prompter.templates.features() if self.has_chat_template else None

    @property
    def chat_problems(self) -> list[str]:
        """A sentence for each thing that will go wrong with the chat templates. Usually empty."""
        return self._prompter.templates.problems() if self.has_chat_template else []

    @property
    def reply_format(self) -> dict[str, str]:
        """How the model writes reasoning and tool calls, as learnt from its chat template.

        For example, `{"reasoning": "<think> ... </think>"}`. It is for people to read, and it is
        empty if the template shows neither.
        """
        try:
            template = self._prompter.templates.choose(None, has_tools=True)
            return template.profile.reply_format.describe()
        except (InputError, UnsupportedError):
            return {}

    @property
    def compiled(self) -> bool:
        """Whether every stage of encoding runs in the C kernel."""
        return self._why_not_compiled is None

    @property
    def why_not_compiled(self) -> str | None:
        """In words, what keeps some or all of encoding in Python, which is much slower."""
        return self._why_not_compiled

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the files loaded or, once it differs from them, of all that it is."""
        spec = self._spec
        settings = *spec.config.contents(), *spec.defaults.contents()
        return spec.fingerprint or files.digest(self.to_json().encode(), *settings)

    @property
    def model(self) -> Model:
        return self._spec.model

    @property
    def normalizer(self) -> Normalizer | None:
        return self._spec.normalizer

    @property
    def pre_tokenizer(self) -> PreTokenizer | None:
        return self._spec.pre_tokenizer

    @property
    def post_processor(self) -> Processor | None:
        return self._spec.post_processor

    @property
    def decoder(self) -> Decoder | None:
        return self._spec.decoder

    @property
    def added_tokens(self) -> tuple[AddedToken, ...]:
        return tuple(self._vocabulary.added.values())

    @property
    def truncation(self) -> Truncation | None:
        return self._spec.truncation

    @property
    def padding(self) -> Padding | None:
        return self._spec.padding
