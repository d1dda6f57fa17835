"""GPT-2's byte-level alphabet, which represents each of the 256 bytes by a visible character."""

from codecs import charmap_decode
from itertools import count

_VISIBLE = {*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)}
_spare = count(0x100)

BYTE_CHARS = "".join(chr(byte if byte in _VISIBLE else next(_spare)) for byte in range(256))
"""The character for each byte, indexed by the byte's value: `BYTE_CHARS[0x20]` is "Ġ"."""


def spell(content: bytes) -> str:
    """Write bytes in the byte-level alphabet: `b" tea"` becomes "Ġtea"."""
    return charmap_decode(content, "strict", BYTE_CHARS)[0]
