"""`--server`, against a real one that wants TLS and a token."""

import json

import grpc
import pytest
import trustme

from tests.hub import tokenizer_file
from tests.serving import serving
from tests.sweeps import sampled


@pytest.fixture(scope="module")
def flags(tmp_path_factory):
    """The last two carry the token."""
    folder = tmp_path_factory.mktemp("secrets")
    ca, pem, token = folder / "ca.pem", folder / "server.pem", folder / "token"
    authority = trustme.CA()
    authority.cert_pem.write_to_path(ca)
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(pem)
    token.write_text("sesame\n")
    with serving(
        *("--tokenizer", f"bert={tokenizer_file('bert')}"),
        *("--tls-cert", pem, "--tls-key", pem, "--token-file", token),
        credentials=grpc.ssl_channel_credentials(ca.read_bytes()),
    ) as server:
        yield ["--server", server.address, "--tls-ca", ca, "--token-file", token]


@pytest.mark.parametrize(
    "command",
    sampled(
        [
            ["encode", "Héllo 世界"],
            ["encode", "--json", "--no-special-tokens", "Héllo 世界"],
            ["decode", "--special-tokens", 101, 7592, 102],
            ["count"],
        ],
        every=4,
    ),
)
def test_a_server_gives_what_this_process_does(tokenwire, flags, command):
    local = tokenwire(*command, "-t", tokenizer_file("bert"), stdin=b"green tea").stdout
    assert tokenwire(*command, *flags, stdin=b"green tea").stdout == local


@pytest.mark.sweep
def test_inspect_has_the_same_facts_except_the_pipeline(tokenwire, flags):
    local = json.loads(tokenwire("inspect", tokenizer_file("bert"), "--json").stdout)
    del local["pipeline"], local["why_not_compiled"], local["reply_format"], local["chat_problems"]
    remote = json.loads(tokenwire("inspect", "--json", *flags).stdout)
    assert remote.pop("max_request_bytes") > 0
    assert remote == local | {"name": "bert"}
    assert "101 [CLS]" in tokenwire("inspect", "bert", *flags).stdout


def test_a_refusal_is_one_line(tokenwire, flags):
    assert "bert" in tokenwire("count", "-t", "other", *flags, status=1).stderr
    assert "token" in tokenwire("encode", "tea", *flags[:-2], status=1).stderr
