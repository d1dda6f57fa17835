"""Post-processors add special tokens around one sequence or a pair, and set their type ids.

A sequence is the tokens of one text. Here `A` is the first sequence, and `B` is the second of a
pair. A type id tells a model such as BERT which sequence a token belongs to. Encoding with
`add_special_tokens=False` leaves the special tokens out.

Classes and fields have the names that they have in tokenizer.json.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace
from itertools import product
from typing import Literal, Self

import msgspec

from tokenwire.engine._errors import LoadError
from tokenwire.engine._layout import Layout, Slot, special
from tokenwire.engine._schema import Stage, TokenId

__all__ = [
    "BertProcessing",
    "ByteLevel",
    "Processor",
    "RobertaProcessing",
    "Sequence",
    "TemplateProcessing",
]

_IdOf = Callable[[str], int]


class _Processor(Stage, frozen=True):
    def _arrange(self, layout: Layout, add_special_tokens: bool) -> Layout:
        """Return the layout with this processor's special tokens, type ids and trimming applied."""
        raise NotImplementedError

    def _with_ids(self, id_of: _IdOf) -> Self:
        """Return this processor for another vocabulary, in which `id_of` finds each token's id."""
        return self


class ByteLevel(_Processor, frozen=True):
    """Adjusts the offsets of byte-level tokens, and adds no tokens.

    - `trim_offsets` leaves the spaces at a token's ends out of its offsets. In "Hi there", the
      offsets of "Ġthere" are then (3, 8) instead of (2, 8).
    - `add_prefix_space` exempts a single space at the start of the text from trimming, since the
      pre-tokenizer may have added that space.
    - `use_regex` has no effect here, and exists because tokenizer.json has it.
    """

    add_prefix_space: bool = True
    trim_offsets: bool = True
    use_regex: bool = True

    def _arrange(self, layout: Layout, add_special_tokens: bool) -> Layout:
        return layout.trimmed(self.add_prefix_space) if self.trim_offsets else layout


class _ClsSepProcessor(_Processor, frozen=True):
    sep: tuple[str, TokenId]
    cls: tuple[str, TokenId]

    def _with_ids(self, id_of: _IdOf) -> Self:
        sep, cls = ((token, id_of(token)) for token, _ in (self.sep, self.cls))
        return msgspec.structs.replace(self, sep=sep, cls=cls)


class BertProcessing(_ClsSepProcessor, frozen=True):
    """Adds BERT's special tokens: `[CLS] A [SEP]`, or `[CLS] A [SEP] B [SEP]` for a pair.

    `sep` and `cls` are each a token and its id, such as `("[SEP]", 102)`. `B` and the last `[SEP]`
    have type id 1.
    """

    def _arrange(self, layout: Layout, add_special_tokens: bool) -> Layout:
        if not add_special_tokens:
            return layout
        groups = [
            (*group, special(*self.sep, type_id=1))
            if index
            else (special(*self.cls), *group, special(*self.sep))
            for index, group in enumerate(layout.groups)
        ]
        return replace(layout, groups=groups)


class RobertaProcessing(_ClsSepProcessor, frozen=True):
    """Adds RoBERTa's special tokens: `<s> A </s>`, or `<s> A </s> </s> B </s>` for a pair.

    `sep` and `cls` are each a token and its id, such as `("</s>", 2)` and `("<s>", 0)`. Every type
    id is 0. `trim_offsets` and `add_prefix_space` work as they do for `ByteLevel`.
    """

    trim_offsets: bool = True
    add_prefix_space: bool = True

    def _arrange(self, layout: Layout, add_special_tokens: bool) -> Layout:
        groups = [_typed(group, 0) for group in layout.groups]
        if add_special_tokens:
            groups = [
                (special(*(self.sep if index else self.cls)), *group, special(*self.sep))
                for index, group in enumerate(groups)
            ]
        layout = replace(layout, groups=groups)
        return layout.trimmed(self.add_prefix_space) if self.trim_offsets else layout


class _TemplateItem(msgspec.Struct, frozen=True):
    """One item of a template. `id` is "A", "B" or a key of `special_tokens`."""

    id: str
    type_id: TokenId = 0


class _SpecialToken(msgspec.Struct, frozen=True):
    """The tokens that a template inserts for the name `id`. There is usually only one."""

    id: str
    ids: list[TokenId]
    tokens: list[str]


_Template = list[dict[Literal["Sequence", "SpecialToken"], _TemplateItem]]


class TemplateProcessing(_Processor, frozen=True):
    """Arranges the sequences and special tokens as a template says.

    `single` is the template for one sequence, and `pair` is the template for two. `special_tokens`
    gives the tokens and ids for each name that they use. These fields have the verbose form of
    tokenizer.json, so in code, build the processor with `parse`.
    """

    single: _Template
    pair: _Template
    special_tokens: dict[str, _SpecialToken]

    @classmethod
    def parse(
        cls, single: str, pair: str = "$A $B:1", special_tokens: Mapping[str, int] | None = None
    ) -> Self:
        """Build a processor from templates that are written as text.

        `$A` and `$B` are the sequences, and any other word is a key of `special_tokens`, which maps
        tokens to ids. A suffix such as `:1` sets the type id, which is otherwise 0.

        >>> from tokenwire.engine import Tokenizer, models
        >>> processor = TemplateProcessing.parse("<s> $A", "<s> $A <s>:1 $B:1", {"<s>": 0})
        >>> model = models.WordLevel({"<s>": 0, "tea": 1, "milk": 2})
        >>> encoding = Tokenizer(model, post_processor=processor).encode("tea", "milk")
        >>> encoding.tokens, list(encoding.type_ids)
        (['<s>', 'tea', '<s>', 'milk'], [0, 0, 1, 1])
        """

        def template(text: str) -> _Template:
            pieces: _Template = []
            for word in text.split():
                name, _, type_id = word.rpartition(":")
                if not (name and type_id.isdecimal()):
                    name, type_id = word, "0"
                if name in ("$A", "$B"):
                    pieces.append({"Sequence": _TemplateItem(name[1], int(type_id))})
                else:
                    pieces.append({"SpecialToken": _TemplateItem(name, int(type_id))})
            return pieces

        tokens = {t: _SpecialToken(t, [id], [t]) for t, id in dict(special_tokens or {}).items()}
        return cls(template(single), template(pair), tokens)

    def __post_init__(self) -> None:
        if isinstance(self.single, str):
            raise LoadError("a template in text is read by TemplateProcessing.parse")
        for name, token in self.special_tokens.items():
            if len(token.ids) != len(token.tokens):
                raise LoadError(f"special_tokens[{name!r}] must have as many ids as tokens")
        for field, sequences in ("single", ("A",)), ("pair", ("A", "B")):
            for index, piece in enumerate(getattr(self, field)):
                if len(piece) != 1:
                    raise LoadError(f"{field}[{index}] must be one Sequence or one SpecialToken")
                [(kind, reference)] = piece.items()
                if reference.id not in (sequences if kind == "Sequence" else self.special_tokens):
                    raise LoadError(f"{field}[{index}] names no {kind}: {reference.id!r}")

    def _arrange(self, layout: Layout, add_special_tokens: bool) -> Layout:
        if len(layout.groups) not in (1, 2):
            raise LoadError("a template cannot follow another template")
        groups = []
        for piece in self.single if len(layout.groups) == 1 else self.pair:
            [(kind, reference)] = piece.items()
            if kind == "Sequence":
                groups.append(_typed(layout.groups["AB".index(reference.id)], reference.type_id))
            elif add_special_tokens:
                token = self.special_tokens[reference.id]
                groups.append((Slot(reference.type_id, None, token.ids, token.tokens),))
        return replace(layout, groups=groups)

    def _with_ids(self, id_of: _IdOf) -> Self:
        tokens = {
            name: msgspec.structs.replace(token, ids=list(map(id_of, token.tokens)))
            for name, token in self.special_tokens.items()
        }
        return msgspec.structs.replace(self, special_tokens=tokens)

    def _with_tokens(self, by_name: Mapping[str, tuple[str, int]]) -> Self:
        """Return the same templates with each special token replaced, by name, by a text and id."""

        def renamed(template: _Template) -> _Template:
            return [
                {kind: _TemplateItem(by_name[it.id][0], it.type_id) if it.id in by_name else it}
                for piece in template
                for kind, it in piece.items()
            ]

        tokens = {text: _SpecialToken(text, [id], [text]) for text, id in sorted(by_name.values())}
        return type(self)(renamed(self.single), renamed(self.pair), tokens)


class Sequence(_Processor, frozen=True):
    """Applies `processors` in order, each to the result of the previous one."""

    processors: list["Processor"]

    def __post_init__(self) -> None:
        """Refuse an order that cannot work, so that the error has this stage's JSON path."""
        for sequences, add_special_tokens in product((1, 2), (False, True)):
            self._arrange(Layout.bare(sequences), add_special_tokens)

    def _arrange(self, layout: Layout, add_special_tokens: bool) -> Layout:
        for processor in self.processors:
            layout = processor._arrange(layout, add_special_tokens)
        return layout

    def _with_ids(self, id_of: _IdOf) -> Self:
        return type(self)([processor._with_ids(id_of) for processor in self.processors])


Processor = ByteLevel | BertProcessing | RobertaProcessing | TemplateProcessing | Sequence


def _typed(group: tuple[Slot, ...], type_id: int) -> tuple[Slot, ...]:
    return tuple(replace(slot, type_id=type_id) for slot in group)
