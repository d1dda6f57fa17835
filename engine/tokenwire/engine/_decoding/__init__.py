"""Turns ids into text, either all at once or as a stream.

`detokenizer` runs a decoder's transducers in Python, and `compiled` gives the same text from a
table in the kernel. `stream` adds the stop rules, and uses `fast_path` to let the kernel handle the
ids that do not stop the sequence.
"""
