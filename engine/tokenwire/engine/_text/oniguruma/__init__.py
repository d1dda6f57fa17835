"""Parses the regular expressions of tokenizer.json, which are in Oniguruma's dialect.

Each construct is either translated exactly, or refused with an error that names it.
"""

from tokenwire.engine._text.oniguruma.parser import parse

__all__ = ["parse"]
