"""Decoding in the kernel, for a decoder under which each id has fixed bytes.

Such a decoder does these things in this order, and may leave out any of them.

1. It rewrites each token alone, as `Replace`, `Metaspace` and `WordPiece` do. The first token of a
   text may have a rule of its own.
2. It reads the tokens as bytes, with `ByteLevel` or `ByteFallback`.
3. It joins the tokens, and after `ByteFallback` it may still turn one mark into a space.
4. It strips the start of the text.
"""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from typing import Any, SupportsIndex

from tokenwire.engine import _native
from tokenwire.engine._decoding.detokenizer import Detokenizer, transducers_of
from tokenwire.engine._decoding.ids import id_list
from tokenwire.engine._shapes import numbers
from tokenwire.engine._spec.spec import Spec
from tokenwire.engine._text.pattern import Pattern
from tokenwire.engine._transducers.base import Transducer
from tokenwire.engine._transducers.boundaries import Fuse, Spaces
from tokenwire.engine._transducers.rewriting import Replace, Trim, Unmark
from tokenwire.engine._transducers.substitution import Substitute
from tokenwire.engine._transducers.utf8 import ByteAlphabet, ByteTokens
from tokenwire.engine.models import Canine

_Rewrite = Replace | Unmark | Spaces
_Tokens = list[str | None]
# Some files spell `Strip` as a pattern that matches only a space at the start of the text.
_LEADING_SPACE = (r"\A ", r"(?<!\n)^ ")
_MOST_STRIPPED = 255


def best_detokenizer(spec: Spec) -> Detokenizer:
    # Canine computes its ids, and so has no list of tokens to make a table of.
    can_compile = not _native.why_unavailable() and not isinstance(spec.model, Canine)
    plan = _plan(transducers_of(spec)) if can_compile else None
    return CompiledDetokenizer(spec, plan) if plan else Detokenizer(spec)


@dataclass(frozen=True)
class _Plan:
    """A decoder as the four steps."""

    rewrites: list[_Rewrite]
    reader: ByteAlphabet | ByteTokens | None
    late_rewrite: Replace | Unmark | None
    strip: Trim

    @property
    def has_first_rule(self) -> bool:
        return any(isinstance(each, Unmark | Spaces) for each in self.rewrites)

    @property
    def space_mark(self) -> str:
        late = self.late_rewrite
        return late.old if isinstance(late, Replace) else late.mark if late else ""


def _plan(transducers: list[Transducer[Any]]) -> _Plan | None:
    """Return the transducers as a plan, or None if they do anything else."""
    rest, rewrites = list(transducers), list[_Rewrite]()

    def take(*kinds: type) -> Any:
        return rest.pop(0) if rest and isinstance(rest[0], kinds) else None

    while rewrite := take(Replace, Unmark, Spaces):
        rewrites.append(rewrite)
    reader = take(ByteAlphabet, ByteTokens)
    has_byte_tokens = isinstance(reader, ByteTokens)
    late = take(Replace, Unmark) if has_byte_tokens else None
    is_joined = take(Fuse) or isinstance(reader, ByteAlphabet)
    late = late or (take(Replace) if has_byte_tokens else None)
    strip = (take(Trim, Substitute) if is_joined else None) or Trim(" ", 0, 0)
    if isinstance(strip, Substitute):
        if strip.new or strip.pattern not in map(Pattern.regex, _LEADING_SPACE):
            return None
        strip = Trim(" ", 1, 0)
    plan = _Plan(rewrites, reader, late, strip)
    if rest or strip.trailing or strip.leading > _MOST_STRIPPED or not strip.char.isascii():
        return None
    # The kernel looks for the mark only among the characters that it puts together from bytes.
    is_mark = len(mark := plan.space_mark) == 1 and not mark.isascii() and mark != "\ufffd"
    if late and (plan.has_first_rule or not is_mark or getattr(late, "new", " ") != " "):
        return None
    return plan


class CompiledDetokenizer(Detokenizer):
    """Its states are integers, and hold nothing back but an unfinished character."""

    def __init__(self, spec: Spec, plan: _Plan) -> None:
        super().__init__(spec)
        kernel, tokens = _native.kernel, spec.vocabulary.all_decoded()
        readings = {ByteAlphabet: kernel.AS_ALPHABET, ByteTokens: kernel.AS_BYTE_TOKENS}
        has_first = plan.has_first_rule or isinstance(plan.late_rewrite, Unmark)
        self.table = self._table = kernel.ByteTable(
            self._spelt(tokens, plan, is_first=False),
            self._spelt(tokens, plan, is_first=True) if has_first else None,
            numbers(self._special_ids),
            readings[type(plan.reader)] if plan.reader else kernel.AS_TEXT,
            plan.space_mark.encode(),
            ord(plan.strip.char),
            plan.strip.leading,
        )
        self.start = self._table.start()

    def _spelt(self, tokens: _Tokens, plan: _Plan, *, is_first: bool) -> list[str | bytes | None]:
        """Return each id's token for the table. The plan's reader does not see those in bytes."""
        for rewrite in plan.rewrites:
            tokens = _rewritten(tokens, rewrite, is_first=is_first)
        spelt: list[str | bytes | None] = list(tokens)
        if isinstance(plan.reader, ByteAlphabet):
            for id in self._added_ids:
                spelt[id] = (token := tokens[id]) and token.encode()
        if plan.late_rewrite:
            rewritten = _rewritten(tokens, plan.late_rewrite, is_first=is_first)
            for id, token in enumerate(rewritten):
                if token is not None and token != tokens[id]:
                    spelt[id] = token.encode()
        return spelt

    def decode(self, ids: Iterable[SupportsIndex], skip_special: bool) -> str:
        text = self._table.decode(ids, skip_special)
        return self.decode(id_list(ids, "ids"), skip_special) if text is None else text

    def token_bytes(self, id: int) -> bytes | None:
        return self._table.token_bytes(id)

    def feed(self, state: Any, ids: list[int], skip_special: bool) -> tuple[Hashable, str]:
        return self._table.feed(state, ids, skip_special, False)

    def settle(self, state: Any) -> tuple[Hashable, str]:
        return self._table.feed(state, [], False, True)

    def close(self, state: Any) -> str:
        return self.settle(state)[1]

    def mute(self, state: Hashable) -> Hashable:
        return state


def _rewritten(tokens: _Tokens, rewrite: _Rewrite, *, is_first: bool) -> _Tokens:
    """Return what a transducer makes of each token, as the first of a text or as a later one."""
    match rewrite:
        case Spaces() if is_first:
            return tokens
        case Spaces(prefix):
            return [None if token is None else _spaced(token, prefix) for token in tokens]
        case Unmark(mark):
            old, new = mark, "" if is_first else " "
        case Replace():
            old, new = rewrite.old, rewrite.new
    return [None if token is None else token.replace(old, new) for token in tokens]


def _spaced(token: str, prefix: str | None) -> str:
    return token[len(prefix) :] if prefix is not None and token.startswith(prefix) else " " + token
