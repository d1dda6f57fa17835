"""Entries: one for each tokenizer, alive for exactly as long as something holds it."""

import gc
import pickle
import weakref

import pytest

from tests.hub import tokenizer_file
from tests.server.support import chat, single
from tokenwire.engine import Tokenizer
from tokenwire.server.core.catalog import Catalog
from tokenwire.server.core.ledger import Ledger
from tokenwire.server.core.plan import Fields, PlanOptions
from tokenwire.server.core.sequences import SequenceConfig, Sequences
from tokenwire.server.core.tasks import Task
from tokenwire.server.rpc import jobs
from tokenwire.server.settings import Settings

LIMIT = 2**20


@pytest.fixture
def no_collector():
    """As in a server, whose tokenizers are frozen."""
    gc.disable()
    yield
    gc.enable()


def test_names_for_the_same_files_share_an_entry_in_every_process(model):
    tokenizers = {name: Tokenizer.from_pretrained(model) for name in "ab"}
    here = Catalog(tokenizers | {"c": Tokenizer.canine()}, LIMIT)
    for catalog in here, pickle.loads(pickle.dumps(here)):
        assert catalog.find("") is catalog.find("a") is catalog.find("b")
        assert catalog.by_key[here.find("c").key] is catalog.find("c") is not catalog.find("a")


async def test_an_open_sequence_keeps_its_entry_until_it_ends(model, no_collector):
    catalog = Catalog({"a": Tokenizer.from_pretrained(model)}, LIMIT)
    remains = weakref.ref(catalog.find("a"))
    with Sequences(Ledger(Settings())) as sequences:
        await sequences.open(1, catalog.find("a"), SequenceConfig())
        del catalog
        assert remains() is not None
        sequences.close(1)
        assert remains() is None


@pytest.mark.parametrize("name", ["bytes", "roberta", "t5"])
def test_a_used_catalog_leaves_nothing_for_the_collector(model, name, no_collector):
    tokenizer = (
        Tokenizer.from_pretrained(model)
        if name == "bytes"
        else Tokenizer.from_file(tokenizer_file(name))
    )
    entry = Catalog({name: tokenizer}, LIMIT).find(name)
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
