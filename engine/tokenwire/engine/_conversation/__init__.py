"""Defines a conversation as a typed value, and parses one from each API's JSON.

Nothing in this package knows about a template or a model.
"""
