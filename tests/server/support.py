"""A model that loads at once, and short ways to call a server through the bare stubs."""

import contextlib
import json

import grpc
import tokenizers

from tokenwire.v1 import tokenizer_pb2 as pb
from tokenwire.v1.tokenizer_pb2_grpc import TokenizerServiceStub

# In the byte model, an id below 256 is that byte. These follow.
PAIR, LONG, END, PAD = 256, 257, 258, 259
LONG_TEXT = "z" * 200

TEMPLATE = (
    "{% for i in range(spin | default(0)) %}{% for j in range(99999) %}{% endfor %}{% endfor %}"
    "{% for tool in tools or [] %}{{ tool | tojson }}{% endfor %}"
    "{% for message in messages %}"
    "{% if message.role == 'cat' %}{{ raise_exception('Cats cannot chat') }}{% endif %}"
    "{{ message.role }}:{{ message.content }}<end>"
    "{% endfor %}"
    "{% if add_generation_prompt %}{{ speaker | default('bot') }}:{% endif %}"
)


def byte_model(folder, dropout=None, decoder=None):
    """Write a model folder whose tokenizer has a token for each byte, and one merge: "ab"."""
    visible = [*range(33, 127), *range(161, 173), *range(174, 256)]
    others = iter(range(256, 512))
    vocab = {chr(byte if byte in visible else next(others)): byte for byte in range(256)}
    vocab |= {"ab": PAIR, LONG_TEXT: LONG}
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE(vocab, [("a", "b")], dropout=dropout))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoder or tokenizers.decoders.ByteLevel()
    tokenizer.add_special_tokens(["<end>", "<pad>"])
    folder.mkdir(parents=True, exist_ok=True)
    tokenizer.save(str(folder / "tokenizer.json"))
    config = {"chat_template": TEMPLATE, "eos_token": "<end>", "model_max_length": 2048}
    (folder / "tokenizer_config.json").write_text(json.dumps(config))
    return folder


def channel_to(address, *options):
    roomy = ("grpc.max_receive_message_length", -1)
    return grpc.aio.insecure_channel(
        address, [roomy, ("grpc.use_local_subchannel_pool", 1), *options]
    )


@contextlib.asynccontextmanager
async def stub_for(address, *options):
    """A stub on a connection of its own."""
    async with channel_to(address, *options) as channel:
        yield TokenizerServiceStub(channel)


def batch(texts, tokenizer="", **options):
    inputs = [text if isinstance(text, dict) else {"text": text} for text in texts]
    return pb.EncodeBatchRequest(tokenizer=tokenizer, inputs=inputs, options=options)


def single(text, tokenizer="", **options):
    item = text if isinstance(text, dict) else {"text": text}
    return pb.EncodeRequest(tokenizer=tokenizer, input=item, options=options)


def chat(content="hi", role="user", variables=None, **fields):
    messages = json.dumps([{"role": role, "content": content}])
    keywords = json.dumps(variables or {})
    return pb.EncodeChatRequest(messages_json=messages, template_kwargs_json=keywords, **fields)


def long_chat():
    """Return a chat that is too long for the event loop, and so runs in a worker."""
    return chat("x" * 20_000)


def runaway():
    """A chat whose template would run for minutes."""
    return chat(variables={"spin": 99999})


async def exchange(call, request):
    await call.write(request)
    return await call.read()


async def failure(awaitable):
    """Return the name of the status that a call fails with, and its message."""
    try:
        response = await awaitable
    except grpc.aio.AioRpcError as error:
        return error.code().name, error.details()
    raise AssertionError(f"the call succeeded: {str(response)[:200]}")
