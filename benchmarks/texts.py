"""The text that benchmarks run on."""

import sysconfig
from pathlib import Path

DOCUMENT_CHARS = 4000


def read(path: Path | None) -> str:
    """A file's text or, by default, the source of Python's own library."""
    paths = [path] if path else sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
    return "".join(each.read_bytes().decode("utf-8-sig") for each in paths)


def documents(text: str) -> list[str]:
    return [text[at : at + DOCUMENT_CHARS] for at in range(0, len(text), DOCUMENT_CHARS)]


def stop_strings(number: int) -> list[str]:
    """Return four stop strings that no other number has. Text often starts one, and ends none."""
    return [f"\nUser {number}:", f"</answer{number}>", f"<|end{number}|>", f" Step {number} said:"]
