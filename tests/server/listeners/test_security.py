import subprocess

import grpc
import pytest
import trustme

from tests.server.listeners.certificates import AUTHORITY, credentials, pem_files
from tests.server.support import failure, single, stub_for
from tests.serving import TOKENWIRE, free_address, is_serving, serving
from tokenwire.v1 import tokenizer_pb2 as pb
from tokenwire.v1.tokenizer_pb2_grpc import TokenizerServiceStub


def health(*flags):
    done = subprocess.run([TOKENWIRE, "health", *map(str, flags)], capture_output=True, text=True)
    return done.returncode, done.stdout


@pytest.mark.sweep
async def test_tls_with_a_token_from_a_file(model, tmp_path):
    cert, key, ca = pem_files(tmp_path, "127.0.0.1")
    (token := tmp_path / "token").write_bytes(b"\xef\xbb\xbfs3cret\r\n")
    flags = "--tokenizer", model, "--tls-cert", cert, "--tls-key", key, "--token-file", token
    with serving(*flags, credentials=credentials()) as (address, _):
        assert health("--server", address, "--tls-ca", ca) == (0, "SERVING\n")
        assert health("--server", address) == (1, "")
        async with grpc.aio.secure_channel(address, credentials()) as channel:
            stub = TokenizerServiceStub(channel)
            response = await stub.Encode(single("x"), metadata=[("authorization", "Bearer s3cret")])
            assert response.encoding.ids == [120]
            assert (await failure(stub.Encode(single("x"))))[0] == "UNAUTHENTICATED"


def test_mutual_tls_admits_only_the_authoritys_clients(model, tmp_path):
    cert, key, ca = pem_files(tmp_path, "127.0.0.1")
    flags = "--tokenizer", model, "--tls-cert", cert, "--tls-key", key, "--tls-client-ca", ca
    with serving(*flags, credentials=credentials(AUTHORITY)) as (address, _):
        assert not is_serving(address, credentials())
        assert not is_serving(address, credentials(trustme.CA()))
        cert, key, ca = pem_files(tmp_path, "client")
        tls = "--tls-ca", ca, "--client-cert", cert, "--client-key", key
        assert health("--server", address, *tls) == (0, "SERVING\n")


@pytest.mark.sweep
def test_health_goes_round_a_proxy_and_names_a_junk_file(server, tmp_path, monkeypatch):
    for name in "https_proxy", "http_proxy", "grpc_proxy":
        monkeypatch.setenv(name, f"http://{free_address()}")
    for name in "no_proxy", "no_grpc_proxy":
        monkeypatch.delenv(name, raising=False)
    assert health("--server", server.address) == (0, "SERVING\n")
    (junk := tmp_path / "junk.pem").write_text("tea")
    for command in ["health"], ["encode", "tea"]:
        flags = "--server", server.address, "--tls-ca", junk
        done = subprocess.run([TOKENWIRE, *command, *flags], capture_output=True, text=True)
        assert done.stderr == f"tokenwire: {junk} holds no PEM certificate\n"


@pytest.fixture(scope="module")
def guarded(model):
    with serving("--tokenizer", model, env={"TOKENWIRE_TOKEN": "s3cret"}) as (address, _):
        yield address


@pytest.mark.parametrize("header", ["", "s3cret", "Bearer", "Bearer s3cre", "Basic s3cret"])
async def test_a_wrong_token_is_refused_on_calls_and_streams(guarded, header):
    metadata = [("authorization", header)]
    async with stub_for(guarded) as stub:
        for call in (
            stub.ListTokenizers(pb.ListTokenizersRequest(), metadata=metadata),
            stub.DecodeStream(metadata=metadata).read(),
        ):
            assert (await failure(call))[0] == "UNAUTHENTICATED"


async def test_the_right_token_opens_a_stream(guarded):
    async with stub_for(guarded) as stub:
        requests = iter([pb.DecodeStreamRequest(ids=b"x")])
        call = stub.DecodeStream(requests, metadata=[("authorization", "bearer s3cret")])
        assert (await call.read()).text == "x"
