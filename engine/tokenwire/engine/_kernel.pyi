"""The interface of the C kernel. Its sources are in engine/kernel.

`_pipeline` and `_decoding` make the tables that the kernel runs. engine/kernel/program.h, decode.h
and stream.h describe those tables.
"""

from array import array
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Literal

from typing_extensions import Buffer

_Column = array[int]
_Strings = tuple[bytes, bytes]
_Plain = Literal[True] | bytes | None

# The headers in engine/kernel explain these constants.
TABLE_VERSION: int
PADDING: int
NO_ID: int
NO_RANK: int
ID_MASK: int
CUT: int
DROP: int
CONTINUATION_CLASS: int
CHAR_MAP: int
NORMAL_FORM: int
CHARSMAP: int
REPLACE: int
PREFIX: int
SPLIT: int
SPELL: int
ASKED_REPLACE: int
ASKED_SPLIT: int
END_OF_PIECE: int
HAS_CONTRACTIONS: int
IS_LIKE_LLAMA3: int
GROUPS_DIGITS: int
CUTS_AT_CAPITALS: int
ATTACHES_SLASHES: int
ISOLATES_DIGITS: int
BINDS_PREVIOUS: int
BINDS_NEXT: int
PADDED: int
NEW_GRAPHEME: int
SPECIAL: int
SINGLE_WORD: int
LSTRIP: int
RSTRIP: int
IS_SPACE: int
IS_WORD: int
BPE: int
WORD_PIECE: int
WORD_LEVEL: int
UNIGRAM: int
AS_TEXT: int
AS_ALPHABET: int
AS_BYTE_TOKENS: int
IS_ABSENT: int
IS_SPECIAL: int
IS_VERBATIM: int
WATCHES_STOPS: int
KEEPS_TEXT: int
TRIMS_END: int
ESCAPES_TEXT: int
IS_SILENT: int
MATCHED_START: int

class Kernel:
    """Encodes text with one tokenizer's tables.

    Each method returns None for input that it leaves to the general path. That includes anything
    that is not a str, and text with a lone surrogate.

    `plain` says which added tokens are encoded as ordinary text. None means none of them, and True
    means every special token. Bytes hold sorted spans of characters, as 32-bit starts and ends, and
    mean the added tokens that overlap a span.
    """

    def __new__(
        cls,
        program: tuple[object, ...],
        ask: Callable[[int, bytes], bytes],
        settle: Callable[[int], int],
        most_caches: int,
        /,
    ) -> Kernel:
        """Build a kernel from the tables in `program`.

        The kernel calls `ask` for a fallback, and `settle` to report its work. It keeps the word
        caches of up to `most_caches` threads. See `_pipeline/compiled.py`.
        """

    def ids(self, text: str, plain: _Plain, /) -> _Column | None:
        """Return the text's ids."""

    def cached_ids(self, text: str, plain: _Plain, cache_bytes: int, /) -> _Column | None:
        """Return the text's ids, caching the text between added tokens unless the size is 0."""

    def wrapped_ids(
        self, kind: type[_Column], plain: _Plain, before: bytes, after: bytes, text: str, /
    ) -> _Column | None:
        """Return the text's ids between `before` and `after`, in an array of type `kind`."""

    def flat_ids(
        self, texts: tuple[str, ...], plain: _Plain, before: bytes, after: bytes, /
    ) -> tuple[_Column, _Column] | None:
        """Return all the texts' ids in one array, and the number of ids that each text has.

        Each text's ids have those in `before` and `after` around them.
        """

    def packed_ids(
        self, utf8: memoryview, offsets: memoryview, plain: _Plain, before: bytes, after: bytes, /
    ) -> tuple[_Column, _Column] | None:
        """Do what `flat_ids` does, for texts that are concatenated in one buffer.

        The offsets are checked, but the UTF-8 is trusted to be valid.
        """

    def tokens(
        self, text: str, plain: _Plain, /
    ) -> tuple[_Column, _Column, _Column, _Column, dict[int, str]] | None:
        """Return the fields of the text's `AlignedTokens`."""

    def words(self, text: str, plain: _Plain, /) -> list[str] | None:
        """Return the text's normalized and pre-tokenized words, ignoring added tokens."""

# `PythonLoops` in _encoding/loops.py documents these five.
def gather(table: _Column, indexes: _Column) -> _Column: ...
def select(flags: bytes, values: _Column) -> _Column: ...
def positions(text: str, utf16: bool) -> _Column: ...
def trim(
    starts: _Column, ends: _Column, leading: _Column, trailing: _Column, keep_prefix_space: bool
) -> None: ...
def decimals(values: _Column, /) -> bytearray: ...

# `PythonSteps` in _template/jinja/steps.py documents these two.
def look_up(owner: Any, key: str, ask: Callable[[Any, str], Any], /, *stand_in: Any) -> Any: ...
def take_texts(texts: Iterable[str], most: int, extra: int, /) -> tuple[list[str], int]: ...

class ByteTable:
    """The bytes that each id decodes to. `_decoding/compiled.py` builds the table.

    Each token comes with a byte of flags: IS_ABSENT, IS_SPECIAL and IS_VERBATIM.
    """

    def __new__(
        cls,
        tokens: tuple[_Strings, bytes],
        first_tokens: tuple[_Strings, bytes] | None,
        reading: int,
        space_mark: bytes,
        stripped_byte: int,
        strip_count: int,
        /,
    ) -> ByteTable: ...
    def decode(self, ids: object, skip_special: bool, /) -> str | None:
        """Return the text, or None unless `ids` is a list of int or a flat int32 or int64 array."""

    def start(self) -> int:
        """Return the decoder's state at the start of a text."""

    def feed(
        self, state: int, ids: list[int], skip_special: bool, settles: bool, /
    ) -> tuple[int, str]:
        """Decode more ids, and return the next state and their text.

        With `settles`, an unfinished character at the end becomes U+FFFD.
        """

    def token_bytes(self, id: int, /) -> bytes | None:
        """Return the bytes that an id adds in the middle of a text, or None for an unknown id."""

class Matcher:
    """An automaton that watches a stream's text for any of some strings."""

    def __new__(cls, *strings: bytes) -> Matcher: ...

# _decoding/fast_path.py describes these.
FastPath: Any
take_each: Any

def strings(texts: Sequence[str | None], /) -> _Strings:
    """Return the texts' concatenated and padded UTF-8, and their offsets. None counts as ""."""

def replaced(texts: _Strings, old: bytes, new: bytes, /) -> _Strings:
    """Replace `old` with `new` in each of the texts."""

def unspelt(texts: _Strings, /) -> _Strings:
    """Convert each text from ByteLevel's alphabet to bytes. Any other text becomes empty."""

def reread_scores(json: bytes, scores: array[float], powers_of_ten: array[float], /) -> None:
    """Change the scores in place to what `tokenizers` reads from `json`, their JSON array."""

def listed_merges(vocabulary: Buffer, count: int, merges: Buffer, /) -> _Column | None:
    """Return the left, right and merged id of each merge, given the JSON of a BPE model's parts.

    `count` is the size of the vocabulary. None means that Python must read these merges itself.
    """

def merge_pairs(tokens: list[str | None], ids: Buffer, /) -> list[tuple[str, str]]:
    """Return the left and right token of each merge, given three ids for each."""

def possible_merges(tokens: tuple[bytes, bytes], ids: bytes, ranks: bytes | None, /) -> _Column:
    """Return the left, right and merged id for every way to make a token from two others."""

def use_vectors(wanted: bool, /) -> bool:
    """Choose between vector and portable loops, and return whether the vector ones are in use."""
