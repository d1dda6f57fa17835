"""Ids to text, all at once or as a stream.

`detokenizer` runs a decoder's transducers, and `compiled` does the same in the kernel. `stream`
adds the stop rules, and leaves the ids that meet none of them to `fast_path`.
"""
