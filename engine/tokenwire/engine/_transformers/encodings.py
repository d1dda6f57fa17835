"""Makes real `tokenizers.Encoding` objects for a batch that the engine encoded.

Most callers never look at these objects, so each is made when it is first read. The engine finds
the tokens, and `tokenizers` truncates, post-processes and pads them. So overflow windows, sequence
ids and methods such as `char_to_token` are exactly those of `tokenizers`. The backend itself is not
used, since it may have been changed after the call.
"""

from collections.abc import Callable, Sequence
from typing import Any

import msgspec
import tokenizers

from tokenwire.engine._encoding.batches import Input
from tokenwire.engine._encoding.encoder import Encoder
from tokenwire.engine._encoding.side import ReadSettings, Side, Text
from tokenwire.engine._errors import UnsupportedError
from tokenwire.engine._transformers.settings import CallSettings

_NO_VOCABULARY = b'{"model":{"type":"WordLevel","vocab":{},"unk_token":""},"post_processor":%s}'


class LazyEncodings(Sequence[Any]):
    """A sequence that makes each of a batch's encodings on first use. It pickles as a list."""

    def __init__(self, inputs: list[Input], make: Callable[[Input], Any]) -> None:
        self._inputs, self._make = inputs, make
        self._made: dict[int, Any] = {}

    def __len__(self) -> int:
        return len(self._inputs)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return [self[each] for each in range(len(self))[index]]
        item, place = self._inputs[index], range(len(self))[index]
        if place not in self._made:
            self._made.setdefault(place, self._make(item))
        return self._made[place]

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (list(self),)


class BackendPostProcessor:
    """Truncates, post-processes and pads tokens as a backend with these settings would.

    It uses a `tokenizers.Tokenizer` that has the same post-processor and no vocabulary.
    """

    def __init__(self, settings: CallSettings) -> None:
        self._add_special_tokens = add = settings.add_special_tokens
        self._padding = dict(settings.padding)
        empty = tokenizers.Encoding()
        try:
            self._tokenizer: Any = tokenizers.Tokenizer.from_buffer(
                _NO_VOCABULARY % settings.post_processor
            )
            # What `n_sequences` is for one text and for a pair. It depends on the post-processor.
            self.n_sequences: list[int] = [
                self._tokenizer.post_process(empty, pair, add).n_sequences for pair in (None, empty)
            ]
            if settings.truncation:
                self._tokenizer.enable_truncation(**dict(settings.truncation))
        except Exception as error:  # `tokenizers` raises nothing narrower.
            raise UnsupportedError(str(error)) from None

    def encoding(self, encoder: Encoder, padded_length: int, item: Input) -> Any:
        """Return the `tokenizers.Encoding` of one text or pair."""
        texts = item if isinstance(item, tuple) else (item,)
        sides = [_bare_encoding(text, encoder.reading, place) for place, text in enumerate(texts)]
        encoding = self._tokenizer.post_process(*sides, add_special_tokens=self._add_special_tokens)
        if self._padding:
            names = "direction", "pad_id", "pad_type_id", "pad_token"
            encoding.pad(padded_length, **{name: self._padding[name] for name in names})
        return encoding


def _bare_encoding(text: Text, reading: ReadSettings, type_id: int) -> Any:
    """Return one text's tokens as the backend has them before it truncates."""
    side = Side(text, reading, None)
    tokens, count = side.tokens, len(side.ids)
    state = {
        "ids": side.ids.tolist(),
        "type_ids": [type_id] * count,
        "tokens": side.token_strings(0, count),
        "words": tokens.words.tolist(),
        "offsets": list(zip(tokens.starts, tokens.ends, strict=True)),
        "special_tokens_mask": [0] * count,
        "attention_mask": [1] * count,
        "overflowing": [],
        "sequence_ranges": {},
    }
    # Unpickling is the only way to fill in an Encoding from Python.
    encoding: Any = tokenizers.Encoding()
    encoding.__setstate__(msgspec.json.encode(state))
    return encoding
