"""Taking off what a model wraps its arguments in.

Both `"{\\"cups\\": 2}"` and `{"arguments": {"cups": 2}}` give `{"cups": 2}`.
"""

import json
from itertools import islice
from typing import Any

from tokenwire.engine._replies.cursor import Malformed, Sink
from tokenwire.engine._replies.held import Held
from tokenwire.engine._replies.schemas import Schema

_WRAPPING_KEYS = ("arguments", "parameters", "properties", "input")
_LONGEST_START = 16


class Unwrapper:
    """Passes on the arguments' JSON as it comes, unless its start shows that it may be wrapped."""

    def __init__(self, schema: Schema, write: Sink) -> None:
        self._schema, self._write = schema, write
        self._keys = [key for key in _WRAPPING_KEYS if not schema.declares(key)]
        # The first characters, without white space.
        self._start = ""
        # None once the arguments are known not to be wrapped.
        self._held: Held | None = Held()

    def add(self, text: str) -> None:
        if self._held is None:
            self._write(text)
            return
        self._held.add(text)
        self._start = start = (self._start + "".join(text.split()))[:_LONGEST_START]
        wrapped = (f'{{"{key}"' for key in self._keys)
        if start[:1] == "{" and not any(
            each[: len(start)] == start[: len(each)] for each in wrapped
        ):
            self.flush()

    def flush(self) -> None:
        """Pass on all that is held, as it is."""
        if self._held is not None:
            self._write(str(self._held))
            self._held = None

    def close(self) -> None:
        """Raises Malformed if what was given is not an object, and does not wrap one."""
        if self._held is None:
            return
        text, arguments = _object_in(str(self._held))
        if arguments is None:
            raise Malformed
        if len(arguments) == 1 and arguments.keys() <= set(self._keys):
            inner_text, inner = _object_in(text.partition(":")[2].rpartition("}")[0].strip())
            # A tool may take keys that it does not declare, so the inner ones must be its own.
            if any(map(self._schema.declares, islice(inner or (), 16))) or {} in arguments.values():
                text = inner_text
        self._held = Held(text)
        self.flush()


def _object_in(text: str) -> tuple[str, dict[str, Any] | None]:
    """Return the JSON object that the text is, or that it holds as a string, and its value."""
    try:
        value = json.loads(text)
        if value is None or isinstance(value, str):
            text = (value or "").strip() or "{}"
            value = json.loads(text.encode(), parse_constant=int)  # which refuses NaN
    except (ValueError, RecursionError):
        return text, None
    return text, value if isinstance(value, dict) else None
