"""The unary methods take and give plain values."""

import inspect
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import grpc
import numpy
import pytest
import tokenizers

import tokenwire.client
from tests.hub import REPOSITORIES, tokenizer_file
from tokenwire.client import (
    AsyncClient,
    ChatFeatures,
    ChatPrompt,
    Client,
    Encoding,
    FailedPreconditionError,
    InvalidArgumentError,
    NotFoundError,
    Padding,
    ResourceExhaustedError,
    TokenInfo,
    Truncation,
)
from tokenwire.engine import Tokenizer

COLUMNS = [
    "tokens",
    "offsets",
    "type_ids",
    "word_ids",
    "sequence_ids",
    "special_tokens_mask",
    "attention_mask",
]


@pytest.fixture
def minilm():
    reference = tokenizers.Tokenizer.from_file(str(tokenizer_file("minilm")))
    reference.no_padding()
    reference.no_truncation()
    return reference


@pytest.mark.parametrize("name", tokenwire.client.__all__)
def test_help_describes_each_class_and_method_with_its_real_result(name):
    kind = getattr(tokenwire.client, name)
    assert kind.__doc__.split("\n")[0].endswith(".")
    for method_name, method in inspect.getmembers(kind, inspect.isfunction):
        if not method_name.startswith("_"):
            assert method.__doc__.split("\n")[0].endswith("."), method_name
            assert "_script" not in str(inspect.signature(method)), method_name


def test_both_clients_have_the_same_methods_and_arguments():
    def surface(kind):
        methods = inspect.getmembers(kind, inspect.isfunction)
        return {
            name: [(p.name, p.kind, p.default) for p in inspect.signature(f).parameters.values()]
            for name, f in methods
            if name == "__init__" or not name.startswith("_")
        }

    asynchronous = surface(AsyncClient)
    del asynchronous["multiplexer"]  # it is for tasks
    assert surface(Client) == asynchronous


def test_fields_that_were_not_named_are_none(client):
    assert client.encode("Hello world") == Encoding([15496, 995])
    assert client.encode("", fields=["tokens"]) == Encoding([], tokens=[])


@pytest.mark.parametrize(
    "sides", [("Héllo 世界", "tokenizers!"), (["Héllo", "世界"], ["unaffable"])]
)
def test_every_field_is_the_references(client, minilm, sides):
    minilm.enable_padding(length=16, direction="left", pad_type_id=1)
    expected = minilm.encode(*sides, is_pretokenized=isinstance(sides[0], list))
    padding = Padding(16, direction="left", pad_type_id=1)
    got = client.encode(*sides, tokenizer="minilm", fields=COLUMNS, padding=padding)
    for name in ["ids", *COLUMNS]:
        assert getattr(got, name) == getattr(expected, name), name


@pytest.mark.parametrize(("unit", "end"), [("char", 1), ("utf16", 2), ("byte", 4)])
def test_offset_units(client, unit, end):
    assert set(client.encode("🍵", fields=["offsets"], offset_unit=unit).offsets) == {(0, end)}


def test_overflow_windows_carry_the_same_fields(client):
    got = client.encode("a b c d e", truncation=Truncation(3, 1), fields=["tokens", "overflowing"])
    assert got.truncated
    assert [got.tokens, *(window.tokens for window in got.overflowing)] == [
        ["a", "Ġb", "Ġc"],
        ["Ġc", "Ġd", "Ġe"],
    ]


def test_a_batch_mixes_texts_pairs_and_words(connect, client_server, minilm):
    client = connect(client_server.address, tokenizer="minilm")
    inputs = ["one", ("one", "two"), ["one", "two"], ("", "")]
    expected = [
        minilm.encode("one").ids,
        minilm.encode("one", "two").ids,
        minilm.encode(["one", "two"], is_pretokenized=True).ids,
        minilm.encode("", "").ids,
    ]
    assert [encoding.ids for encoding in client.encode_batch(iter(inputs))] == expected
    assert client.count_tokens(inputs) == [len(ids) for ids in expected]
    assert client.count_tokens(["one"], add_special_tokens=False) == [1]


def test_padded_batches_are_arrays(client, minilm):
    inputs = ["one", ("one", "two three")]
    minilm.enable_padding()
    batch = client.encode_padded(inputs, tokenizer="minilm")
    for name, column in batch._asdict().items():
        assert column.dtype == numpy.int64
        assert column.tolist() == [getattr(row, name) for row in minilm.encode_batch(inputs)]
    assert client.encode_padded([], tokenizer="minilm").ids.shape == (0, 0)
    with pytest.raises(InvalidArgumentError, match="add a truncation"):
        client.encode_padded(inputs, tokenizer="minilm", padding=Padding(4))


def test_decoding_takes_lists_and_arrays(client):
    assert client.decode(numpy.array([15496, 50256])) == "Hello"
    assert client.decode([15496, 50256], skip_special_tokens=False) == "Hello<|endoftext|>"
    assert client.decode_batch(numpy.array([[15496], [995]])) == ["Hello", " world"]


def test_chat(client):
    messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Tea? 🍵"}]
    prompt = client.encode_chat(messages, tokenizer="smollm2", return_text=True)
    assert prompt.text.endswith("<|im_start|>user\nTea? 🍵<|im_end|>\n<|im_start|>assistant\n")
    assert prompt.ids == client.encode(prompt.text, tokenizer="smollm2").ids
    assert client.encode_chat(messages, tokenizer="smollm2").text is None
    with pytest.raises(FailedPreconditionError):
        client.encode_chat(messages)


def test_chat_options_and_results_equal_the_librarys(client):
    local = Tokenizer.from_pretrained(REPOSITORIES["smollm2"])
    question = {"role": "user", "content": [{"type": "text", "text": "Tea?"}]}
    messages = [question, {"role": "assistant", "content": "Yes"}] * 3
    tools = [{"type": "function", "function": {"name": "brew"}}]
    for sent, options in [
        (messages, {"max_tokens": 50, "tools": tools, "strict": False}),
        (messages, {"continue_final_message": "content", "template_kwargs": {"a": 1}}),
        ([question], {"after_ids": local.encode_chat(messages[:1]), "strict": True}),
        ([question], {"after_ids": local.encode_chat(messages[:1]), "history": messages}),
    ]:
        expected = local.render_chat(sent, return_spans=True, **options)
        got = client.encode_chat(
            sent, tokenizer="smollm2", return_spans=True, return_text=True, **options
        )
        assert got == ChatPrompt(**vars(expected) | {"ids": list(expected.ids)})
    with pytest.raises(InvalidArgumentError, match="leaves out tools"):
        client.encode_chat(messages, tokenizer="smollm2", tools=tools)
    with pytest.raises(InvalidArgumentError, match="unknown option: tools_json"):
        client.encode_chat(messages, tools_json="[]")
    features = client.get_tokenizer(tokenizer="smollm2").chat_features
    assert (features, client.get_tokenizer().chat_features) == (
        ChatFeatures(False, False, True, False),
        None,
    )


def test_a_message_may_be_a_model_of_an_sdk(client):
    message = SimpleNamespace(model_dump=lambda: {"role": "user", "content": "Tea?", "audio": None})
    assert "Tea?" in client.encode_chat([message], tokenizer="smollm2", return_text=True).text


def test_lookups_keep_their_order(client):
    assert client.lookup_tokens(["<|endoftext|>", 995, "no such token", -1]) == [
        TokenInfo(50256, "<|endoftext|>", b"<|endoftext|>", special=True),
        TokenInfo(995, "Ġworld", b" world", special=False),
        None,
        None,
    ]


def test_tokenizers_describe_themselves(client):
    gpt2, minilm, _ = client.list_tokenizers()
    assert gpt2 == client.get_tokenizer()
    assert (gpt2.name, gpt2.model_type, gpt2.vocab_size) == ("gpt2", "BPE", 50257)
    assert (gpt2.special_tokens, gpt2.eos_ids) == ({"<|endoftext|>": 50256}, [50256])
    assert (gpt2.truncation, gpt2.padding) == (None, None)
    assert minilm.truncation == Truncation(128, direction="right")
    assert minilm.padding == Padding(128, direction="right", pad_id=0)


def test_a_reply_may_pass_grpcs_default_limit(client):
    assert len(client.encode("a", padding=Padding(1_200_000, pad_id=0)).ids) == 1_200_000


def test_statuses_become_typed_errors(client):
    with pytest.raises(NotFoundError, match="minilm") as caught:
        client.encode("a", tokenizer="missing")
    assert caught.value.code is grpc.StatusCode.NOT_FOUND
    with pytest.raises(InvalidArgumentError):
        client.encode("a", "b", bos_id=0)
    with pytest.raises(ResourceExhaustedError) as exhausted:
        client.encode("a" * (2 << 20))
    assert exhausted.value.request_bytes > 2 << 20


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda c: c.encode("\ud800"), "surrogate"),
        (lambda c: c.encode(["\ud800"]), "surrogate"),
        (lambda c: c.encode(b"bytes"), "not bytes"),
        (lambda c: c.encode("a", fields=["token"]), "one of tokens, offsets"),
        (lambda c: c.encode("a", fields="tokens"), "must be a list"),
        (lambda c: c.encode("a", truncation=Truncation(-1)), "out of range"),
        (lambda c: c.encode("a", misspelt=True), "misspelt"),
        (lambda c: c.decode([1], misspelt=True), "misspelt"),
        (lambda c: c.encode_padded(["a"], fields=["tokens"]), "unknown option: fields"),
        (lambda c: c.decode([1 << 40]), "out of range"),
        (lambda c: c.encode_batch("abc"), "must be a list"),
        (lambda c: c.encode_batch([("a", "b", "c")]), "a tuple is a pair"),
        (lambda c: c.encode_chat([{"content": object()}]), "JSON"),
        (lambda c: c.decode_stream(stop_strings="END"), "must be a list"),
    ],
)
def test_what_no_message_can_hold_is_an_invalid_argument(client, call, message):
    with pytest.raises(InvalidArgumentError, match=message):
        call(client)


def test_a_closed_client_says_so(client):
    client.close()
    with pytest.raises(FailedPreconditionError, match="closed"):
        client.encode("a")


def test_threads_share_a_client(client_server, gpt2):
    texts = [f"text number {n}" for n in range(64)]
    with Client(client_server.address) as client, ThreadPoolExecutor(8) as pool:
        got = [encoding.ids for encoding in pool.map(client.encode, texts)]
    assert got == [gpt2.encode(text).ids for text in texts]


def test_an_infinite_timeout_is_none(client):
    assert client.encode("Hello", timeout=float("inf")).ids == [15496]


def test_fields_that_can_be_read_only_once_are_refused(client):
    with pytest.raises(InvalidArgumentError, match="fields must be a list"):
        client.encode("Hello", fields=iter(["tokens"]))
