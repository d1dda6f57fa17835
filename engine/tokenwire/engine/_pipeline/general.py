"""The general path: runs added tokens, the normalizer, the pre-tokenizer and the model in Python.

It can run any tokenizer, and the compiled path is tested against it. To give the same results as
Hugging Face's `tokenizers`, it follows that library's logic. Comments call that library "the
reference".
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

# Sorted, disjoint spans of characters. An added token that overlaps one is encoded as ordinary
# text.
PlainSpans = Sequence[tuple[int, int]]
# This value is recognized by identity, and has its own meaning: every special token is ordinary
# text, and the other added tokens still match.
ALL_PLAIN: PlainSpans = ((0, sys.maxsize),)
# The concatenated ids of several texts, and the number of ids that each text has.
FlatIds = tuple["array[int]", "array[int]"]
# A function that returns a text's ids as an IdArray, or None if the text needs `Pipeline.ids`.
Shortcut = Callable[[str], "array[int] | None"]

_CACHED_WORDS = 2**15
_LONGEST_CACHED_WORD = 64


@dataclass
class AlignedTokens:
    """One text's tokens as parallel arrays: ids, offsets in characters, and word indexes."""

    ids: "array[int]" = field(default_factory=partial(array, "i"))
    starts: "array[int]" = field(default_factory=partial(array, "i"))
    ends: "array[int]" = field(default_factory=partial(array, "i"))
    words: "array[int]" = field(default_factory=partial(array, "i"))
    # By token index, the strings that come from the text and not from the vocabulary. An added
    # token that includes the whitespace beside it is an example.
    spellings: dict[int, str] = field(default_factory=dict)


def check_text(text: object) -> None:
    """Raise InputError unless the text is a str that can be encoded as UTF-8."""
    if not isinstance(text, str):
        raise InputError(f"text must be a str, not {type(text).__name__}")
    try:
        text.encode()
    except UnicodeEncodeError as error:
        raise InputError(f"the text has a lone surrogate at index {error.start}") from None


def _overlaps(plain: PlainSpans, start: int, end: int) -> bool:
    index = bisect_right(plain, start, key=itemgetter(1))
    return index < len(plain) and plain[index][0] < end


class Pipeline:
    """Turns text into tokens, without truncation or post-processing."""

    # What encoding one character costs a budget, in rough microseconds.
    character_cost = 2.0
    # Whether long texts are encoded without the GIL, so that more threads are faster.
    frees_the_gil = False
    # The size of each thread's cache for `prompt_ids`. Only the compiled path has that cache.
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
        """Return the text after the normalizer, ignoring added tokens."""
        check_text(text)
        return "".join(run_on_text(self.normalizer, text))

    def words(self, text: str) -> list[str]:
        """Return the normalized and pre-tokenized words, ignoring added tokens.

        For GPT-2, "Green tea" gives `["Green", "Ġtea"]`.
        """
        check_text(text)
        return run_on_text([*self.normalizer, *self.pre_tokenizer], text)

    def ids(self, text: str, plain: PlainSpans = (), random: Random | None = None) -> "array[int]":
        """Return the text's ids. `random` is for a model that samples, such as BPE with dropout."""
        ids = array("i")
        for _, tokens, _ in self._tokenize(text, plain, random):
            ids.extend(map(itemgetter(0), tokens))
        return ids

    def prompt_ids(self, text: str, plain: PlainSpans = ()) -> "array[int]":
        """Return the same as `ids`, for a chat prompt whose text is likely to be sent again."""
        return self.ids(text, plain)

    def shortcut(
        self, plain: PlainSpans, before: "array[int]", after: "array[int]"
    ) -> Shortcut | None:
        """Return a faster function for a text's ids between `before` and `after`, or None."""
        return None

    def flat_ids(
        self, texts: Sequence[str], plain: PlainSpans, before: "array[int]", after: "array[int]"
    ) -> FlatIds:
        """Return all the texts' ids, with `before` and `after` around each, and their counts."""
        ids, lengths = array("i"), array("i")
        for text in texts:
            ids += (own := before + self.ids(text, plain) + after)
            lengths.append(len(own))
        return ids, lengths

    def packed_ids(
        self, utf8: memoryview, offsets: memoryview, before: "array[int]", after: "array[int]"
    ) -> FlatIds | None:
        """Return `flat_ids` for texts that are concatenated in one buffer, as in an Arrow array.

        The texts must be valid UTF-8, and special tokens in them are encoded as ordinary text. None
        means that the caller must convert the texts to str and call `flat_ids`.
        """
        return None

    def tokens(
        self, text: str, plain: PlainSpans = (), random: Random | None = None
    ) -> AlignedTokens:
        """Return the text's ids together with their offsets and word indexes."""
        result = AlignedTokens()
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
        self, text: str, plain: PlainSpans, random: Random | None
    ) -> Iterator[tuple[Piece, list[Token], bool]]:
        """Yield each word with its tokens, and whether the word is an added token."""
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

    def _segments(self, text: str, plain: PlainSpans) -> Iterator[tuple[Piece, int | None]]:
        """Yield each added token with its id, and the normalized text between them with None."""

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
