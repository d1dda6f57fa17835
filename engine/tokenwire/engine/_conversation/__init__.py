"""A conversation as a typed value, and a parser that makes one from each API's JSON.

Nothing here knows about a template or a model.
"""
