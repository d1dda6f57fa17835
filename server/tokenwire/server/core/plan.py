"""One set of EncodeOptions, ready to apply: what it costs, and the bytes that it makes."""

from array import array
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from tokenwire.engine import Encoding, InputError, Tokenizer
from tokenwire.engine.unstable import Column, column, encoder, overflow_size
from tokenwire.server.errors import check_reply_size
from tokenwire.server.rpc.messages import choice, encode_keywords, sides
from tokenwire.server.rpc.wire import header, packed
from tokenwire.v1 import tokenizer_pb2 as pb

_COLUMNS: dict[pb.Field.ValueType, tuple[Column, ...]] = {
    pb.FIELD_TOKENS: (),
    pb.FIELD_OFFSETS: ("offset_starts", "offset_ends"),
    pb.FIELD_TYPE_IDS: ("type_ids",),
    pb.FIELD_WORD_IDS: ("word_ids",),
    pb.FIELD_SEQUENCE_IDS: ("sequence_ids",),
    pb.FIELD_SPECIAL_TOKENS_MASK: ("special_tokens_mask",),
    pb.FIELD_ATTENTION_MASK: ("attention_mask",),
    pb.FIELD_OVERFLOWING: (),
}
_ALIGNED = {pb.FIELD_TOKENS, pb.FIELD_OFFSETS, pb.FIELD_WORD_IDS}
_TRUNCATED = pb.Encoding(truncated=True).SerializeToString()
# The same in every reply that holds encodings.
_ENCODINGS = pb.EncodeBatchResponse.ENCODINGS_FIELD_NUMBER
_IDS = pb.Encoding.IDS_FIELD_NUMBER

# A window takes far more memory to build than bytes to send, so each is charged this on top.
_WINDOW_BYTES = 256
# A tag, a length and one character: the least that a token's spelling takes.
_SPELLING_BYTES = 3

# Rough microseconds, erring high. They only decide where work runs and how it is cut.
PYTHON_BYTE_COST = 2.0
_KERNEL_BYTE_COST = 0.05
_COLUMN_COST = 4.0
_PADDING_BYTE_COST = 0.01


class Extent(NamedTuple):
    """How large some encodings are, overflow windows included if they were asked for."""

    longest: int
    windows: int
    tokens: int


class Plan:
    def __init__(self, tokenizer: Tokenizer, options: pb.EncodeOptions, max_reply: int) -> None:
        fields = set(options.fields)
        names: list[Column] = ["ids"]
        for field in sorted(fields):
            names += choice(_COLUMNS, field, "an entry of fields")
        numbers = pb.Encoding.DESCRIPTOR.fields_by_name
        self._columns = [(numbers[name].number, name) for name in names]
        self._spelt = pb.FIELD_TOKENS in fields
        self._token_bytes = 4 * len(names) + _SPELLING_BYTES * self._spelt
        self._max_reply = max_reply

        aligned = bool(fields & _ALIGNED)
        self._encoder = encoder(tokenizer, aligned=aligned, **encode_keywords(options))
        self.overflows = pb.FIELD_OVERFLOWING in fields and self._encoder.truncation is not None
        padding = self._encoder.padding
        self.pads_to_longest = padding is not None and padding.length is None

        self._is_bare = not fields and self._encoder.only_wraps

        self.item_cost = _COLUMN_COST * (2 + len(names))
        self.byte_cost = PYTHON_BYTE_COST
        if tokenizer.compiled:
            self.byte_cost = _KERNEL_BYTE_COST * (1 + aligned + 2 * self._spelt)

    def padding_cost(self, count: int, longest: int) -> float:
        return _PADDING_BYTE_COST * count * self._encoder.padded_length(longest) * self._token_bytes

    def check_size(self, count: int, extent: Extent) -> None:
        """Refuse a reply of `count` encodings that cannot fit, before any of it is built."""
        padded = (count + extent.windows) * self._encoder.padded_length(extent.longest)
        size = max(extent.tokens, padded) * self._token_bytes + extent.windows * _WINDOW_BYTES
        check_reply_size(size, self._max_reply)

    def encode(self, inputs: Iterable[pb.Input], first: int | None) -> list[Encoding]:
        """`first` is the first input's index in its batch, or None if there is no batch."""
        encode = self._encoder.encode
        encodings = []
        try:
            for item in inputs:
                encodings.append(encode(*sides(item)))
        except InputError as error:
            if first is None:
                raise
            raise InputError(f"inputs[{first + len(encodings)}]: {error}") from None
        return encodings

    def measure(self, encodings: Sequence[Encoding]) -> Extent:
        lengths = list(map(len, encodings))
        windows, tokens = 0, sum(lengths)
        if self.overflows:
            for encoding in encodings:
                more_windows, more_tokens = overflow_size(encoding)
                windows += more_windows
                tokens += more_tokens
        return Extent(max(lengths, default=0), windows, tokens)

    def reply(
        self, inputs: Sequence[pb.Input], first: int | None, longest: int = 0
    ) -> tuple[bytes, int]:
        """The serialized reply, and its tokens less padding. `longest` is the whole batch's."""
        if reply := self.bare_reply(inputs):
            return reply
        encodings = self.encode(inputs, first)
        extent = self.measure(encodings)
        if longest > extent.longest:
            extent = extent._replace(longest=longest)
        self.check_size(len(encodings), extent)
        if length := self._encoder.padded_length(extent.longest):
            encodings = [self._encoder.pad(encoding, length) for encoding in encodings]
        return b"".join(self._frame(_ENCODINGS, encodings)), extent.tokens

    def bare_reply(self, inputs: Sequence[pb.Input]) -> tuple[bytes, int] | None:
        """The commonest request, ids of plain texts, needs no Encoding. None for any other."""
        if not self._is_bare:
            return None
        pieces: list[bytes | array[int]] = []
        tokens = 0
        for item in inputs:
            text = item.text
            if item.WhichOneof("second") or (not text and item.HasField("words")):
                return None
            try:
                ids = self._encoder.ids(text)
            except InputError:
                return None  # the usual way names the input
            tokens += len(ids)
            inner = header(_IDS, 4 * len(ids))
            pieces += header(_ENCODINGS, len(inner) + 4 * len(ids)), inner, ids
        check_reply_size(4 * tokens, self._max_reply)
        return b"".join(pieces), tokens

    def _frame(self, number: int, encodings: Iterable[Encoding]) -> list[bytes]:
        pieces = []
        total = 0
        for encoding in encodings:
            fields = [packed(field, column(encoding, name)) for field, name in self._columns]
            if self._spelt:
                check_reply_size(total + sum(map(len, encoding.tokens)), self._max_reply)
                fields.append(pb.Encoding(tokens=encoding.tokens).SerializeToString())
            if encoding.truncated:
                fields.append(_TRUNCATED)
                if self.overflows:
                    fields += self._frame(
                        pb.Encoding.OVERFLOWING_FIELD_NUMBER, encoding.overflowing
                    )
            size = sum(map(len, fields))
            total += size
            pieces.append(header(number, size))
            pieces += fields
        return pieces
