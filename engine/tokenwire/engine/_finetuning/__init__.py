"""Turns a written conversation into samples for supervised fine-tuning.

- `reasoning` reads and writes the markers around a turn's reasoning.
- `turns` writes one assistant's turn as the model would generate it, after its own prompt.
- `samples` joins the turns into as few samples as the template allows.
"""
