import json
import re
from types import SimpleNamespace

import pytest

from tests.engine.chat.support import TRL, write_model
from tests.server.frontend.support import EOS, LENGTH, UPSTREAMS, write_config
from tests.server.frontend.upstream import Upstream
from tests.serving import free_address, serving
from tokenwire.engine import Tokenizer


@pytest.fixture(scope="package")
def qwen(tmp_path_factory):
    """A folder with Qwen3's template and one id for each byte."""
    folder = tmp_path_factory.mktemp("qwen")
    write_model(folder, TRL["qwen3"].read_text("utf-8"), eos_token=EOS)
    (folder / "config.json").write_text(json.dumps({"max_position_embeddings": LENGTH}))
    defaults = {
        "temperature": "0.6",
        "min_p": float("nan"),
        "top_k": 20.0,
        "top_p": "high",
        "max_new_tokens": 2,
    }
    (folder / "generation_config.json").write_text(json.dumps(defaults))
    return folder


@pytest.fixture(scope="package")
def upstream(qwen):
    with Upstream(Tokenizer.from_pretrained(qwen)).running() as upstream:
        yield upstream


@pytest.fixture(scope="package")
def front(qwen, upstream, tmp_path_factory):
    """A server with a model for each kind of upstream, which is named as that kind is."""
    folder, metrics = tmp_path_factory.mktemp("front"), free_address()
    (folder / "key").write_bytes(b"\xef\xbb\xbfsecret\r\n")
    tables = {api: {"upstream": upstream.url, "upstream_api": api} for api in UPSTREAMS}
    tables["keyed"] = tables["vllm"] | {"upstream_token_file": "key", "upstream_model": "lora"}
    tables["long"] = tables["vllm"] | {"max_model_len": 10**8}
    tables |= {"down": tables["vllm"] | {"upstream": f"http://{free_address()}/"}, "alone": {}}
    write_config(folder / "config", {name: {"source": str(qwen)} | tables[name] for name in tables})
    flags = "--config", folder / "config", "--metrics-listen", metrics
    with serving(*flags, http=True, log=folder / "log") as server:
        yield SimpleNamespace(address=server.address, process=server.process, metrics=metrics)
    assert not re.search("met a bug|ASGI|Traceback", (folder / "log").read_text())
