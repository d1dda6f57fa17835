"""Runs a model's chat template, and finds out what the template does by rendering probes.

`renderer` turns a typed conversation into text. `learning` finds the `Dialect` in which a template
wants its messages, `turns` finds how it opens and closes a turn, and `transitions` finds what it
writes between a reply and the next message. None of them looks at a model's name.
"""
