from types import SimpleNamespace

import pytest
import tokenizers

from tests.hub import tokenizer_file
from tests.server.support import byte_model, stub_for
from tests.serving import free_address, serving


@pytest.fixture(scope="session")
def model(tmp_path_factory):
    return byte_model(tmp_path_factory.mktemp("models") / "bytes")


@pytest.fixture(scope="session")
def server(model, tmp_path_factory):
    """One server for every test that neither reconfigures nor harms it."""
    folder = tmp_path_factory.mktemp("server")
    rewriting = tokenizers.decoders.Sequence(
        [tokenizers.decoders.Fuse(), tokenizers.decoders.Replace(tokenizers.Regex("a.*b"), "")]
    )
    sources = [
        model,
        f"gpt2={tokenizer_file('gpt2')}",
        f"minilm={tokenizer_file('minilm')}",
        byte_model(folder / "dropout", dropout=0.5),
        byte_model(folder / "rewriting", decoder=rewriting),
        "canine:codepoint",
    ]
    flags = [flag for source in sources for flag in ("--tokenizer", source)]
    metrics, log = free_address(), folder / "log"
    flags += ["--metrics-listen", metrics, "--log-format", "json"]
    with serving(*flags, workers=2, log=log) as (address, process):
        yield SimpleNamespace(address=address, process=process, metrics=metrics, log=log)


@pytest.fixture
async def stub(server):
    async with stub_for(server.address) as stub:
        yield stub
