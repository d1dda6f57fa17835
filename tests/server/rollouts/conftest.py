import contextlib
import re
from types import SimpleNamespace

import pytest

from tests.engine.replies.support import model
from tests.server.frontend.support import UPSTREAMS, write_config
from tests.server.frontend.upstream import Upstream
from tests.serving import free_address, serving


@pytest.fixture(scope="package")
def tokenizer():
    return model("qwen3").add_tokens(["Tea"])


@pytest.fixture(scope="package")
def upstream(tokenizer):
    with Upstream(tokenizer).running() as upstream:
        yield upstream


@pytest.fixture(scope="package")
def table(tokenizer, upstream, tmp_path_factory):
    """The config's table for the model, in front of the upstream."""
    tokenizer.save_pretrained(folder := tmp_path_factory.mktemp("qwen"))
    return {"source": str(folder), "upstream": upstream.url, "upstream_api": "vllm"}


@pytest.fixture(scope="package")
def recording(table):
    """Serves a model for each kind of upstream, with its database and its config in a folder."""

    @contextlib.contextmanager
    def recording(folder, *flags, **options):
        tables = {api: table | {"upstream_api": api} for api in UPSTREAMS}
        tables["short"] = table | {"max_model_len": 400}
        tables["other"] = table | {"chat_template": "{{ messages }}{{ tools }}"}
        config, metrics = write_config(folder / "config", tables), free_address()
        flags += "--config", config, "--rollout-db", folder / "db", "--metrics-listen", metrics
        with serving(*flags, http=True, log=folder / "log", **options) as server:
            yield SimpleNamespace(**server._asdict(), metrics=metrics)
        assert not re.search("met a bug|Traceback", (folder / "log").read_text())

    return recording


@pytest.fixture(scope="package")
def server(recording, tmp_path_factory):
    with recording(tmp_path_factory.mktemp("server")) as server:
        yield server
