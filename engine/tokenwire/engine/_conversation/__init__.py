"""A conversation as a typed value, and the parser that makes one from OpenAI's JSON.

Nothing here knows about a template or a model. Another API's shape needs only another parser.
"""
