"""Compiles a pipeline to the flat tables that the C kernel runs.

`ops` compiles the normalizer and the pre-tokenizer, and `models` compiles the model. A pattern goes
through `nfa`, `automaton` and `machines`, in that order. engine/kernel/program.h describes the
result.
"""


class NotCompilable(Exception):
    """Raised for a part of a pipeline that the tables cannot express. The message names it."""
