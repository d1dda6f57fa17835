"""Carries reasoning in an opaque field, which a caller sends back unchanged.

Anthropic has `signature` for that, and OpenAI has `encrypted_content`. The server stores nothing,
so the field holds the text itself. That text is only encoded, and is not encrypted.
"""

import base64

_PREFIX = "tokenwire:"


def encode_reasoning(reasoning: str) -> str:
    """Return the opaque field for some reasoning: `Hm` gives `tokenwire:SG0=`."""
    return _PREFIX + base64.b64encode(reasoning.encode()).decode()


def decode_reasoning(field: str | None) -> str:
    """Return the reasoning in an opaque field, or nothing if another provider wrote the field."""
    if not field or not field.startswith(_PREFIX):
        return ""
    try:
        return base64.b64decode(field.removeprefix(_PREFIX)).decode()
    except ValueError:
        return ""
