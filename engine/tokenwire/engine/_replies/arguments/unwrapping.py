r"""Removes the extra layer in which a model sometimes wraps its arguments.

Both `"{\"cups\": 2}"` and `{"arguments": {"cups": 2}}` give `{"cups": 2}`.
"""

import json
from itertools import islice
from typing import Any

from tokenwire.engine._replies.cursor import Malformed, Sink
from tokenwire.engine._replies.schemas import Schema
from tokenwire.engine._replies.text_buffer import TextBuffer

_WRAPPING_KEYS = ("arguments", "parameters", "properties", "input")
_LONGEST_START = 24
# Held arguments are parsed in a single step, so the number of their values is limited.
_MOST_VALUES = 30_000


class Unwrapper:
    """Passes on the arguments' JSON as it arrives, but holds it back if it may be wrapped."""

    def __init__(self, schema: Schema, write: Sink, *, is_marked: bool) -> None:
        """Without `is_marked`, a JSON schema in place of the arguments is refused.

        Such text is a tool's definition, and not a call.
        """
        self._schema, self._write = schema, write
        self._may_be_definition = not is_marked and not schema.declares("properties")
        # The first characters, without white space.
        self._start = ""
        # None once the arguments are known not to be wrapped.
        self._held: TextBuffer | None = TextBuffer()
        # A tool that declares no keys may take any, so only an empty wrapper is removed for it.
        self._keys = [key for key in _WRAPPING_KEYS if not schema.declares(key)]
        starts = [f'{{"{key}"' for key in self._keys] if schema.declares_keys else []
        self._starts = [*starts, '{"arguments":{}}']
        if self._may_be_definition:
            self._starts += '{"type":"object"', '{"properties"'

    @property
    def size(self) -> int:
        """The bytes that are held back, which `close` will have to parse."""
        return len(self._held or ())

    def add(self, text: str) -> bool | None:
        """Take the next piece of the arguments' JSON. This is a `Sink`."""
        if self._held is None:
            return self._write(text)
        self._held.add(text)
        self._start = start = (self._start + "".join(text.split()))[:_LONGEST_START]
        may_be_wrapped = any(start.startswith(s) or s.startswith(start) for s in self._starts)
        if start.startswith("{") and not may_be_wrapped:
            self.flush()
        return None

    def flush(self) -> None:
        """Pass on all the text that is held back, without unwrapping it."""
        if self._held is not None:
            self._write(str(self._held))
            self._held = None

    def close(self) -> None:
        """Unwrap and pass on any held text. Raises Malformed if it is not a call's arguments."""
        if self._held is None:
            return
        text = str(self._held)
        if sum(map(text.count, "[{,")) <= _MOST_VALUES:
            self._held = TextBuffer(self._unwrapped(text))
        elif not self._start.startswith("{"):
            raise Malformed
        self.flush()

    def _unwrapped(self, text: str) -> str:
        text, arguments = _object_in(text)
        if arguments is None or self._is_schema(arguments):
            raise Malformed
        if len(arguments) > 1 or not any(key in arguments for key in self._keys):
            return text
        inner_text, inner = _object_in(text.partition(":")[2].rpartition("}")[0].strip())
        if inner is None:
            return text
        has_own_keys = any(map(self._schema.declares, islice(inner, 16)))
        return inner_text if has_own_keys or arguments == {"arguments": {}} else text

    def _is_schema(self, arguments: dict[str, Any]) -> bool:
        is_like_one = arguments.get("type") == "object" and "properties" in arguments
        return is_like_one and self._may_be_definition


def _object_in(text: str) -> tuple[str, dict[str, Any] | None]:
    """Return the text and the value of a JSON object, which may be encoded in a JSON string.

    The value is None if the text is neither an object nor such a string.
    """
    try:
        value = json.loads(text)
        if value is None or isinstance(value, str):
            text = (value or "").strip() or "{}"
            value = json.loads(text.encode(), parse_constant=int)  # `int` refuses NaN.
    except (ValueError, RecursionError):
        return text, None
    return text, value if isinstance(value, dict) else None
