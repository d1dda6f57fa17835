"""A flag that could have no effect is an error."""

import pytest

from tests.cli.datasets import write
from tests.server.support import byte_model
from tests.sweeps import sampled


@pytest.mark.parametrize(
    ("words", "message"),
    sampled(
        [
            (["count", "--no-sanitize"], "--no-sanitize applies only to a dataset's chats"),
            (["encode", "--strict"], "--strict applies only to a dataset's chats"),
            (["decode", "--token-file", "token"], "--token-file needs --server"),
            (["inspect", "--tls-ca", "ca.pem"], "--tls-ca needs --server"),
        ],
        every=2,
    ),
)
def test_a_flag_without_the_one_that_it_needs_is_refused(tokenwire, words, message):
    assert message in tokenwire(*words, status=2).stderr


def test_a_variable_for_a_server_does_not_get_in_the_way(tokenwire, tmp_path, monkeypatch):
    monkeypatch.setenv("TOKENWIRE_TOKEN_FILE", "token")
    assert tokenwire("count", "-t", byte_model(tmp_path), stdin=b"tea").stdout == "3\n"


def test_prepare_refuses_template_variables_for_text(tokenwire, tmp_path):
    data, model = write(tmp_path / "a.jsonl", [{"text": "x"}]), byte_model(tmp_path / "model")
    flags = "-o", "out", "-t", model, "--template-kwargs", '{"a": 1}'
    assert "only to chats" in tokenwire("prepare", data, *flags, status=1).stderr
    assert not (tmp_path / "out").exists()
