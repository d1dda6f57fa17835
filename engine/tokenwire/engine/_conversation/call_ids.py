"""The ids that we give to calls, since two samples can begin the same call with the same id."""

import hashlib
import re
import secrets

# The only length that Mistral's templates take.
SHORT_ID = 9
_SHORT = re.compile(f"[A-Za-z0-9]{{{SHORT_ID}}}")
_FRESH = re.compile(f"call_[0-9a-f]{{24}}(?:_({_SHORT.pattern}))?")


def fresh_call_id(written: str | None = None) -> str:
    """Return an id that no other call has.

    If the model has written a short id of its own, the fresh one ends with that. So a conversation
    that is rendered again from its messages still shows the model's id.
    """
    suffix = f"_{written}" if written and _SHORT.fullmatch(written) else ""
    return f"call_{secrets.token_hex(12)}{suffix}"


def is_fresh(id: str) -> bool:
    return bool(_FRESH.fullmatch(id))


def shortened(id: str) -> str:
    """Return nine characters for an id: the model's own if it has them, or else of its hash."""
    if len(id) == SHORT_ID:
        return id
    if (fresh := _FRESH.fullmatch(id)) and fresh[1]:
        return fresh[1]
    return hashlib.sha256(id.encode(errors="replace")).hexdigest()[:SHORT_ID]
