"""The general path: added tokens, normalizer, pre-tokenizer and model, in plain Python.

It runs any tokenizer, and it is the definition that the compiled path is held to. For
parity it follows the logic of Hugging Face's `tokenizers`, which comments call the reference.
"""

import sys
from array import array
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache, partial
from operator import itemgetter
from random import Random

from tokenwire.engine._errors import InputError
from tokenwire.engine._pipeline.finder import Finder
from tokenwire.engine._spec.spec import Spec
from tokenwire.engine._text.ops import run, run_on_text
from tokenwire.engine._text.piece import Piece
from tokenwire.engine.models._base import Token

# Sorted, disjoint character spans. An added token that overlaps one is only text.
Plain = Sequence[tuple[int, int]]
# But this one makes text of every special token, and of no other.
ALL_PLAIN: Plain = ((0, sys.maxsize),)
# The ids of several texts end to end, and how many each text has.
FlatIds = tuple["array[int]", "array[int]"]
# Gives a text's ids as an IdArray, or None for a text that must go the usual way.
Shortcut = Callable[[str], "array[int] | None"]

_CACHED_WORDS = 2**15
_LONGEST_CACHED_WORD = 64


@dataclass
class Tokens:
    """One text's tokens in columns, with offsets in characters."""

    ids: "array[int]" = field(default_factory=partial(array, "i"))
    starts: "array[int]" = field(default_factory=partial(array, "i"))
    ends: "array[int]" = field(default_factory=partial(array, "i"))
    words: "array[int]" = field(default_factory=partial(array, "i"))
    # By index, the tokens that are spelt as the text they cover and not as in the vocabulary.
    spellings: dict[int, str] = field(default_factory=dict)


def check_text(text: object) -> None:
    if not isinstance(text, str):
        raise InputError(f"text must be a str, not {type(text).__name__}")
    try:
        text.encode()
    except UnicodeEncodeError as error:
        raise InputError(f"the text has a lone surrogate at index {error.start}") from None


def _overlaps(plain: Plain, start: int, end: int) -> bool:
    index = bisect_right(plain, start, key=itemgetter(1))
    return index < len(plain) and plain[index][0] < end


class Pipeline:
    """Text to tokens, before truncation and post-processing."""

    # Rough microseconds, for a budget.
    character_cost = 2.0
    frees_the_gil = False
    # The size of the cache for `prompt_ids`, for each thread. Only the compiled path has one.
    prompt_cache_bytes = 0

    def __init__(self, spec: Spec) -> None:
        self.normalizer, self.pre_tokenizer = spec.normalizer_ops, spec.pre_tokenizer_ops
        self.model = spec.model
        texts = spec.vocabulary.added_texts
        self.raw_finder, self.normalized_finder = (
            Finder(
                {
                    texts[id]: (id, token)
                    for id, token in spec.vocabulary.added.items()
                    if token.normalized == normalized and texts[id]
                }
            )
            for normalized in (False, True)
        )
        self._tokenize_cached = lru_cache(_CACHED_WORDS)(spec.model._tokenize)

    def normalize(self, text: str) -> str:
        check_text(text)
        return "".join(run_on_text(self.normalizer, text))

    def words(self, text: str) -> list[str]:
        """What the model would be given, were there no added tokens."""
        check_text(text)
        return run_on_text([*self.normalizer, *self.pre_tokenizer], text)

    def ids(self, text: str, plain: Plain = (), random: Random | None = None) -> "array[int]":
        ids = array("i")
        for _, tokens, _ in self._tokenize(text, plain, random):
            ids.extend(map(itemgetter(0), tokens))
        return ids

    def prompt_ids(self, text: str, plain: Plain = ()) -> "array[int]":
        """Return the same as `ids`, for a chat's prompt, most of which is likely to come again."""
        return self.ids(text, plain)

    def shortcut(self, plain: Plain, before: "array[int]", after: "array[int]") -> Shortcut | None:
        """Return a faster way to a text's ids between `before` and `after`, if there is one."""
        return None

    def flat_ids(
        self, texts: Sequence[str], plain: Plain, before: "array[int]", after: "array[int]"
    ) -> FlatIds:
        """Each text's ids stand between `before` and `after`."""
        ids, lengths = array("i"), array("i")
        for text in texts:
            ids += (own := before + self.ids(text, plain) + after)
            lengths.append(len(own))
        return ids, lengths

    def packed_ids(
        self, utf8: memoryview, offsets: memoryview, before: "array[int]", after: "array[int]"
    ) -> FlatIds | None:
        """Return `flat_ids` for texts that lie end to end, or None if that needs them as `str`.

        The texts must be valid UTF-8, and every special token in them is plain text.
        """
        return None

    def tokens(self, text: str, plain: Plain = (), random: Random | None = None) -> Tokens:
        result = Tokens()
        for word, (piece, tokens, added) in enumerate(self._tokenize(text, plain, random)):
            for id, start, end in tokens:
                if added or self.model._is_verbatim(id):
                    result.spellings[len(result.ids)] = piece.text[start:end]
                start, end = piece.origin(start, end)
                result.ids.append(id)
                result.starts.append(start)
                result.ends.append(end)
                result.words.append(word)
        return result

    def _tokenize(
        self, text: str, plain: Plain, random: Random | None
    ) -> Iterator[tuple[Piece, list[Token], bool]]:
        """Each word with its tokens, and whether it is an added token."""
        check_text(text)
        if random is None and self.model._is_random:
            random = Random()
        for piece, id in self._segments(text, plain):
            if id is not None:
                yield piece, [(id, 0, len(piece.text))], True
                continue
            for word in run(self.pre_tokenizer, piece):
                if random or len(word.text) > _LONGEST_CACHED_WORD:
                    yield word, self.model._tokenize(word.text, random), False
                else:
                    yield word, self._tokenize_cached(word.text), False

    def _segments(self, text: str, plain: Plain) -> Iterator[tuple[Piece, int | None]]:
        """The added tokens with their ids, and the normalized text between them with None."""

        def split(finder: Finder, piece: Piece) -> Iterator[tuple[Piece, int | None]]:
            def is_plain(start: int, end: int) -> bool:
                return _overlaps(plain, *piece.origin(start, end))

            is_all = plain is ALL_PLAIN
            found = finder.split(piece.text, None if is_all else is_plain, splits_special=is_all)
            for start, end, id in found:
                yield piece.slice(start, end), id

        for piece, id in split(self.raw_finder, Piece.of(text)):
            if id is not None:
                yield piece, id
                continue
            for normalized in run(self.normalizer, piece):
                yield from split(self.normalized_finder, normalized)
