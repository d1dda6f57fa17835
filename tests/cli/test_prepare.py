"""`tokenwire prepare`: what it writes for text and for chats."""

import gzip
import json
import math
import random
import struct

import numpy
import pyarrow
import pyarrow.parquet
import pytest
import tokenizers

from tests.cli.datasets import ODD_TEXTS, rows_in, write
from tests.engine.chat.support import ASK, TOOLS, TRL, call, calls, result, says, write_model
from tests.hub import REPOSITORIES, tokenizer_file
from tests.server.support import END, byte_model
from tests.sweeps import sampled
from tokenwire import Tokenizer

ANSWER = says("assistant", "Hot", reasoning_content="Hm")


@pytest.fixture(scope="module")
def qwen(tmp_path_factory):
    source = TRL["qwen3"].read_text("utf-8")
    return write_model(tmp_path_factory.mktemp("qwen"), source, eos_token="<|im_end|>")


@pytest.fixture
def prepare(tokenwire, tmp_path):
    model = byte_model(tmp_path / "model")
    return lambda *words, t=model, **more: tokenwire(
        "prepare", *words, "-o", "out", "-t", t, **more
    )


def samples_of(model, *chats, **options):
    tokenizer = Tokenizer.from_pretrained(model)
    found = (each for chat in chats for each in tokenizer.training_samples(chat, **options))
    return [{"input_ids": each.input_ids, "labels": each.labels} for each in found]


@pytest.mark.parametrize("name", sampled(["gpt2", "t5", "roberta"], every=3))
def test_text_has_the_references_ids_and_one_end_token(prepare, tmp_path, name):
    reference = tokenizers.Tokenizer.from_file(str(tokenizer_file(name)))
    reference.encode_special_tokens = True
    eos = [Tokenizer.from_pretrained(REPOSITORIES[name]).eos_token_id]
    rows = [each.ids + eos * (each.ids[-1:] != eos) for each in reference.encode_batch(ODD_TEXTS)]
    names = ["in/b.jsonl", "in/b.jsonl.gz", "in/c/a.json.zst", "in/d.parquet", "a.txt"]
    for each in names:
        write(tmp_path / each, [{"id": 1, "text": text} for text in ODD_TEXTS])
    (tmp_path / "in/_SUCCESS").touch()
    done = prepare("in", "a.txt", "--json", t=REPOSITORIES[name])
    assert rows_in(tmp_path / "out") == [[{"input_ids": ids} for ids in rows]] * 5
    assert json.loads(done.stdout)["tokens"] == 5 * sum(map(len, rows))
    visible = sorted(path.name for path in (tmp_path / "out").glob("[!._]*"))
    assert visible == [f"0000{n}-{stem}.parquet" for n, stem in enumerate([*"bbad", "a.txt"])]


def test_a_large_file_keeps_its_order_through_both_paths(prepare, tmp_path):
    """Only the block with an empty line is read record by record."""
    texts = [f"{n}é" * 300 for n in range(10_000)]
    records = [{"text": text} for text in texts]
    write(tmp_path / "a.jsonl", [*records[:5000], "", *records[5000:]])
    prepare("a.jsonl")
    [shard] = (tmp_path / "out").glob("*.parquet")
    assert pyarrow.parquet.read_metadata(shard).num_row_groups > 15  # a long list, to Thrift
    column = pyarrow.parquet.read_table(shard)["input_ids"].combine_chunks()
    expected = b"".join(text.encode() + b"\2" for text in texts)  # END is 256 + 2
    assert column.flatten().to_numpy().astype("u1").tobytes() == expected
    assert column.value_lengths().to_pylist() == [len(text.encode()) + 1 for text in texts]


@pytest.mark.parametrize("kind", sampled(["large_string", "string_view", "dictionary"], every=3))
def test_any_kind_of_string_column_and_a_dotted_field(prepare, tmp_path, kind):
    texts = pyarrow.array(["x", "yz", "x"])
    texts = texts.dictionary_encode() if kind == "dictionary" else texts.cast(kind)
    nested = pyarrow.StructArray.from_arrays([texts], ["title"])
    pyarrow.parquet.write_table(pyarrow.table({"meta": nested}), tmp_path / "a.parquet")
    pyarrow.parquet.write_table(pyarrow.table({"meta.title": texts}), tmp_path / "b.parquet")
    write(tmp_path / "c.jsonl", [{"meta": {"title": text}} for text in texts.to_pylist()])
    write(tmp_path / "d.jsonl", [{"meta.title": text} for text in texts.to_pylist()])
    (tmp_path / "e.parquet.gz").write_bytes(gzip.compress((tmp_path / "a.parquet").read_bytes()))
    prepare("a.parquet", "b.parquet", "c.jsonl", "d.jsonl", "e.parquet.gz", "--field", "meta.title")
    rows = [{"input_ids": [*text, END]} for text in (b"x", b"yz", b"x")]
    assert rows_in(tmp_path / "out") == [rows] * 5


@pytest.mark.sweep
def test_without_the_kernel_the_rows_are_the_same(prepare, tmp_path, monkeypatch):
    monkeypatch.setenv("TOKENWIRE_PURE_PYTHON", "1")
    prepare(write(tmp_path / "a.parquet", [{"text": "x<end>"}, {"text": ""}]))
    assert rows_in(tmp_path / "out") == [[{"input_ids": [*b"x<end>", END]}, {"input_ids": [END]}]]


@pytest.mark.parametrize(
    ("name", "kind"), sampled([("gpt2", "<u2"), ("xlm-roberta", "<i4")], every=2)
)
def test_megatrons_files_index_each_document(prepare, tmp_path, name, kind):
    draw = random.Random(1)
    texts = draw.choices(ODD_TEXTS, k=70_000)  # more than the index is written at a time
    prepare(
        write(tmp_path / "a.jsonl", [{"text": t} for t in texts]),
        "--format",
        "megatron",
        t=REPOSITORIES[name],
    )
    index = (tmp_path / "out/00000-a.idx").read_bytes()
    ids = numpy.fromfile(tmp_path / "out/00000-a.bin", kind)
    code, count = {"<u2": 8, "<i4": 4}[kind], len(texts)
    assert struct.unpack_from("<9sQBQQ", index) == (b"MMIDIDX\0\0", 1, code, count, count + 1)
    lengths = numpy.frombuffer(index, "<i4", count, 34)
    starts, bounds = numpy.split(numpy.frombuffer(index[34 + 4 * count :], "<i8"), [count])
    assert bounds.tolist() == [*range(count + 1)] and lengths.sum() == len(ids)
    tokenizer = Tokenizer.from_pretrained(REPOSITORIES[name])
    for n in 0, count - 1, *draw.sample(range(count), 50):
        row = ids[starts[n] // ids.itemsize :][: lengths[n]].tolist()
        own = [*tokenizer.encode_ids(texts[n], split_special_tokens=True)]
        assert row in (own, [*own, tokenizer.eos_token_id]) and row[-1] == tokenizer.eos_token_id


def test_each_shape_of_chat_gives_the_same_samples(prepare, tmp_path, qwen):
    made = call({"leaf": "Keemun"})
    system, function = says("system", "Be brief."), TOOLS[0]["function"]
    chat = [system, ASK, calls(made, content=""), result(), ANSWER]
    use = {"type": "tool_use", "id": made["id"], "name": "brew", "input": {"leaf": "Keemun"}}
    blocks = [
        says("assistant", [use]),
        says("user", [{"type": "tool_result", "tool_use_id": made["id"], "content": "Lapsang"}]),
        says(
            "assistant", [{"type": "thinking", "thinking": "Hm"}, {"type": "text", "text": "Hot"}]
        ),
    ]
    schema = {"name": "brew", "description": "Brews", "input_schema": function["parameters"]}
    spoken = [
        ("human", "Assam"),
        ("function_call", json.dumps(made["function"])),
        ("observation", "Lapsang"),
        ("gpt", "<think>Hm</think>Hot"),
    ]
    shared = [{"from": speaker, "value": value} for speaker, value in spoken]
    with_nan = [*chat[:2], calls(made, content=math.nan), *chat[3:]]
    records = [
        {"messages": chat, "tools": TOOLS},
        {"text": math.nan, "system": math.nan, "messages": with_nan, "tools": TOOLS},
        {"messages": chat, "tools": TOOLS, "system": "Be brief."},
        {"messages": json.dumps(chat), "tools": json.dumps(TOOLS)},
        {"messages": [*map(json.dumps, chat)], "tools": [*map(json.dumps, TOOLS)]},
        {"system": "Be brief.", "messages": chat[1:], "tools": TOOLS},
        {"system": "Be brief.", "messages": [ASK, *blocks], "tools": [schema]},
        {"system": "Be brief.", "conversations": shared, "tools": json.dumps([function])},
    ]
    prepare(write(tmp_path / "a.jsonl", records), t=qwen)
    assert rows_in(tmp_path / "out") == [samples_of(qwen, chat, tools=TOOLS) * len(records)]


def test_only_the_nulls_that_a_struct_adds_are_dropped(prepare, tmp_path, qwen):
    def chat(**arguments):
        return [ASK, calls(call(arguments), content="")]

    write(tmp_path / "a.parquet", [{"messages": chat(leaf="Keemun")}, {"messages": chat(cups=2)}])
    write(tmp_path / "b.jsonl", [{"messages": chat(cups=None)}])
    prepare("a.parquet", "b.jsonl", t=qwen)
    expected = (
        samples_of(qwen, chat(leaf="Keemun"), chat(cups=2)),
        samples_of(qwen, chat(cups=None)),
    )
    assert rows_in(tmp_path / "out") == [*expected]


def test_a_records_own_keywords_tools_and_weights_count(prepare, tmp_path, qwen):
    thought = [{"type": "thinking", "thinking": "Hm"}, {"type": "text", "text": "Hot"}]
    chat = [ASK, says("assistant", thought, weight=0), ASK, says("assistant", "No")]
    own = {"chat_template_kwargs": {"enable_thinking": True}, "tools": TOOLS}
    write(tmp_path / "a.jsonl", [{"body": {"messages": chat}}, {"body": {"messages": chat} | own}])
    off = {"enable_thinking": False}
    prepare("a.jsonl", "--field", "body.messages", "--template-kwargs", json.dumps(off), t=qwen)
    chat[1] = ANSWER | {"weight": 0}
    expected = samples_of(qwen, chat, template_kwargs=off) + samples_of(qwen, chat, tools=TOOLS)
    assert rows_in(tmp_path / "out") == [expected]


def test_every_shard_has_labels_if_any_input_has_chats(prepare, tmp_path, qwen):
    write(tmp_path / "in/a.jsonl", [])
    write(tmp_path / "in/b.jsonl", [{"text": "Tea"}])
    write(tmp_path / "in/part-0.json", [" " * 300_000, {"text": "", "messages": [ASK, ANSWER]}])
    assert "in/a.jsonl has no records" in prepare("in", t=qwen).stderr
    ids = [*Tokenizer.from_pretrained(qwen).encode_ids("Tea<|im_end|>")]
    expected = [{"input_ids": ids, "labels": ids}, *samples_of(qwen, [ASK, ANSWER])]
    assert pyarrow.parquet.read_table(tmp_path / "out").to_pylist() == expected


def test_a_terminal_gets_a_progress_bar(on_terminal, tmp_path):
    write(tmp_path / "a.jsonl", [{"text": "Tea"}])
    shown = on_terminal("prepare", "a.jsonl", "-o", "out", "-t", byte_model(tmp_path / "model"))
    assert "100%" in shown and shown.endswith("1 row, 4 tokens, 0 bad records\n")
