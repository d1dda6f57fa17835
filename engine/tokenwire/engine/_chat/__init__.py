"""Conversations to prompts.

A caller cannot see the template, so we make up for it. What it takes is learnt by rendering probes,
and never from a model's name. `prompting` puts the other modules together.
"""
