"""Generated ids to a message: content, reasoning and tool calls.

`learning` finds how a chat template writes a reply, as a `format` value. One `reader` runs any such
value over text, and `stream` gives it ids and adds the stop rules.
"""
