"""A compact buffer for text that is held back until the reader knows what it is."""


class TextBuffer:
    """A growing text in UTF-8, which takes far less memory than a list of tiny strings."""

    __slots__ = ("_bytes",)

    def __init__(self, text: str = "") -> None:
        self._bytes = bytearray(text.encode())

    def __len__(self) -> int:
        """The size in bytes."""
        return len(self._bytes)

    def __str__(self) -> str:
        return self._bytes.decode()

    def add(self, text: str) -> None:
        """Append text to the buffer."""
        self._bytes += text.encode()

    def release(self) -> str:
        """Return the text, and empty the buffer."""
        text = str(self)
        self._bytes.clear()
        return text
