"""Every test that takes `connect` or `client` runs with both clients."""

import asyncio
import inspect
from contextlib import ExitStack

import pytest
import tokenizers

from tests.hub import REPOSITORIES, tokenizer_file
from tests.serving import serving
from tokenwire.client import AsyncClient, Client


class Blocking:
    """An asynchronous client or stream, driven like its blocking twin."""

    def __init__(self, target, run):
        self._target, self._run = target, run

    def __getattr__(self, name):
        value = getattr(self._target, name)
        return (lambda *a, **k: self._settle(value(*a, **k))) if callable(value) else value

    def _settle(self, value):
        if inspect.iscoroutine(value):
            return self._run(value)
        if inspect.isasyncgen(value):
            return self._iterate(value)
        return Blocking(value, self._run) if hasattr(value, "__aenter__") else value

    def _iterate(self, values):
        while (value := self._run(anext(values, None))) is not None:
            yield value

    def __enter__(self):
        self._run(self._target.__aenter__())
        return self

    def __exit__(self, *error):
        self._run(self._target.__aexit__(*error))


@pytest.fixture(params=["sync", "async"])
def connect(request):
    with asyncio.Runner() as runner, ExitStack() as stack:

        def connect(*args, **options):
            if request.param == "sync":
                return stack.enter_context(Client(*args, **options))
            run = runner.get_loop().run_until_complete
            return stack.enter_context(Blocking(AsyncClient(*args, **options), run))

        yield connect


@pytest.fixture(scope="session")
def client_server():
    flags = [f"--tokenizer={name}={REPOSITORIES[name]}" for name in ("gpt2", "minilm", "smollm2")]
    with serving(*flags, f"--max-request-bytes={1 << 20}") as server:
        yield server


@pytest.fixture
def client(connect, client_server):
    return connect(client_server.address)


@pytest.fixture(scope="session")
def gpt2():
    return tokenizers.Tokenizer.from_file(str(tokenizer_file("gpt2")))
