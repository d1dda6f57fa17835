import json
import re
import subprocess

from tests.integration.checkout import ROOT
from tests.serving import serving

SERVICE = "tokenwire.v1.TokenizerService"


def test_grpcurl_needs_no_proto_file():
    def grpcurl(*words, data=""):
        command = ["grpcurl", "-plaintext", "-d", data, server.address, *words]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout

    with serving() as server:
        assert SERVICE in grpcurl("list").split()
        assert "rpc ServerReflectionInfo" in grpcurl("describe")
        reply = grpcurl(f"{SERVICE}/Encode", data='{"input": {"text": "Hello"}}')
        assert json.loads(reply) == {"encoding": {"ids": [15496]}}
        assert '" world"' in grpcurl(f"{SERVICE}/DecodeStream", data='{"ids": [1]} {"ids": [995]}')
        assert "SERVING" in grpcurl("grpc.health.v1.Health/Check")


def test_the_manuals_command_works():
    manual = (ROOT / "docs" / "protocol.md").read_text("utf-8")
    [command] = re.findall(r"(?s)```sh\n(grpcurl .*?)```", manual)
    with serving() as server:
        shown = subprocess.check_output(
            command.replace("127.0.0.1:50051", server.address), shell=True
        )
    assert json.loads(shown) == {"encoding": {"ids": [15496, 995]}}
