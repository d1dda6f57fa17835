"""Turns a pipeline's tokens into an `Encoding`, by truncating, post-processing and padding them.

`factory` checks a call's options and makes an `Encoder`, which encodes one input. `batches` encodes
many inputs, and `chunking` splits a long text into chunks that each fit a token limit.
"""
