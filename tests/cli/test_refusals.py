"""A record is called too large only if the server's own limit shows that it is."""

from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest
from grpc_health.v1 import health, health_pb2_grpc

from tests.serving import free_address
from tokenwire.v1 import tokenizer_pb2 as pb
from tokenwire.v1 import tokenizer_pb2_grpc as stubs


class Refusing(stubs.TokenizerServiceServicer):
    """Refuses all work as a busy server does, or as a proxy that limits its callers' rate."""

    def __init__(self, limit):
        self.limit = limit

    def GetTokenizer(self, request, context):
        return pb.GetTokenizerResponse(info={"max_request_bytes": self.limit})

    def CountTokens(self, request, context):
        context.abort(grpc.StatusCode.RESOURCE_EXHAUSTED, "come back later")


@pytest.mark.parametrize("limit", [0, 1000])
def test_a_refusal_of_a_small_request_stops_the_command_and_blames_no_record(tokenwire, limit):
    server, address = grpc.server(ThreadPoolExecutor(4)), free_address()
    stubs.add_TokenizerServiceServicer_to_server(Refusing(limit), server)
    health_pb2_grpc.add_HealthServicer_to_server(health.HealthServicer(), server)
    server.add_insecure_port(address)
    server.start()
    try:
        done = tokenwire("count", "--jsonl", "--server", address, stdin=b'{"text": "a"}', status=1)
    finally:
        server.stop(None).wait()
    assert (done.stdout, done.stderr) == ("", f"tokenwire: {address}: come back later\n")
