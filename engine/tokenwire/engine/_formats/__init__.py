"""Reads tokenizer files into a `Spec`, and saves a `Spec` as files.

`sources.py` finds the file that a name or a folder means. `reading.py` recognises the file's
format, and calls the module for that format.
"""
