"""Loading one file on each path and in the reference, and comparing what they give."""

import os
import pickle
from unittest import mock

from tokenwire.engine import Tokenizer

FIELDS = [
    "ids",
    "tokens",
    "offsets",
    "type_ids",
    "word_ids",
    "sequence_ids",
    "special_tokens_mask",
    "attention_mask",
]


def on_general_path(text):
    with mock.patch.dict(os.environ, TOKENWIRE_PURE_PYTHON="1"):
        return Tokenizer.from_json(text)


def copy_on_general_path(tokenizer):
    with mock.patch.dict(os.environ, TOKENWIRE_PURE_PYTHON="1"):
        return pickle.loads(pickle.dumps(tokenizer))


def fields(encoding, names=FIELDS):
    return {name: getattr(encoding, name) for name in names}
