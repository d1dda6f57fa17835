"""Which work stays on the loop."""

import asyncio
import random

import pytest
import tokenizers

from tests.hub import tokenizer_file
from tests.server.support import single, stub_for
from tests.serving import free_address, metric, serving, until, workers_of


@pytest.mark.parametrize("marks_in_a_run", [2, 4000])
async def test_a_short_text_that_the_kernel_hands_back_to_python_goes_to_a_worker(marks_in_a_run):
    draw, marks = random.Random(0), [chr(point) for point in range(0x300, 0x370)]
    runs = ("".join(draw.choices(marks, k=marks_in_a_run)) for _ in range(4000 // marks_in_a_run))
    text = "a" + "a".join(runs)
    file, metrics = tokenizer_file("bert"), free_address()
    with serving("--tokenizer", file, "--metrics-listen", metrics) as (address, process):
        async with stub_for(address) as stub:
            (worker,) = workers_of(process)
            worker.suspend()
            call = asyncio.ensure_future(stub.Encode(single(text)))
            await until(lambda: call.done() or metric(metrics, "queue_bytes"))
            assert (await stub.Encode(single("the\u0301"), timeout=30)).encoding.ids[1] == 1996
            assert not call.done()
            worker.resume()
            expected = tokenizers.Tokenizer.from_file(str(file)).encode(text).ids
            assert (await call).encoding.ids == expected
