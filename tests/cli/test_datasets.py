"""`--jsonl` and `chunk`, here and through a server."""

import json
import re
import subprocess
from contextlib import ExitStack

import pytest

from tests.cli.datasets import write
from tests.server.support import END, byte_model
from tests.serving import TOKENWIRE, serving
from tests.sweeps import sampled
from tokenwire.engine import InputError, Tokenizer, models

CHAT = [{"role": "user", "content": "hi"}, {"role": "bot", "content": "yo"}]
CHAT_IDS = [*b"user:hi", 258, *b"bot:yo", 258]


def lines(*records):
    return "".join(json.dumps(record) + "\n" for record in records).encode()


@pytest.fixture(scope="module", params=sampled(["here", "on a server"], every=2))
def flags(request, tmp_path_factory):
    model = byte_model(tmp_path_factory.mktemp("model"))
    if request.param == "here":
        yield "--tokenizer", model
    else:
        with serving("--tokenizer", model, "--max-request-bytes", "1MiB") as server:
            yield "--server", server.address


@pytest.mark.sweep
def test_count_gives_the_total_and_percentiles_over_many_blocks(tokenwire, flags):
    data = lines(*({"id": "é" * 9, "text": "x" * (n % 100 + 1)} for n in range(20_000)))
    shown = tokenwire("count", "--jsonl", *flags, stdin=data).stdout
    figures = {"records": 20_000, "total": 1_010_000, "min": 1, "p50": 50, "p90": 90, "p99": 99}
    figures["max"] = 100
    assert shown.split() == [str(each) for pair in figures.items() for each in pair]
    as_json = tokenwire("count", "--field", "text", "--json", *flags, stdin=data).stdout
    assert json.loads(as_json) == figures | {"errors": 0}


def test_encode_keeps_the_order_and_renders_chats(tokenwire, flags):
    records = [
        {"text": str(n) * 20} if n % 999 else {"text": None, "messages": CHAT} for n in range(9000)
    ]
    shown = tokenwire("encode", "--jsonl", *flags, stdin=lines(*records)).stdout
    ids = [list(each["text"].encode()) if each["text"] else CHAT_IDS for each in records]
    assert list(map(json.loads, shown.splitlines())) == [
        {"line": number, "ids": each} for number, each in enumerate(ids, 1)
    ]


def test_a_tables_export_gives_the_same_chat(tokenwire, flags):
    data = lines(
        {"text": "", "messages": CHAT},
        {"messages": json.dumps(CHAT), "tools": ""},
        {"text": "", "messages": []},
    )
    shown = tokenwire("encode", "--jsonl", *flags, stdin=data).stdout
    assert [json.loads(line)["ids"] for line in shown.splitlines()] == [CHAT_IDS, CHAT_IDS, []]


def test_a_file_as_people_save_it_gives_the_same(tokenwire, flags):
    data = (
        b'\xef\xbb\xbf{"text": "a\xe2\x80\xa8"}\r\n\r\n  \n{"n": NaN, "m": "\\ud83d", "text": "c"} '
    )
    shown = tokenwire("encode", "--jsonl", *flags, stdin=data).stdout
    assert shown == '{"line":1,"ids":[97,226,128,168]}\n{"line":4,"ids":[99]}\n'


@pytest.mark.parametrize(
    ("line", "cause"),
    sampled(
        [
            (b'{"text": "tea"', "not JSON: Expecting"),
            (b'{"text": "\xff"}', "UTF-8"),
            (b'{"text": "\\ud800"}', "surrogate"),
            (b'["tea"]', "not a JSON object"),
            (
                b'{"body": "\\u001b"}',
                "for 'text' or 'messages' or 'conversations'; its keys are 'body'",
            ),
            (b'{"text": 7}', "neither text nor"),
            (b'{"messages": [{"from": "cat", "value": "hi"}]}', "from must be one of"),
            (b'{"messages": [{"content": "hi"}]}', "role must be a string"),
            (b'{"text": "a"}\r{"text": "b"}', "CR alone"),
            (b'{"messages": [{"role": "cat"}]}', "Cats cannot chat"),
        ],
        every=5,
    ),
)
def test_a_bad_line_is_named_and_the_rest_go_on(tokenwire, flags, tmp_path, line, cause):
    (tmp_path / "a.jsonl").write_bytes(b'{"text": "x"}\n' + line + b'\n{"text": "yz"}')
    done = tokenwire("count", "a.jsonl", "--jsonl", "--json", *flags, status=1)
    assert (
        done.stderr.startswith("tokenwire: a.jsonl, line 2: ")
        and cause.lower() in done.stderr.lower()
    )
    assert [json.loads(done.stdout)[key] for key in ("records", "total", "errors")] == [2, 3, 1]


@pytest.mark.sweep
def test_a_file_that_cannot_be_read_does_not_stop_the_others(tokenwire, flags, tmp_path):
    (tmp_path / "good").write_text('{"text": "x"}')
    (tmp_path / "wide").write_text('{"text": "x"}\n' * 3, "utf-16")
    (tmp_path / "table").write_text("id,text\n" + "1,x\n" * 9999)
    (tmp_path / "whole").write_text(json.dumps([{"text": "x"}], indent=2))
    causes = {
        "wide": "UTF-16",
        "table": "none of its 10,000 records",
        "whole": "array",
        "gone": "gone: cannot read it",
    }
    for name, cause in causes.items():
        done = tokenwire("count", name, "good", "--jsonl", *flags, status=1)
        assert cause in done.stderr and done.stdout.startswith("records 1\n")


@pytest.mark.sweep
@pytest.mark.parametrize("flags", ["on a server"], indirect=True)
def test_what_is_too_large_for_the_server_says_so(tokenwire, flags):
    data = lines({"text": "a"}, {"text": "x" * 2**20}, {"text": "b"})
    done = tokenwire("count", "--jsonl", *flags, stdin=data, status=1)
    assert "line 2: it is over the server's --max-request-bytes" in done.stderr
    assert done.stdout.startswith("records 2\n")
    assert "input: it is over" in tokenwire("count", *flags, stdin=data, status=1).stderr


@pytest.mark.parametrize(
    "command",
    sampled(
        [
            ["prepare", "-o", "out"],
            ["count", "--jsonl"],
            ["count", "--jsonl", "--server"],
            ["encode", "--jsonl", "--server"],
        ],
        every=2,
    ),
)
def test_a_text_that_cannot_be_encoded_is_named_only_by_its_line(tokenwire, tmp_path, command):
    tokenizer = Tokenizer(models.WordLevel({"tea": 0, "<end>": 1}))
    (model := tmp_path / "model").mkdir()
    tokenizer.save(model / "tokenizer.json")
    (model / "tokenizer_config.json").write_text('{"eos_token": "<end>"}')
    with pytest.raises(InputError) as alone:
        tokenizer.encode_ids("milk")
    write(tmp_path / "a.jsonl", [{"text": "tea"}, {"text": "milk"}])
    with ExitStack() as stack:
        if "--server" in command:
            where = [stack.enter_context(serving("--tokenizer", model)).address]
        else:
            where = ["--tokenizer", model]
        done = tokenwire(*command, *where, "a.jsonl", status=1)
    assert done.stderr == f"tokenwire: a.jsonl, line 2: {alone.value}\n"


def test_a_message_that_the_template_drops_is_a_bad_line(tokenwire, tmp_path):
    template = "{% for m in messages if m.role == 'user' %}{{ m.content }}{% endfor %}"
    (byte_model(tmp_path) / "chat_template.jinja").write_text(template)
    data = lines(
        *(
            {"messages": [{"role": role, "content": "hi"}], "tools": "[]"}
            for role in ("user", "human")
        )
    )
    done = tokenwire("count", "--jsonl", "-t", tmp_path, stdin=data, status=1)
    assert "line 2: the chat template leaves out messages[0]" in done.stderr
    assert done.stdout.startswith("records 1\ntotal   2\n")
    done = tokenwire("count", "--jsonl", "--no-strict", "-t", tmp_path, stdin=data)
    assert done.stdout.startswith("records 2\ntotal   2\n")


@pytest.mark.sweep
@pytest.mark.parametrize(("given", "ids"), [([], [*b"<end>"]), (["--no-sanitize"], [END])])
def test_a_chat_is_sanitized_unless_that_is_declined(tokenwire, tmp_path, given, ids):
    (byte_model(tmp_path) / "chat_template.jinja").write_text("{{ messages[0].content }}")
    data = lines({"messages": [{"role": "user", "content": "<end>"}]})
    done = tokenwire("encode", "--jsonl", *given, "-t", tmp_path, stdin=data)
    assert json.loads(done.stdout)["ids"] == ids


@pytest.mark.sweep
def test_inspect_shows_a_templates_problems(tokenwire, tmp_path):
    (byte_model(tmp_path) / "chat_template.jinja").write_text("{{ bos_token }}")
    assert (
        "problems        the chat template prints bos_token"
        in tokenwire("inspect", tmp_path).stdout
    )


def test_a_terminal_gets_progress_and_a_histogram(on_terminal, flags, tmp_path):
    (tmp_path / "[b]a").write_bytes(lines(*({"text": "x" * n} for n in (2, 3, 3, 3, 9))))
    shown = on_terminal("count", "[b]a", "--jsonl", *flags)
    assert "[b]a" in shown and "100%" in shown
    rows = [row.split() for row in shown.splitlines()[-3:]]
    assert rows == [
        ["2", "to", "3", "█" * 40, "4"],
        ["4", "to", "7", "0"],
        ["8", "to", "15", "█" * 10, "1"],
    ]


@pytest.mark.sweep
def test_chunk_gives_json_in_a_pipe_and_text_on_a_terminal(tokenwire, on_terminal, flags, tmp_path):
    (tmp_path / "a").write_text("Thé vert.\n\nNoir\x1b.", "utf-8")
    done = tokenwire("chunk", "a", "gone", "--max-tokens", 12, *flags, status=1)
    assert list(map(json.loads, done.stdout.splitlines())) == [
        {"file": "a", "start": 0, "end": 9, "token_count": 10, "text": "Thé vert."},
        {"file": "a", "start": 11, "end": 17, "token_count": 6, "text": "Noir\x1b."},
    ]
    assert on_terminal("chunk", "a", "--max-tokens", 12, *flags).endswith("6 tokens\nNoir\\x1b.\n")
    refused = tokenwire("chunk", "a", "a", "--max-tokens", 2, "--overlap", 2, *flags, status=1)
    assert "no room" in refused.stderr


@pytest.mark.parametrize("name", sampled(["a.parquet", "a.jsonl.gz", "a.jsonl.zst"], every=3))
def test_each_command_reads_parquet_and_compressed_files(tokenwire, flags, tmp_path, name):
    data = write(tmp_path / "in" / name, [{"text": "Thé. Noir."}, {"text": "x"}]).read_bytes()
    shown = tokenwire("encode", "--jsonl", *flags, stdin=data).stdout
    assert json.loads(shown.splitlines()[1]) == {"line": 2, "ids": [120]}
    assert tokenwire("count", "--jsonl", "in", *flags).stdout.startswith("records 2\ntotal   12\n")
    shown = tokenwire("chunk", "--jsonl", "in", "--max-tokens", 6, *flags).stdout
    first, *rest = map(json.loads, shown.splitlines())
    place = {"file": f"in/{name}", "line": 1, "start": 0, "end": 4}
    assert first == place | {"token_count": 5, "text": "Thé."}
    assert [(each["line"], each["text"]) for each in rest] == [(1, "Noir."), (2, "x")]


def test_a_second_field_is_refused(tokenwire):
    assert "--field" in tokenwire("count", "--field", "a", "--field", "b", status=2).stderr


@pytest.mark.sweep
def test_bad_lines_before_the_first_good_one_are_all_named():
    data = lines(*[{"other": "x" * 200}] * 3000, {"text": "x"})
    done = subprocess.run([TOKENWIRE, "count", "--jsonl"], input=data, capture_output=True)
    assert [int(n) for n in re.findall(rb"line (\d+):", done.stderr)] == [*range(1, 3001)]
