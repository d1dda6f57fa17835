"""The settings that can differ from one call to the next without a new engine."""

from typing import Any, NamedTuple, Self


class Settings(NamedTuple):
    add_special_tokens: bool
    split_special_tokens: bool
    # As JSON.
    post_processor: bytes
    # The items of the backend's dictionaries of these names. They are empty when it has none.
    truncation: tuple[tuple[str, Any], ...]
    padding: tuple[tuple[str, Any], ...]

    @classmethod
    def of(cls, backend: Any, add_special_tokens: bool) -> Self:
        processor = backend.post_processor
        return cls(
            add_special_tokens,
            backend.encode_special_tokens,
            b"null" if processor is None else processor.__getstate__(),
            tuple((backend.truncation or {}).items()),
            tuple((backend.padding or {}).items()),
        )
