"""A vocabulary of ranked byte strings, as tiktoken and tekken files hold one."""

from collections.abc import Iterable

from tokenwire.engine import decoders
from tokenwire.engine._formats import splits
from tokenwire.engine._formats.merges import with_merges
from tokenwire.engine._formats.roster import Roster
from tokenwire.engine._spec.spec import Spec
from tokenwire.engine.models import BPE


def spec_of(
    roster: Roster, ranked: list[str], pattern: str, *, bos: bool, end_tokens: Iterable[str] = ()
) -> Spec:
    """tiktoken looks a word up whole, and else joins the two parts that make the earliest token."""
    model = with_merges(BPE(roster.vocab, ignore_merges=True), ranked)
    words = splits.to_bytes(splits.keeping(pattern))
    frame = roster.ends(bos=bos, eos=False)
    return roster.spec(model, None, words, frame, decoders.ByteLevel(), end_tokens)
