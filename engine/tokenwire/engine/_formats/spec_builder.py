"""Builds a spec from a file's list of tokens and the tokens that its folder adds."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from tokenwire.engine._errors import LoadError
from tokenwire.engine._formats.model_config import FolderConfig
from tokenwire.engine._options import AddedToken
from tokenwire.engine._spec.spec import Spec
from tokenwire.engine._spec.vocabulary import filler
from tokenwire.engine.decoders import Decoder
from tokenwire.engine.models import Model
from tokenwire.engine.normalizers import Normalizer
from tokenwire.engine.pre_tokenizers import PreTokenizer
from tokenwire.engine.processors import Processor, TemplateProcessing

_MOST_GAPS = 100_000


def special(texts: Iterable[str]) -> list[AddedToken]:
    """Return a special added token for each text."""
    return [AddedToken(text, special=True) for text in texts]


class SpecBuilder:
    """Numbers a file's tokens and added tokens, and then puts the spec together.

    A format's module creates a builder, makes its model from `vocab` or `tokens`, and calls `spec`.

    Format 1.0 of tokenizer.json cannot choose an added token's id: the token gets the model's id
    for its text, or else the next free id. So an added token that comes before an unused id is also
    put into the model's vocabulary, and each unused id gets a filler token.
    """

    def __init__(
        self,
        tokens: list[str],
        folder: FolderConfig,
        *,
        added: Iterable[AddedToken] = (),
        numbered: Mapping[str, int] | None = None,
        roles: Mapping[str, str] | None = None,
    ) -> None:
        """Take the file's tokens in order of id, with "" for an unused id.

        `numbered` gives the ids of some tokens of `added`. `roles` names tokens such as
        `eos_token`, and the folder's config overrides it.
        """
        self._folder = folder
        self._added = {token.content: token for token in added}
        self._size = len(tokens)
        # If two tokens have the same text, the later id is used.
        self._ids = dict(zip(tokens, range(len(tokens)), strict=True))
        self._ids.pop("", None)
        for text, id in (numbered or {}).items():
            if self._ids.setdefault(text, id) != id:
                raise LoadError(
                    f"the special token {text!r} is already the token {self._ids[text]}"
                )
        self._take_from_folder()
        self._roles = {**(roles or {}), **folder.config.named_tokens}
        for text in filter(None, self._roles.values()):
            token = self._added.get(text) or AddedToken(text, special=True)
            self._added[text] = replace(token, special=True)
        self._number()

    def _take_from_folder(self) -> None:
        """Add the tokens that the folder's config lists.

        The config may give an added token's id a new text, as when a reserved token is put to use.
        """
        config, numbered = self._folder.config, self._folder.ids
        taken = set(numbered.values())
        for text in list(self._added):
            if self._ids.get(text) in taken and text not in numbered:
                del self._ids[text], self._added[text]
        for text, id in numbered.items():
            if text and (text in self._added or text not in self._ids):
                self._ids[text] = id
        for token in config.added_tokens:
            if token.content in config.overriding or token.content not in self._added:
                self._added[token.content] = token

    def _number(self) -> None:
        """Set `tokens` and `vocab`, and give the next ids to the added tokens that have none."""
        ids, end = self._ids, max(self._size, max(self._ids.values(), default=-1) + 1)
        if end - len(ids) > _MOST_GAPS:
            raise LoadError(f"over {_MOST_GAPS:,} of the ids below {end:,} have no token")
        tokens = [""] * end
        for text, id in ids.items():
            if tokens[id]:
                raise LoadError(f"{tokens[id]!r} and {text!r} both have the id {id}")
            tokens[id] = text
        while end > self._size and tokens[end - 1]:
            end -= 1
        # The model's tokens, by id and by text.
        self.tokens = [text or filler(id) for id, text in enumerate(tokens[:end])]
        self.vocab = dict(zip(self.tokens, range(end), strict=True))
        for id, text in enumerate((text for text in self._added if text not in ids), len(tokens)):
            ids[text] = id

    def role(self, name: str) -> tuple[str, int]:
        """Return the text and id of the token that has a role such as "bos", or raise LoadError."""
        if not (text := self._roles.get(f"{name}_token")):
            raise LoadError(f"it needs a {name}_token, and none is named")
        return text, self._ids[text]

    def template_processor(self, single: str, pair: str) -> Processor:
        """Return a post-processor from templates that name tokens by role, such as `cls $A sep`."""
        names = {word.partition(":")[0] for word in pair.split()} - {"$A", "$B"}
        processor = TemplateProcessing.parse(single, pair, dict.fromkeys(sorted(names), 0))
        return processor._with_tokens({name: self.role(name) for name in names})

    def bos_eos_processor(self, *, bos: bool, eos: bool) -> Processor | None:
        """Return a post-processor that puts BOS and EOS around each sequence, or None for neither.

        The config's `add_bos_token` and `add_eos_token` override the arguments.
        """
        bos = self._folder.setting("add_bos_token", bos)
        eos = self._folder.setting("add_eos_token", eos)
        words = ["bos"] * bos + ["$A"] + ["eos"] * eos
        second = [f"{word}:1".replace("$A", "$B") for word in words]
        return (
            self.template_processor(" ".join(words), " ".join(words + second))
            if bos or eos
            else None
        )

    def spec(
        self,
        model: Model,
        normalizer: Normalizer | None,
        pre_tokenizer: PreTokenizer | None,
        post_processor: Processor | None,
        decoder: Decoder,
        end_tokens: Iterable[str] = (),
    ) -> Spec:
        """Return the spec that has these stages, the added tokens and the folder's settings.

        `end_tokens` end a generation, in addition to the ids that the config lists.
        """
        added = sorted(self._added.values(), key=lambda token: self._ids[token.content])
        config = self._folder.config
        own_ends = (self._ids[text] for text in end_tokens if text in self._ids)
        config = replace(
            config,
            named_tokens=self._roles,
            eos_ids=tuple(dict.fromkeys([*config.eos_ids, *own_ends])),
        )
        stages = normalizer, pre_tokenizer, post_processor, decoder
        defaults, notes = self._folder.defaults, self._folder.notes
        return Spec(model, *stages, tuple(added), config=config, defaults=defaults, notes=notes)
