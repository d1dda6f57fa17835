"""Carrying reasoning in a field that a caller does not read, and sends back as it is.

Anthropic has `signature` for that, and OpenAI `encrypted_content`. Nothing is stored here, so the
field holds the text itself. It is encoded, and not encrypted.
"""

import base64

_PREFIX = "tokenwire:"


def encode_reasoning(reasoning: str) -> str:
    return _PREFIX + base64.b64encode(reasoning.encode()).decode()


def decode_reasoning(field: str | None) -> str:
    """Return the reasoning, or nothing if the field was written by another provider."""
    if not field or not field.startswith(_PREFIX):
        return ""
    try:
        return base64.b64decode(field.removeprefix(_PREFIX)).decode()
    except ValueError:
        return ""
