"""Provides the two operations that templates do most often, from the kernel if it is available."""

from collections.abc import Callable, Iterable
from typing import Any

from tokenwire.engine._native import why_unavailable


class PythonSteps:
    """The operations in plain Python. Tests hold the kernel's versions equal to these."""

    @staticmethod
    def look_up(owner: Any, key: str, ask: Callable[[Any, str], Any], /, *default: Any) -> Any:
        """Return a plain dict's value for a key, or else `ask(owner, key)`.

        If a default is given as a fourth argument, a plain dict that lacks the key gives that.
        """
        if type(owner) is dict and (default or key in owner):
            return owner.get(key, *default)
        return ask(owner, key)

    @staticmethod
    def take_texts(texts: Iterable[str], most: int, extra: int, /) -> tuple[list[str], int]:
        """Collect texts until their total size exceeds `most`, and return them with that size.

        The size of a text is its length plus `extra`.
        """
        taken, size = [], 0
        for text in texts:
            taken.append(text)
            if (size := size + len(text) + extra) > most:
                break
        return taken, size


if why_unavailable():
    look_up, take_texts = PythonSteps.look_up, PythonSteps.take_texts
else:
    from tokenwire.engine._native import kernel

    look_up, take_texts = kernel.look_up, kernel.take_texts
