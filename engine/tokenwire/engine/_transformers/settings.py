"""Holds the settings that can change from one call to the next without needing a new engine."""

from typing import Any, NamedTuple, Self


class CallSettings(NamedTuple):
    """A backend's settings at the time of one call, as a value that can be a cache key."""

    add_special_tokens: bool
    split_special_tokens: bool
    # The post-processor's JSON.
    post_processor: bytes
    # The items of the backend's dictionaries with these names. Each is empty if that feature is
    # off.
    truncation: tuple[tuple[str, Any], ...]
    padding: tuple[tuple[str, Any], ...]

    @classmethod
    def of(cls, backend: Any, add_special_tokens: bool) -> Self:
        """Read the backend's current settings."""
        processor = backend.post_processor
        return cls(
            add_special_tokens,
            backend.encode_special_tokens,
            b"null" if processor is None else processor.__getstate__(),
            tuple((backend.truncation or {}).items()),
            tuple((backend.padding or {}).items()),
        )
