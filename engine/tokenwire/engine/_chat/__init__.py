"""Turns conversations into prompts, and starts the streams that turn replies into messages.

A caller cannot see the model's template, so this package makes up for whatever the template lacks.
`profile` holds what is learnt about a template. `prompting` takes one call from its messages to its
ids, and puts the other modules together.
"""
