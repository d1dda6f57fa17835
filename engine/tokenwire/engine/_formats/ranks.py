"""A vocabulary of ranked byte strings, as tiktoken and tekken files hold one."""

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
    """tiktoken looks a word up whole, and else joins the two parts that make the earliest token."""
    # A special token that a gap follows is in the vocabulary, where that look-up must not find it.
    cutter, ordinary = Pattern.regex(pattern), set(ranked)
    unmatched = [
        id
        for text, id in builder.vocab.items()
        if text not in ordinary and " " not in text and cutter.spans(text) == [(0, len(text))]
    ]
    model = BPE(builder.vocab, ignore_merges=True, unmatched_ids=unmatched or UNSET)
    model = with_merges(model, ranked)
    words = splits.to_bytes(splits.keeping(pattern))
    frame = builder.ends(bos=bos, eos=False)
    return builder.spec(model, None, words, frame, decoders.ByteLevel(), end_tokens)
