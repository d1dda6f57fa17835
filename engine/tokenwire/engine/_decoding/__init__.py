"""Ids to text, all at once or as a stream.

`steps`, `rewriting`, `substitution` and `utf8` hold the transducers that decoders are made of.
`chain` runs them in order, `table` remembers their moves, and `stream` adds the stop rules.
"""

from tokenwire.engine._decoding.detokenizer import Detokenizer
from tokenwire.engine._decoding.stream import DecodeStream, Finish, step_each

__all__ = ["DecodeStream", "Detokenizer", "Finish", "step_each"]
