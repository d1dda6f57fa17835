"""Ids to text, all at once or as a stream.

`steps`, `rewriting` and `utf8` hold the transducers that decoders are made of, and `chain` runs
them in order. `table` remembers their moves. `stream` adds the stop rules, with `stops`.
"""

from .detokenizer import Detokenizer
from .stream import DecodeStream, Finish, step_each

__all__ = ["DecodeStream", "Detokenizer", "Finish", "step_each"]
