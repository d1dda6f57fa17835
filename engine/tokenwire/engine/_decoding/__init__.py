"""Ids to text, all at once or as a stream.

`table` remembers the moves of a decoder's transducers, and `stream` adds the stop rules.
"""
