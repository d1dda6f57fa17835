import json

import pytest

from tests.engine.formats.samples import bpe_gguf
from tests.server.support import END, chat, failure
from tests.serving import serving
from tokenwire.client import Client
from tokenwire.engine import Tokenizer
from tokenwire.v1 import tokenizer_pb2 as pb


async def test_a_prompt_comes_back_as_ids(stub):
    expected = pb.EncodeChatResponse(ids=[*b"user:hi", END, *b"bot:"])
    assert await stub.EncodeChat(chat()) == expected


@pytest.mark.parametrize(
    ("fields", "text"),
    [
        ({"add_generation_prompt": False}, "user:hi<end>"),
        ({"continue_final_message": True}, "user:hi"),
        ({"continue_final_field": "content"}, "user:hi"),
        ({"variables": {"speaker": 12}}, "user:hi<end>12:"),
        ({"tools_json": '[{"z": 1, "a": 2.0}]'}, '{"z": 1, "a": 2.0}user:hi<end>bot:'),
    ],
)
async def test_arguments_reach_the_template(stub, fields, text):
    assert (await stub.EncodeChat(chat(return_text=True, **fields))).text == text


@pytest.mark.parametrize(("sanitize", "ends"), [(False, 2), (True, 1), (None, 1)])
async def test_sanitizing_keeps_only_the_templates_special_tokens(stub, sanitize, ends):
    reply = await stub.EncodeChat(chat("<end>", sanitize_control_tokens=sanitize))
    assert list(reply.ids).count(END) == ends


@pytest.mark.parametrize(
    ("request_", "named"),
    [
        (chat(role="cat"), "Cats cannot chat"),
        (chat(add_generation_prompt=True, continue_final_message=True), "continue_final_message"),
        (chat("\ud800"), "surrogate"),
        (chat(tools_json="{}"), "tools_json"),
        (chat(variables=[1]), "template_kwargs_json"),
        (pb.EncodeChatRequest(), "messages_json"),
        (pb.EncodeChatRequest(messages_json="[" * 100_000), "messages_json"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
async def test_a_bad_chat_is_refused_with_its_cause(stub, request_, named):
    code, message = await failure(stub.EncodeChat(request_))
    assert code == "INVALID_ARGUMENT"
    assert named in message


@pytest.mark.parametrize("size", [1, 20_000], ids=["on the loop", "in a worker"])
async def test_every_result_equals_the_librarys(stub, model, size):
    messages = [
        {"role": "user", "content": "An old question"},
        {"role": "assistant", "content": "An old answer"},
        {"role": "user", "content": [{"type": "text", "text": "<end>" + "x" * size}]},
        {"role": "assistant", "content": None, "tool_calls": [{"function": {"name": "f"}}]},
    ]
    options = {"max_tokens": size + 40, "return_spans": True, "strict": False}
    prompt = Tokenizer.from_pretrained(model).render_chat(messages, **options)
    assert (prompt.dropped, prompt.omitted) == (2, ["messages[3]"])
    request = pb.EncodeChatRequest(messages_json=json.dumps(messages), return_text=True, **options)
    spans = [{"start": start, "end": end} for start, end in prompt.spans]
    assert await stub.EncodeChat(request) == pb.EncodeChatResponse(
        **vars(prompt) | {"spans": spans}
    )
    request.ClearField("strict")
    code, message = await failure(stub.EncodeChat(request))
    assert code == "INVALID_ARGUMENT"
    assert message.startswith("the chat template leaves out messages[3];")


async def test_a_next_turn_keeps_the_sampled_ids(stub):
    earlier = [*b"user:a", END, *b"bot:ab"]
    reply = await stub.EncodeChat(chat(after_ids=earlier))
    assert reply.ids == [*earlier, END, *b"user:hi", END, *b"bot:"]


async def test_a_tokenizer_without_a_template_cannot_chat(stub):
    assert (await failure(stub.EncodeChat(chat(tokenizer="gpt2"))))[0] == "FAILED_PRECONDITION"


def test_a_gguf_file_alone_renders_a_chat_and_ends_a_stream(tmp_path):
    template = "{% for m in messages %}<|im_start|>{{ m.content }}{{ eos_token }}{% endfor %}"
    path = bpe_gguf(tmp_path / "model.gguf", other={"tokenizer.chat_template": template})
    with serving("--tokenizer", path) as server, Client(server.address) as client:
        start, *ids, end = client.encode_chat([{"role": "user", "content": "tea 🍵"}]).ids
        assert (start, end) == (400, 401)
        with client.decode_stream(stop_ids=client.get_tokenizer().eos_ids) as stream:
            assert "".join(map(stream.step, [*ids, end, *ids])) == "tea 🍵"
            assert (stream.finish.reason, stream.finish.stop_id) == ("stop_id", 401)
