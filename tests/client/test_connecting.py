"""Addresses, TLS and tokens."""

import tempfile
from pathlib import Path

import grpc
import pytest
import trustme

from tests.serving import free_address, serving
from tokenwire.client import (
    TLS,
    Client,
    InvalidArgumentError,
    UnauthenticatedError,
    UnavailableError,
)


@pytest.fixture(scope="module")
def pems(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pems")
    authority = trustme.CA()
    authority.cert_pem.write_to_path(folder / "ca")
    trustme.CA().cert_pem.write_to_path(folder / "stranger")
    for name, hosts in {"server": ["127.0.0.1", "tokens.test"], "client": ["client.test"]}.items():
        issued = authority.issue_cert(*hosts)
        issued.cert_chain_pems[0].write_to_path(folder / f"{name}.crt")
        issued.private_key_pem.write_to_path(folder / f"{name}.key")
    return folder


@pytest.fixture(scope="module")
def mutual(pems):
    files = [(pems / name).read_bytes() for name in ("ca", "client.key", "client.crt")]
    flags = [f"--tls-cert={pems}/server.crt", f"--tls-key={pems}/server.key"]
    credentials = grpc.ssl_channel_credentials(*files)
    with serving(*flags, f"--tls-client-ca={pems}/ca", credentials=credentials) as server:
        yield server.address


@pytest.fixture(scope="module")
def guarded():
    # Not pytest's own folder: a socket's path is limited to about 100 bytes.
    with (
        tempfile.TemporaryDirectory() as folder,
        serving(address=f"unix:{folder}/s", env={"TOKENWIRE_TOKEN": "sesame"}) as server,
    ):
        yield server.address


def test_mutual_tls(connect, mutual, pems):
    identity = {"cert": pems / "client.crt", "key": pems / "client.key"}
    for address, name in [
        (mutual, None),
        (mutual, "tokens.test"),
        ([free_address(), mutual], None),
    ]:
        client = connect(address, tls=TLS(pems / "ca", server_name=name, **identity))
        assert list(client.stream_text(client.encode("Hello").ids)) == ["Hello"]
    for wrong in [
        None,
        TLS(pems / "ca"),
        TLS(pems / "stranger", **identity),
        TLS(pems / "ca", server_name="other.test", **identity),
    ]:
        with pytest.raises(UnavailableError):
            connect(mutual, tls=wrong, retry_for=0).encode("Hello")


def test_a_token_comes_from_an_argument_a_file_or_the_environment(
    connect, guarded, tmp_path, monkeypatch
):
    monkeypatch.delenv("TOKENWIRE_TOKEN", raising=False)
    (tmp_path / "token").write_bytes(b"\xef\xbb\xbfsesame\r\n")
    for token in ["sesame", tmp_path / "token"]:
        assert list(connect(guarded, token=token).stream_text([15496])) == ["Hello"]
    for token in [None, "barley"]:
        with pytest.raises(UnauthenticatedError):
            connect(guarded, token=token).encode("Hello")
        with pytest.raises(UnauthenticatedError):
            list(connect(guarded, token=token).stream_text([15496]))
    monkeypatch.setenv("TOKENWIRE_TOKEN", "sesame")
    assert connect(guarded).decode([15496]) == "Hello"


def test_one_live_address_in_a_list_is_enough(connect, guarded, client_server):
    assert connect([f"{guarded}.gone", guarded], token="sesame").decode([15496]) == "Hello"
    dead = free_address().replace("127.0.0.1", "[::1]")
    assert connect(f"{dead}, {client_server.address}").decode([15496]) == "Hello"


def test_the_health_check_needs_no_token_and_raises_without_a_server(connect, guarded):
    assert connect(guarded, token="").is_serving() is True
    with pytest.raises(UnavailableError):
        connect(free_address(), retry_for=600).is_serving()


def test_a_name_is_resolved(connect, client_server):
    address = client_server.address.replace("127.0.0.1", "localhost")
    assert connect(address).decode([15496]) == "Hello"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"address": []}, "empty"),
        ({"address": ["127.0.0.1:1", "127.0.0.1"]}, "HOST:PORT"),
        ({"address": "http://127.0.0.1:1"}, "HOST:PORT"),
        ({"tls": TLS(cert="cert.pem")}, "both cert and key"),
        ({"tls": TLS(ca="missing.pem")}, "cannot read missing.pem"),
        ({"token": Path("missing.txt")}, "cannot read missing.txt"),
        ({"token": "two\nlines"}, "one line"),
    ],
)
def test_bad_settings_are_refused_before_connecting(options, message):
    with pytest.raises(InvalidArgumentError, match=message):
        Client(**options)
