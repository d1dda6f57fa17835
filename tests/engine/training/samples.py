"""A small corpus of real text that every Python has, and pipelines to train on it."""

from pydoc_data.topics import topics

from tokenwire.engine import Tokenizer, models, pre_tokenizers

_MANUAL = "".join(topics[name] for name in sorted(topics)).splitlines(keepends=True)
LINES = _MANUAL[:1500]
UNSEEN = _MANUAL[1500:1900]


def split_on_spaces(model=None, **stages):
    return Tokenizer(
        model or models.BPE(), pre_tokenizer=pre_tokenizers.WhitespaceSplit(), **stages
    )
