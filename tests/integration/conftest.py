"""The upstreams that the tests of the front end and of rollouts share.

Each fixture has its own imports, so that the other tests do not need the SDKs.
"""

import pytest

pytest.register_assert_rewrite("tests.integration.frontend", "tests.integration.llama")


@pytest.fixture(scope="module")
def engine():
    from benchmarks.frontend.engine import scripted

    with scripted() as engine:
        yield engine


@pytest.fixture(scope="module")
def llama():
    from tests.integration.llama import llama_serving

    with llama_serving() as address:
        yield address
