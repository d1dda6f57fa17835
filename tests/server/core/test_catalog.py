"""Entries: one for each tokenizer, alive for exactly as long as something holds it."""

import gc
import weakref
from unittest import mock

import pytest

from tests.hub import tokenizer_file
from tests.server.support import PAIR, byte_model, chat, single
from tests.sweeps import sampled
from tokenwire.engine import AddedToken, Tokenizer, decoders
from tokenwire.server.core import pickling
from tokenwire.server.core.call import RpcCall
from tokenwire.server.core.catalog import Catalog, Entry
from tokenwire.server.core.gate import Gate
from tokenwire.server.core.plan import Fields, PlanOptions
from tokenwire.server.core.sequence_limits import SequenceLimits
from tokenwire.server.core.sequences import SequenceConfig, Sequences
from tokenwire.server.core.tasks import Task
from tokenwire.server.errors import Code
from tokenwire.server.rpc import jobs
from tokenwire.server.settings import Settings
from tokenwire.server.telemetry.metrics import Metrics
from tokenwire.server.warming import prepare

LIMIT = 2**20


@pytest.fixture
def no_collector():
    """As in a server, whose tokenizers are frozen."""
    gc.disable()
    yield
    gc.enable()


async def test_each_sequence_keeps_the_entry_that_it_opened_with(model, no_collector):
    catalog = Catalog({"a": Entry(Tokenizer.from_pretrained(model), LIMIT)}, {})
    old = catalog.find("a").key
    gate = Gate(Settings(), None, Metrics())
    gate.metrics.add_tokenizers("a")
    (call := RpcCall(gate, "Echo", mock.Mock(headers=lambda _: ()))).choose(catalog, "")
    with Sequences(SequenceLimits(Settings()), lambda: catalog.find("a"), call) as sequences:
        await sequences.open(1, SequenceConfig())
        catalog.replace({"a": Entry(Tokenizer.canine("codepoint"), LIMIT)}, {})
        await sequences.open(2, SequenceConfig())
        assert [sequences.streams[key].step(PAIR) for key in (1, 2)] == ["ab", chr(PAIR)]
        assert old in catalog.live
        sequences.close(1)
        assert old not in catalog.live
        catalog.replace({"b": catalog.find("a")}, {})
        assert (await sequences.open(3, SequenceConfig()))[1].code is Code.NOT_FOUND


def test_plain_text_is_pinned_only_to_what_it_depends_on(tmp_path):
    def entry(tokenizer):
        return Entry(pickling.unpack(pickling.pack(tokenizer)), LIMIT)

    first = Tokenizer.from_pretrained(byte_model(tmp_path))
    alike = (
        Tokenizer.load(str(tmp_path), chat_template="{{ 1 }}"),
        Tokenizer.from_file(tmp_path / "tokenizer.json"),
    )
    assert {entry(each).decoding_key for each in alike} == {entry(first).decoding_key}
    assert len({entry(each).key for each in (first, *alike)}) == 3
    others = first.add_tokens(["tea"]), first.replace(decoder=decoders.Fuse())
    others += Tokenizer.canine("hashed"), Tokenizer.canine("codepoint")
    others += (first.add_tokens([AddedToken("tea", special=True)]),)
    assert len({entry(each).decoding_key for each in (first, *others)}) == 6


@pytest.mark.parametrize("name", sampled(["bytes", "roberta", "t5"], every=3))
def test_a_used_catalog_leaves_nothing_for_the_collector(model, name, no_collector):
    tokenizer = (
        Tokenizer.from_pretrained(model)
        if name == "bytes"
        else Tokenizer.from_file(tokenizer_file(name))
    )
    entry = prepare(Settings(), tokenizer)
    options = PlanOptions(fields=Fields(("ids", "offset_starts"), tokens=True))
    Task(jobs.ENCODE, entry, single("Cre\u0300me").SerializeToString(), (None, options, 0)).run()
    tokenizer.decode_stream(stop_strings=["zz"]).step(range(200))
    if tokenizer.has_chat_template:
        Task(
            jobs.CHAT,
            entry,
            chat(sanitize_control_tokens=True, return_spans=True).SerializeToString(),
        ).run()
    gc.collect()
    remains = weakref.ref(tokenizer)
    del tokenizer, entry
    assert (remains(), gc.collect()) == (None, 0)
