"""`encode`, `decode`, `count` and `inspect`, without a server."""

import json
import re
from importlib.metadata import version

import pytest

from tests.engine.chat.support import TRL, write_model
from tests.hub import tokenizer_file
from tests.sweeps import sampled
from tokenwire.engine import AddedToken, Tokenizer, models, pre_tokenizers, processors

HOSTILE = "\x1b]0;x\x07\x9b\u202e"
ESCAPED = r"\x1b]0;x\x07\x9b\u202e"


@pytest.fixture(autouse=True)
def small(tmp_path):
    Tokenizer(
        models.WordLevel({"[UNK]": 0, "<s>": 1, "tea": 2, "世界": 3, HOSTILE: 4}),
        pre_tokenizer=pre_tokenizers.WhitespaceSplit(),
        post_processor=processors.TemplateProcessing.parse("<s> $A", "<s> $A $B:1", {"<s>": 1}),
        added_tokens=[AddedToken("<s>", special=True), AddedToken("\x1b[2J", special=True)],
    ).save(tmp_path / "t.json")


def test_a_pipe_carries_text_to_ids_and_back_exactly(tokenwire):
    gpt2, text = tokenizer_file("gpt2"), "Hello\r\n\n世界 \x1b[1m"
    ids = tokenwire("encode", "-t", gpt2, stdin=text.encode("utf-8-sig")).stdout
    assert ids.startswith("15496 ")
    assert tokenwire("decode", "-t", gpt2, stdin=ids.encode()).stdout == text


def test_encode_gives_rows_or_json_with_character_offsets(tokenwire):
    rows = tokenwire("encode", "-t", "t.json", "--offsets", "世界 x").stdout
    assert rows == "1\t0\t0\t<s>\t\n3\t0\t2\t世界\t世界\n0\t3\t4\t[UNK]\tx\n"
    found = tokenwire("encode", "-t", "t.json", "--json", "--no-special-tokens", " tea").stdout
    assert json.loads(found) == {"ids": [2], "tokens": ["tea"], "offsets": [[1, 4]]}


def test_a_files_own_truncation_never_shortens_the_text(tokenwire):
    found = tokenwire("encode", "-t", tokenizer_file("minilm"), "--json", "tea " * 300).stdout
    assert len(json.loads(found)["ids"]) == 302


def test_a_terminal_shows_tokens_in_colour(on_terminal):
    command = "encode", "-t", "t.json", "--ids", "tea"
    shown = on_terminal(*command)
    assert len(set(re.findall(r"\x1b\[48;5;\d+m", shown))) == 2
    assert re.sub(r"\x1b\[[\d;]+m", "", shown) == "<s> tea\n1 2\n"
    assert on_terminal(*command, NO_COLOR="1") == "<s> tea\n1 2\n"


@pytest.mark.parametrize(
    ("command", "escaped"),
    sampled(
        [
            (["encode", "-t", "t.json", HOSTILE], ESCAPED),
            (["encode", "-t", "t.json", "--offsets", HOSTILE], ESCAPED),
            (["decode", "-t", "t.json", "4"], ESCAPED),
            (["count", "-t", "t.json", HOSTILE, HOSTILE + "absent"], ESCAPED),
            (["train", "-o", "new.json", HOSTILE + "absent"], ESCAPED),
            (["inspect", "t.json"], r"\x1b[2J"),
        ],
        every=3,
    ),
)
def test_control_characters_reach_a_terminal_only_as_escapes(
    on_terminal, tmp_path, command, escaped
):
    (tmp_path / HOSTILE).write_text("tea")
    shown = on_terminal(*command, NO_COLOR="1", TERM="dumb")
    assert escaped in shown
    assert not set(shown) & set("\x1b\x07\x9b\u202e")


@pytest.mark.parametrize(
    "given", sampled([b"\xef\xbb\xbf1, 2\r\n\r\n3\r\n", b"[1,2,3]", b'{"ids":[1,2,3]}'], every=3)
)
def test_decode_reads_ids_as_people_write_them(tokenwire, given):
    assert tokenwire("decode", "-t", "t.json", stdin=given).stdout == "tea 世界"


def test_decode_keeps_special_tokens_on_request(tokenwire):
    found = tokenwire("decode", "-t", "t.json", "--special-tokens", "--json", 1, 2).stdout
    assert json.loads(found) == {"text": "<s> tea"}


def test_count_lists_each_file_and_carries_on_past_a_bad_one(tokenwire, tmp_path):
    (tmp_path / "a").write_text("tea " * 10)
    (tmp_path / "b").write_bytes(b"tea\n\xff")
    done = tokenwire("count", "-t", "t.json", "a", "b", "-", stdin=b"tea", status=1)
    assert done.stdout == "11 a\n 2 -\n13 total\n"
    assert done.stderr.startswith("tokenwire: b, line 2: not UTF-8")


def test_count_of_standard_input_is_a_bare_number_or_json(tokenwire):
    assert tokenwire("count", "-t", "t.json", "--no-special-tokens", stdin=b"a b").stdout == "2\n"
    found = tokenwire("count", "-t", "t.json", "--json", stdin=b"a b").stdout
    assert json.loads(found) == {"files": [{"file": "-", "tokens": 3}], "total": 3}


def test_inspect_shows_the_pipeline_and_special_tokens(tokenwire):
    shown = tokenwire("inspect", tokenizer_file("t5")).stdout
    assert re.search(r"pre-tokenizer +WhitespaceSplit\n +Metaspace ", shown)
    assert 'TemplateProcessing single="$A </s>" pair="$A </s> $B </s>"' in shown
    assert re.search(r"special tokens +0 <pad>\n +1 </s>\n", shown)
    assert len(shown) < 3000


def test_inspect_shows_how_replies_are_written(tokenwire, tmp_path):
    folder = write_model(tmp_path, TRL["qwen3"].read_text("utf-8"), eos_token="<|im_end|>")
    shown = tokenwire("inspect", folder).stdout
    assert "reasoning       <think> ... </think>\n" in shown
    assert 'tool calls      <tool_call> {"name": NAME, "arguments": JSON} </tool_call>\n' in shown


def test_inspect_says_why_a_tokenizer_is_not_compiled(tokenwire, monkeypatch):
    monkeypatch.setenv("TOKENWIRE_PURE_PYTHON", "1")
    facts = json.loads(tokenwire("inspect", "t.json", "--json").stdout)
    assert (facts["compiled"], facts["model_type"], facts["vocab_size"]) == (False, "WordLevel", 6)
    assert f"no: {facts['why_not_compiled']}\n" in tokenwire("inspect", "t.json").stdout


@pytest.mark.parametrize(
    ("command", "cause"),
    sampled(
        [
            (["encode", "-t", "absent.json", "tea"], "absent.json"),
            (["encode", "-t", "t.json", "\udcff"], "surrogate"),
            (["decode", "-t", "t.json", "2", "tea"], "'tea' is not a token id"),
            (["decode", "-t", "t.json", "[1.5]"], "not a list of ids"),
            (["count", "-t", "t.json", "."], "Is a directory"),
            (["inspect", "x" * 300], "too long"),
        ],
        every=3,
    ),
)
def test_an_error_is_one_line_that_names_its_cause(tokenwire, command, cause):
    done = tokenwire(*command, status=1)
    assert cause in done.stderr
    assert done.stdout == ""


def test_a_full_disk_is_one_line(shell):
    said = shell("tokenwire encode -t t.json tea 2>&1 >/dev/full || echo failed")
    assert re.fullmatch(r"tokenwire: .*No space left on device\nfailed\n", said)


def test_what_the_locale_cannot_show_is_escaped(tokenwire, monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "latin-1")
    assert r"\u4e16\u754c" in tokenwire("encode", "-t", "t.json", "--offsets", "世界").stdout


def test_the_version_is_the_distributions(tokenwire):
    assert tokenwire("--version").stdout == f"tokenwire {version('tokenwire')}\n"
