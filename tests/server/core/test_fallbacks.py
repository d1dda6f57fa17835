"""Which work stays on the loop."""

import asyncio
import json
import random

import pytest
import tokenizers

from tests.hub import tokenizer_file
from tests.server.support import single, stub_for
from tests.serving import free_address, metric, serving, until, workers_of
from tests.sweeps import sampled


@pytest.mark.parametrize(
    ("name", "alphabet", "size"),
    sampled([("smollm2", "\x04!?.,;: ", 8000), ("gpt2", "teapot", 19_000)], every=2),
    ids=["handed back to Python", "one long word"],
)
async def test_a_short_text_that_costs_much_goes_to_a_worker(name, alphabet, size, tmp_path):
    text = "".join(random.Random(0).choices(alphabet, k=size))
    spec = json.loads(tokenizer_file(name).read_text("utf-8"))
    # With this, a word that has a byte with no token is handed back.
    spec["model"]["unk_token"] = "!"
    file, metrics = tmp_path / "tokenizer.json", free_address()
    file.write_text(json.dumps(spec))
    with serving("--tokenizer", file, "--metrics-listen", metrics) as (address, process):
        async with stub_for(address) as stub:
            (worker,) = workers_of(process)
            worker.suspend()
            call = asyncio.ensure_future(stub.Encode(single(text)))
            await until(lambda: call.done() or metric(metrics, "queue_bytes"))
            assert (await stub.Encode(single("the\x04"), timeout=30)).encoding.ids
            assert not call.done()
            worker.resume()
            expected = tokenizers.Tokenizer.from_file(str(file)).encode(text).ids
            assert (await call).encoding.ids == expected
