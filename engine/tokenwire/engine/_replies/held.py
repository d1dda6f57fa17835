"""Text that is held back until it is known what to do with it."""


class Held:
    """A buffer that takes about a byte for each character, however small the pieces are."""

    __slots__ = ("_bytes",)

    def __init__(self, text: str = "") -> None:
        self._bytes = bytearray(text.encode())

    def __len__(self) -> int:
        """The size in bytes."""
        return len(self._bytes)

    def __str__(self) -> str:
        return self._bytes.decode()

    def add(self, text: str) -> None:
        self._bytes += text.encode()

    def release(self) -> str:
        """Return the text, and hold it no longer."""
        text = str(self)
        self._bytes.clear()
        return text
