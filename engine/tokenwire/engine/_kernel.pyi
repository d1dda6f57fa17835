"""The C kernel. Its sources are in engine/kernel, and `_pipeline` makes its tables."""

from array import array
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Literal

from typing_extensions import Buffer

_Column = array[int]
_Strings = tuple[bytes, bytes]
_Plain = Literal[True] | bytes | None

# The headers say what these mean.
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
    """Each method returns None for what it leaves to the general path: that includes anything
    that is not a str, and text with a lone surrogate.

    `plain` says which added tokens are only text: none, every special one, or those that overlap
    some spans of characters, given in order as 32-bit starts and ends.
    """

    def __new__(
        cls,
        program: tuple[object, ...],
        ask: Callable[[int, bytes], bytes],
        settle: Callable[[int], int],
        most_caches: int,
        /,
    ) -> Kernel: ...
    def ids(self, text: str, plain: _Plain, /) -> _Column | None: ...
    def cached_ids(self, text: str, plain: _Plain, cache_bytes: int, /) -> _Column | None:
        """The same, through a cache of the text between added tokens if `cache_bytes` is not 0."""

    def wrapped_ids(
        self, kind: type[_Column], plain: _Plain, before: bytes, after: bytes, text: str, /
    ) -> _Column | None:
        """The text's ids between `before` and `after`, in a subclass of array."""

    def flat_ids(
        self, texts: tuple[str, ...], plain: _Plain, before: bytes, after: bytes, /
    ) -> tuple[_Column, _Column] | None: ...
    def packed_ids(
        self, utf8: memoryview, offsets: memoryview, plain: _Plain, before: bytes, after: bytes, /
    ) -> tuple[_Column, _Column] | None:
        """`flat_ids` for texts that lie end to end. It checks the offsets, and trusts the UTF-8."""

    def tokens(
        self, text: str, plain: _Plain, /
    ) -> tuple[_Column, _Column, _Column, _Column, dict[int, str]] | None: ...
    def words(self, text: str, plain: _Plain, /) -> list[str] | None: ...

def gather(table: _Column, indexes: _Column) -> _Column: ...
def select(flags: bytes, values: _Column) -> _Column: ...
def positions(text: str, utf16: bool) -> _Column: ...
def trim(
    starts: _Column, ends: _Column, leading: _Column, trailing: _Column, keep_prefix_space: bool
) -> None: ...
def decimals(values: _Column, /) -> bytearray: ...
def look_up(owner: Any, key: str, ask: Callable[[Any, str], Any], /, *stand_in: Any) -> Any: ...
def take_texts(texts: Iterable[str], most: int, extra: int, /) -> tuple[list[str], int]: ...

class ByteTable:
    """Each id's bytes. Tokens come with a byte for each: IS_ABSENT, IS_SPECIAL and IS_VERBATIM."""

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
        """Returns None unless the ids are a list of int, or a flat array of 32 or 64 bits each."""

    def start(self) -> int: ...
    def feed(
        self, state: int, ids: list[int], skip_special: bool, settles: bool, /
    ) -> tuple[int, str]: ...
    def token_bytes(self, id: int, /) -> bytes | None: ...

class Matcher:
    def __new__(cls, *strings: bytes) -> Matcher: ...

# _decoding/fast_path.py describes these.
FastPath: Any
take_each: Any

def strings(texts: Sequence[str | None], /) -> _Strings:
    """The texts' UTF-8 end to end and padded, and their offsets. None counts as empty."""

def replaced(texts: _Strings, old: bytes, new: bytes, /) -> _Strings: ...
def unspelt(texts: _Strings, /) -> _Strings:
    """Each text as the bytes that it stands for, or empty unless it is in ByteLevel's alphabet."""

def reread_scores(json: bytes, scores: array[float], powers_of_ten: array[float], /) -> None: ...
def listed_merges(vocabulary: Buffer, count: int, merges: Buffer, /) -> _Column | None: ...
def merge_pairs(tokens: list[str | None], ids: Buffer, /) -> list[tuple[str, str]]: ...
def possible_merges(tokens: tuple[bytes, bytes], ids: bytes, ranks: bytes | None, /) -> _Column: ...
def use_vectors(wanted: bool, /) -> bool:
    """Choose between vector and portable loops. Returns whether vectors are now in use."""
