"""Makes and recognizes the ids that we give to tool calls.

A model's own id cannot identify a call, because two samples can give different calls the same id.
"""

import hashlib
import re
import secrets

# Mistral's templates take only ids of this length.
SHORT_ID = 9
_SHORT = re.compile(f"[A-Za-z0-9]{{{SHORT_ID}}}")
_FRESH = re.compile(f"call_[0-9a-f]{{24}}(?:_({_SHORT.pattern}))?")


def fresh_call_id(written: str | None = None) -> str:
    """Return a random id that no other call has, such as `call_` and 24 hexadecimal digits.

    If `written` is a nine-character id that the model wrote, the fresh id ends with it. A
    conversation that is rendered again from its messages can then still show the model's id.
    """
    suffix = f"_{written}" if written and _SHORT.fullmatch(written) else ""
    return f"call_{secrets.token_hex(12)}{suffix}"


def is_fresh(id: str) -> bool:
    """Return whether an id has the form that `fresh_call_id` gives."""
    return bool(_FRESH.fullmatch(id))


def shortened(id: str) -> str:
    """Return an id of nine characters, such as `3d62e741f` for `call_abc123`.

    An id that already has nine characters is unchanged, and a fresh id that ends with the model's
    own id gives that one. Any other id gives the first nine characters of its hash.
    """
    if len(id) == SHORT_ID:
        return id
    if (fresh := _FRESH.fullmatch(id)) and fresh[1]:
        return fresh[1]
    return hashlib.sha256(id.encode(errors="replace")).hexdigest()[:SHORT_ID]
