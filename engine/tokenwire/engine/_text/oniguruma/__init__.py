"""Reads the regular expressions of tokenizer.json, which are in Oniguruma's dialect.

Each construct is translated exactly or refused by name.
"""

from tokenwire.engine._text.oniguruma.parser import parse

__all__ = ["parse"]
