"""Builds a spec from ranked byte strings, which are what tiktoken and tekken files hold."""

from collections.abc import Iterable

from msgspec import UNSET

from tokenwire.engine import decoders
from tokenwire.engine._formats import splits
from tokenwire.engine._formats.merges import with_merges
from tokenwire.engine._formats.spec_builder import SpecBuilder
from tokenwire.engine._spec.spec import Spec
from tokenwire.engine._text.pattern import Pattern
from tokenwire.engine.models import BPE


def spec_of(
    builder: SpecBuilder,
    ranked: list[str],
    pattern: str,
    *,
    bos: bool,
    end_tokens: Iterable[str] = (),
) -> Spec:
    """Return a spec that splits text with `pattern`, and then encodes each word as tiktoken does.

    tiktoken first looks the whole word up. If that fails, it repeatedly joins the two neighbours
    that make the token with the lowest rank.
    """
    # A special token that comes before an unused id is in the model's vocabulary too. Looking up a
    # whole word must not find it there.
    splitter, ordinary = Pattern.regex(pattern), set(ranked)
    unmatched = [
        id
        for text, id in builder.vocab.items()
        if text not in ordinary and " " not in text and splitter.spans(text) == [(0, len(text))]
    ]
    model = BPE(builder.vocab, ignore_merges=True, unmatched_ids=unmatched or UNSET)
    model = with_merges(model, ranked)
    words = splits.to_bytes(splits.keeping(pattern))
    processor = builder.bos_eos_processor(bos=bos, eos=False)
    return builder.spec(model, None, words, processor, decoders.ByteLevel(), end_tokens)
