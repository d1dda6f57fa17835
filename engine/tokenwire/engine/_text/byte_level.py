"""GPT-2's alphabet, in which every byte is a visible character."""

from codecs import charmap_build, charmap_decode, charmap_encode
from itertools import count

_VISIBLE = {*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)}
_spare = count(0x100)

BYTE_CHARS = "".join(chr(byte if byte in _VISIBLE else next(_spare)) for byte in range(256))
"""Each byte's character, by the byte's value: `BYTE_CHARS[0x20]` is `Ġ`."""
# Only a table that starts with NUL gives a map that is quick to read.
_BYTES = charmap_build("\0" + BYTE_CHARS[1:])


def spell(content: bytes) -> str:
    return charmap_decode(content, "strict", BYTE_CHARS)[0]


def unspell(text: str) -> bytes:
    """The text must be all of the alphabet."""
    return charmap_encode(text.replace(BYTE_CHARS[0], "\0"), "strict", _BYTES)[0]
