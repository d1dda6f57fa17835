"""Post-processors put special tokens round one sequence or a pair, and set type ids.

Classes and fields are named as in tokenizer.json.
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
        raise NotImplementedError

    def _rebound(self, id_of: _IdOf) -> Self:
        """The same processor for another vocabulary, with its ids looked up by token."""
        return self


class ByteLevel(_Processor, frozen=True):
    """Adds no tokens. With `trim_offsets`, a token's offsets leave out the spaces at its ends."""

    add_prefix_space: bool = True
    trim_offsets: bool = True
    use_regex: bool = True

    def _arrange(self, layout: Layout, add_special_tokens: bool) -> Layout:
        return layout.trimmed(self.add_prefix_space) if self.trim_offsets else layout


class _Bracketing(_Processor, frozen=True):
    sep: tuple[str, TokenId]
    cls: tuple[str, TokenId]

    def _rebound(self, id_of: _IdOf) -> Self:
        sep, cls = ((token, id_of(token)) for token, _ in (self.sep, self.cls))
        return msgspec.structs.replace(self, sep=sep, cls=cls)


class BertProcessing(_Bracketing, frozen=True):
    """`cls A sep`, and then `B sep` with type id 1."""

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


class RobertaProcessing(_Bracketing, frozen=True):
    """`cls A sep`, and then `sep B sep`, all with type id 0. It trims as `ByteLevel` does."""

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


class _Reference(msgspec.Struct, frozen=True):
    id: str
    type_id: TokenId = 0


class _SpecialToken(msgspec.Struct, frozen=True):
    id: str
    ids: list[TokenId]
    tokens: list[str]


_Template = list[dict[Literal["Sequence", "SpecialToken"], _Reference]]


class TemplateProcessing(_Processor, frozen=True):
    """Any arrangement of the sequences and special tokens. In code, build one with `parse`."""

    single: _Template
    pair: _Template
    special_tokens: dict[str, _SpecialToken]

    @classmethod
    def parse(
        cls, single: str, pair: str = "$A $B:1", special_tokens: Mapping[str, int] | None = None
    ) -> Self:
        """Read templates such as `[CLS] $A [SEP] $B:1 [SEP]:1`, where `:1` is a type id."""

        def template(text: str) -> _Template:
            pieces: _Template = []
            for word in text.split():
                name, _, type_id = word.rpartition(":")
                if not (name and type_id.isdecimal()):
                    name, type_id = word, "0"
                if name in ("$A", "$B"):
                    pieces.append({"Sequence": _Reference(name[1], int(type_id))})
                else:
                    pieces.append({"SpecialToken": _Reference(name, int(type_id))})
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

    def _rebound(self, id_of: _IdOf) -> Self:
        tokens = {
            name: msgspec.structs.replace(token, ids=list(map(id_of, token.tokens)))
            for name, token in self.special_tokens.items()
        }
        return msgspec.structs.replace(self, special_tokens=tokens)

    def _recast(self, cast: Mapping[str, tuple[str, int]]) -> Self:
        """The same arrangement, with another text and id for each token that it names."""

        def recast(template: _Template) -> _Template:
            return [
                {kind: _Reference(cast[it.id][0], it.type_id) if it.id in cast else it}
                for piece in template
                for kind, it in piece.items()
            ]

        tokens = {text: _SpecialToken(text, [id], [text]) for text, id in sorted(cast.values())}
        return type(self)(recast(self.single), recast(self.pair), tokens)


class Sequence(_Processor, frozen=True):
    """Several post-processors, in order."""

    processors: list["Processor"]

    def __post_init__(self) -> None:
        """Refuse an order that cannot work here, where the error gains its JSON path."""
        for sequences, add_special_tokens in product((1, 2), (False, True)):
            self._arrange(Layout.bare(sequences), add_special_tokens)

    def _arrange(self, layout: Layout, add_special_tokens: bool) -> Layout:
        for processor in self.processors:
            layout = processor._arrange(layout, add_special_tokens)
        return layout

    def _rebound(self, id_of: _IdOf) -> Self:
        return type(self)([processor._rebound(id_of) for processor in self.processors])


Processor = ByteLevel | BertProcessing | RobertaProcessing | TemplateProcessing | Sequence


def _typed(group: tuple[Slot, ...], type_id: int) -> tuple[Slot, ...]:
    return tuple(replace(slot, type_id=type_id) for slot in group)
