import json
from functools import partial
from types import SimpleNamespace

import pytest

from tests.hub import REPOSITORIES, tokenizer_file
from tests.server.support import byte_model
from tests.serving import free_address, serving
from tests.web import ask


@pytest.fixture(scope="package")
def web(tmp_path_factory):
    """A server's HTTP port, with requests of at most 1 MB."""
    folder = tmp_path_factory.mktemp("web")
    model = byte_model(folder / "bytes")
    config = json.loads((model / "tokenizer_config.json").read_text())
    config |= {"pad_token": {"content": "<pad>"}, "name_or_path": str(folder), "legacy": False}
    (model / "tokenizer_config.json").write_text(json.dumps(config))
    (model / "config.json").write_text('{"text_config": {"max_position_embeddings": 20}}')
    sources = model, f"gpt2={REPOSITORIES['gpt2']}", f"minilm={tokenizer_file('minilm')}"
    flags = [flag for source in sources for flag in ("--tokenizer", source)]
    metrics, log = free_address(), folder / "log"
    flags += ["--metrics-listen", metrics, "--max-request-bytes", 10**6, "--chat-timeout", 1]
    with serving(*flags, log=log, http=True) as (address, _):
        yield SimpleNamespace(address=address, ask=partial(ask, address), metrics=metrics, log=log)
    assert "Traceback" not in log.read_text()
