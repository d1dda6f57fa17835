"""Running a model's chat template, and finding out what it does by rendering probes.

`renderer` turns a typed conversation into text. `learning` finds the `Dialect` in which a template
wants its messages, and `turns` finds where it opens and closes a turn. Neither goes by a name.
"""
