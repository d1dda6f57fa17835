"""The `Tokenizer` class, through which callers use the rest of the engine."""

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
from tokenwire.engine._keywords import refuse_keywords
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
    """Turns text and conversations into token ids, and ids back into text and messages.

        gpt2 = Tokenizer.from_pretrained("openai-community/gpt2")
        gpt2.encode("Hello world").ids  # [15496, 995]
        gpt2.decode([15496, 995])  # "Hello world"

    A tokenizer is immutable, so threads can share one. Pickle it only to pass it between processes
    that run the same version of Tokenwire. To keep it, use `save` or `save_pretrained`.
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
        """Build the encoding pipeline and the decoder for a spec."""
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
        """Return the ready-made encoder for these options, which never truncates or pads."""
        split = None if split_special_tokens is None else bool(split_special_tokens)
        return self._id_encoders[bool(add_special_tokens)][split]

    @classmethod
    def _of(cls, spec: Spec) -> Self:
        """Make a tokenizer from a spec that has been checked already."""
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
        """Load one tokenizer file of any supported format, without the model's configuration.

        Other files are read only if a plain vocabulary needs them, as vocab.json needs merges.txt.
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
        source: str | PathLike[str],
        *,
        chat_template: str | None = None,
        template_kwargs: _Json | None = None,
        pattern: str | None = None,
        special_tokens: Mapping[str, int] | None = None,
    ) -> Self:
        """Load a tokenizer from any source that the command line accepts.

        A source is a file, a model folder, a Hub `id[@revision]`, `canine:hashed` or
        `canine:codepoint`. `template_kwargs` are defaults for the chat template's variables, such
        as `{"enable_thinking": False}`. The other keywords are those of `from_file`.
        """
        # A path object is never a Hub id, and an absolute path cannot be mistaken for one.
        source = source if isinstance(source, str) else str(Path(source).absolute())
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
        """Make a tokenizer from a spec, with `chat_template` in place of its own if given."""
        if chat_template is None:
            return cls._of(spec)
        with IMPORTING:
            from tokenwire.engine._chat.templates import with_template

        return cls._of(with_template(spec, chat_template))

    @classmethod
    def canine(cls, variant: Literal["hashed", "codepoint"] = "hashed", **settings: int) -> Self:
        """Make a CANINE tokenizer, which needs no file. `models.Canine` lists the settings."""
        return cls._of(Spec.canine(**checked(model=Canine(variant, **settings))))

    def to_json(self) -> str:
        """Return this tokenizer as the text of a tokenizer.json, in format 1.0."""
        return tokenizer_json.serialize(self._spec)

    def save(self, path: str | PathLike[str]) -> None:
        """Write a tokenizer.json atomically, keeping the permissions of a file that it replaces."""
        files.write_atomically(Path(path), self.to_json())

    def save_pretrained(self, folder: str | PathLike[str]) -> None:
        """Write a model folder: tokenizer.json with the config, end ids and chat templates."""
        saving.write_folder(self._spec, Path(folder))

    def replace(self, **stages: Any) -> Self:
        """Return a copy with some of the constructor's arguments replaced.

        For example, `tokenizer.replace(normalizer=None)` has no normalizer.
        """
        return self._of(self._spec.changed(**checked(**stages)))

    def add_tokens(self, tokens: Iterable[str | AddedToken]) -> Self:
        """Return a copy that also has these added tokens. A known token keeps its id."""
        if isinstance(tokens, str):
            raise InputError("tokens must be a list, not one str")
        new = (AddedToken(token) if isinstance(token, str) else token for token in tokens)
        return self.replace(added_tokens=(*self.added_tokens, *new))

    def train(
        self, trainer: "Trainer", texts: Iterable[str], *, progress: "Progress | None" = None
    ) -> "Tokenizer":
        """Return a tokenizer with this one's pipeline and a new model, trained on the texts."""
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
        """Do what `train` does, on the lines of UTF-8 files."""
        with IMPORTING:
            from tokenwire.engine._training import train_from_files

        return self._of(train_from_files(self._spec, trainer, paths, progress))

    def normalize(self, text: str) -> str:
        """Return the text as the normalizer leaves it. Uncased BERT turns "Crème" into "creme"."""
        return self._pipeline.normalize(text)

    def encode(
        self, text: Text, pair: Text | None = None, **options: Unpack[EncodeOptions]
    ) -> Encoding:
        """Encode a text, or a pair of texts, into ids with their tokens, offsets and masks.

        In place of a text, a list of strings is taken as words that are already split.
        """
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
        """Encode each input, on several threads. Any padding is to the longest of the batch.

        An input is a text, a tuple for a pair of texts, or a list of words that are already split.
        """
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
        """Encode many texts into two arrays: all their ids end to end, and each text's length.

        With gpt2, `["Hello world", "Hello"]` gives `[15496, 995, 15496]` and `[2, 1]`.
        """
        if unknown:
            refuse_keywords(unknown)
        encoder = self._id_encoder(add_special_tokens, split_special_tokens)
        return batches.encode_flat(encoder, texts, threads)

    def encode_padded(
        self,
        inputs: Iterable[batches.Input],
        *,
        threads: int | None = None,
        **options: Unpack[EncodeOptions],
    ) -> PaddedBatch:
        """Encode a batch into NumPy arrays, by default padded to the longest input."""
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
        """Return the number of tokens in each input, without truncation or padding."""
        if unknown:
            refuse_keywords(unknown)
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
        """Split a text into chunks that each have at most `max_tokens` when encoded alone.

        A chunk ends at the best boundary in reach, such as the end of a paragraph or a sentence.
        With `overlap`, each chunk repeats up to that many tokens from the one before.
        """
        return list(chunks(self._id_encoder(True, split_special_tokens), text, max_tokens, overlap))

    def encode_ids(
        self,
        text: str,
        *,
        add_special_tokens: bool = True,
        split_special_tokens: bool | None = None,
        **unknown: Never,
    ) -> "array[int]":
        """Return just the ids of a text, without truncation or padding.

        This is the fastest way to encode one text, since it makes no Python object for a token.
        """
        if unknown:
            refuse_keywords(unknown)
        # This is `_id_encoder` written out, since a call would show in the time for a short text.
        split = None if split_special_tokens is None else bool(split_special_tokens)
        return self._id_encoders[bool(add_special_tokens)][split].ids(text)

    def encode_chat(
        self, messages: Sequence[_Json], **options: Unpack[ChatOptions]
    ) -> "array[int]":
        """Return the ids of a conversation's prompt. `render_chat` explains how it is made."""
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
        """Return the text of some ids. An id that is not in the vocabulary gives no text."""
        if unknown:
            refuse_keywords(unknown)
        return self._detokenizer.decode(ids, skip_special_tokens)

    def decode_batch(
        self,
        sequences: Iterable[Iterable[int]],
        *,
        skip_special_tokens: bool = True,
        **unknown: Never,
    ) -> list[str]:
        """Return the text of each sequence of ids."""
        if unknown:
            refuse_keywords(unknown)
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
        """Start decoding a generation whose ids arrive one step at a time.

        Args:
            prompt_ids: The ids before the generation. They give no text, but they decide how it
                starts, such as whether its first word has a leading space.
            resume_ids: Generated ids whose text an earlier stream has already released.
            skip_special_tokens: Whether special tokens give no text.
            stop_strings: The stream finishes at the first of these in its text.
            stop_ids: The stream finishes at the first of these ids.
            include_stop: Whether the text includes the stop that finished the stream.
            min_tokens: No stop applies until this many ids have been generated.
        """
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
        """Read a model's reply into OpenAI's message, with its reasoning and tool calls.

        Pass `prompt_ids`, because a prompt may already have opened the reasoning. Without `tools`,
        no text is read as a call.
        """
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
        """Start reading a reply whose ids arrive one step at a time, as `decode_chat` reads one.

        The options are those of `decode_stream`, but stop strings match only the reply's content.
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
        """Return the id of a token as the vocabulary writes it, such as `Ġworld`, or None."""
        return self._vocabulary.id_of(token)

    def id_to_token(self, id: int) -> str | None:
        """Return an id's token as the vocabulary writes it, such as `Ġworld`, or None."""
        return self._vocabulary.token_of(integer("id", id))

    def token_bytes(self, id: int) -> bytes | None:
        """Return the bytes that an id adds in the middle of a text, or None for an unknown id.

        With gpt2, 995 gives `b" world"`. The bytes may be only part of a character.
        """
        return self._detokenizer.token_bytes(id if type(id) is int else integer("id", id))

    def get_vocab(self) -> dict[str, int]:
        """Return a new dict from every token to its id, added tokens included."""
        return self._vocabulary.as_dict()

    @property
    def vocab_size(self) -> int:
        """The number of tokens, added ones included."""
        return self._vocabulary.size

    @property
    def special_tokens(self) -> dict[str, int]:
        """A new dict from each special token to its id."""
        return dict(self._vocabulary.special)

    @property
    def bos_token(self) -> str | None:
        """The token that starts a sequence, or None if the model's files name none."""
        return self._spec.named_token("bos")

    @property
    def bos_token_id(self) -> int | None:
        """The id of `bos_token`, or None."""
        return self._spec.named_id("bos")

    @property
    def eos_token(self) -> str | None:
        """The token that ends a sequence, or None if the model's files name none."""
        return self._spec.named_token("eos")

    @property
    def eos_token_id(self) -> int | None:
        """The id of `eos_token`, or None."""
        return self._spec.named_id("eos")

    @property
    def pad_token(self) -> str | None:
        """The token that pads a batch, or None if the model's files name none."""
        return self._spec.named_token("pad")

    @property
    def pad_token_id(self) -> int | None:
        """The id of `pad_token`, or None."""
        return self._spec.named_id("pad")

    @property
    def unk_token(self) -> str | None:
        """The token that stands for unknown text, or None if the model's files name none."""
        return self._spec.named_token("unk")

    @property
    def unk_token_id(self) -> int | None:
        """The id of `unk_token`, or None."""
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
        """Whether the model has a chat template, which all the chat methods need."""
        return bool(self._spec.config.chat_templates)

    @property
    def chat_features(self) -> ChatFeatures | None:
        """Which parts of a chat the template has a place for, or None if there is no template."""
        return self._prompter.templates.features() if self.has_chat_template else None

    @property
    def chat_problems(self) -> list[str]:
        """A sentence for each thing that will go wrong with the chat templates. Usually empty."""
        return self._prompter.templates.problems() if self.has_chat_template else []

    @property
    def reply_format(self) -> dict[str, str]:
        """How the model writes reasoning and tool calls, as learnt from its chat template.

        For example, `{"reasoning": "<think> ... </think>"}`. It is for people to read, and it is
        empty if the template shows neither, or if there is no usable template.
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
        """The reason why some or all of encoding runs in plain Python, or None if none does."""
        return self._why_not_compiled

    @cached_property
    def fingerprint(self) -> str:
        """A hash that identifies this tokenizer, so that two programs can check that they agree.

        It is a hash of the files that were loaded. For a tokenizer that was built or changed in
        code, it is a hash of the tokenizer's JSON and its configuration.
        """
        spec = self._spec
        settings = *spec.config.contents(), *spec.defaults.contents()
        return spec.fingerprint or files.digest(self.to_json().encode(), *settings)

    @property
    def model(self) -> Model:
        """The stage that turns each word into tokens, such as a `models.BPE`."""
        return self._spec.model

    @property
    def normalizer(self) -> Normalizer | None:
        """The stage that rewrites the text first, such as by lowercasing it."""
        return self._spec.normalizer

    @property
    def pre_tokenizer(self) -> PreTokenizer | None:
        """The stage that splits the normalized text into words."""
        return self._spec.pre_tokenizer

    @property
    def post_processor(self) -> Processor | None:
        """The stage that adds special tokens around the text's own."""
        return self._spec.post_processor

    @property
    def decoder(self) -> Decoder | None:
        """The stage that joins tokens into text again."""
        return self._spec.decoder

    @property
    def added_tokens(self) -> tuple[AddedToken, ...]:
        """The tokens that are found in the text as a whole, before it is split into words."""
        return tuple(self._vocabulary.added.values())

    @property
    def truncation(self) -> Truncation | None:
        """The truncation that tokenizer.json stores. It applies only with `use_file_settings`."""
        return self._spec.truncation

    @property
    def padding(self) -> Padding | None:
        """The padding that tokenizer.json stores. It applies only with `use_file_settings`."""
        return self._spec.padding
