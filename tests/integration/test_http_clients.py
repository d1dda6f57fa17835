"""Clients that others wrote, on the HTTP port."""

import openai
import pytest
import transformers
from connectrpc.client import ConnectClientSync
from connectrpc.code import Code
from connectrpc.compat import google_protobuf_binary_codec, google_protobuf_json_codec
from connectrpc.errors import ConnectError
from connectrpc.method import IdempotencyLevel, MethodInfo, StreamType
from lm_eval.utils import RemoteTokenizer, check_remote_tokenizer_support

from tests.hub import REPOSITORIES
from tests.serving import serving
from tokenwire.v1 import tokenizer_pb2 as pb

MODEL = REPOSITORIES["smollm2"]


@pytest.fixture(scope="module")
def url():
    flags = "--tokenizer", MODEL, "--tokenizer", f"gpt2={REPOSITORIES['gpt2']}"
    with serving(*flags, env={"TOKENWIRE_TOKEN": "s3"}, http=True) as server:
        yield f"http://{server.address}"


def test_lm_evals_remote_tokenizer_equals_transformers(url):
    assert check_remote_tokenizer_support(f"{url}/v1/completions", auth_token="s3")
    remote = RemoteTokenizer(f"{url}/v1/completions", auth_token="s3")
    local = transformers.AutoTokenizer.from_pretrained(MODEL)
    text, messages = "Tea is ready 🍵<|im_end|>", [{"role": "user", "content": "Tea?"}]
    assert remote.encode(text) == local.encode(text)
    assert remote.batch_decode([remote.encode(text)]) == [text]
    assert (remote.eos_token_id, remote.bos_token_id) == (local.eos_token_id, local.bos_token_id)
    prompt = local.apply_chat_template(messages, tokenize=False, add_generation_prompt=True)
    assert remote.apply_chat_template(messages) == prompt


def test_openais_sdk_lists_the_models(url):
    with openai.OpenAI(base_url=f"{url}/v1", api_key="s3") as client:
        listed = [(each.id, each.max_model_len) for each in client.models.list()]
        assert listed == [(MODEL, 8192), ("gpt2", 1024)]
        with pytest.raises(openai.AuthenticationError, match="Bearer"):
            client.with_options(api_key="other").models.list()


@pytest.mark.parametrize("codec", [google_protobuf_binary_codec, google_protobuf_json_codec])
def test_connects_own_client_calls_and_reads_errors(url, codec):
    method = MethodInfo(
        name="Encode",
        service_name="tokenwire.v1.TokenizerService",
        input=pb.EncodeRequest,
        output=pb.EncodeResponse,
        stream_type=StreamType.UNARY,
        idempotency_level=IdempotencyLevel.UNKNOWN,
    )

    def encode(tokenizer):
        request = pb.EncodeRequest(tokenizer=tokenizer, input={"text": "Hello world"})
        headers = {"authorization": "Bearer s3"}
        return client.execute_unary(request=request, method=method, headers=headers)

    with ConnectClientSync(url, codec=codec(), timeout_ms=30_000) as client:
        assert encode("gpt2").encoding.ids == [15496, 995]
        with pytest.raises(ConnectError, match="there is") as caught:
            encode("nope")
    assert caught.value.code is Code.NOT_FOUND
