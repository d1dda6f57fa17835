"""The rules of docs/replies.md, for replies that are written as their template would."""

import json

import pytest

from tests.engine.chat.support import ASK, calls, result, says
from tests.engine.paths import copy_on_general_path
from tests.engine.replies.support import (
    BREW,
    BREWS,
    TOOLS,
    calls_made,
    hermes,
    ids_of,
    joined,
    meaning,
    model,
    prompt_of,
    read,
    stepped,
    tagged,
    tool,
)
from tests.sweeps import sampled
from tokenwire.engine import Finish, InputError, Tokenizer, UnsupportedError
from tokenwire.engine.unstable import backlog_of, complete_calls, prime, size_of

HARMONY = "<|channel|>analysis<|message|>Hm<|end|><|start|>assistant<|channel|>commentary"


def streamed(text, name="qwen3", **config):
    tokenizer = model(name)
    stream = tokenizer.decode_chat_stream(tools=TOOLS, prompt_ids=prompt_of(tokenizer), **config)
    return stepped(stream, ids_of(tokenizer, text)), stream.finish


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("qwen3", "<think>\n a\n\nb \n</think>\n\n c \n<|im_end|>", ("c", "a\n\nb", [])),
        ("qwen3", "<think>cut short </thi", ("", "cut short </thi", [])),
        ("qwen3", f"<think>{BREW}</think>", ("", BREW, [])),
        ("qwen3", "Say <think>, or <tool_call> it.", ("Say <think>, or <tool_call> it.", "", [])),
        ("qwen3", f"A{BREW}B{BREW}\nC", ("AB\nC", "", BREWS * 2)),
        ("qwen3", hermes("pour", "{}") + BREW, ("", "", [("pour", {}), *BREWS])),
        ("qwen3", '<tool_call>{"arguments":{"cups":2},"name":"brew"}', ("", "", BREWS)),
        ("qwen3", '<tool_call>{"name": "ring"}</tool_call>', ("", "", [("ring", {})])),
        (
            "qwen3",
            hermes("brew", '{"leaf": "}</tool_call>"}'),
            ("", "", [("brew", {"leaf": "}</tool_call>"})]),
        ),
        ("qwen3_5_think", "Hm</think>Tea", ("Tea", "Hm", [])),
        (
            "qwen3_coder",
            tagged("body", "\n    a </parameter> b\n"),
            ("", "", [("write", {"body": "\n    a </parameter> b\n"})]),
        ),
        ("llama3_1", '{"name": "Ada", "cups": 2}', ('{"name": "Ada", "cups": 2}', "", [])),
        ("llama3_1", '<|python_tag|>{"name": "brew", "parameters": {"cups": 2}}', ("", "", BREWS)),
        (
            "gptoss",
            HARMONY + ' to=functions.brew <|constrain|>json<|message|>{"cups": 2}<|call|>',
            ("", "Hm", BREWS),
        ),
        ("gptoss", HARMONY + "<|message|>One moment<|end|>", ("One moment", "Hm", [])),
        (
            "gptoss",
            HARMONY + "<|message|>A<|end|><|start|>assistant<|channel|>final json<|message|>B",
            ("A\nB", "Hm", []),
        ),
        (
            "qwen3",
            "<|im_start|>" + hermes("brew", '{"leaf": "<|im_start|>"}'),
            ("", "", [("brew", {"leaf": "<|im_start|>"})]),
        ),
        ("gptoss", HARMONY[:-4], ("", "Hm", [])),
        (
            "lfm2_2_5_v3",
            r"</think><|tool_call_start|>[brew(leaf='\x41\U0001F375\'\d'), ring()]",
            ("", "", [("brew", {"leaf": "A🍵'\\d"}), ("ring", {})]),
        ),
    ],
)
def test_what_models_write(name, text, expected):
    message = read(model(name), text)
    assert meaning(message) == expected
    assert "invalid_tool_calls" not in message


def test_the_message_has_only_keys_with_something_in_them():
    assert read(model("qwen3"), "<think></think>") == {"role": "assistant", "content": ""}


def test_with_no_tools_there_are_no_calls():
    assert read(model("qwen3"), BREW, tools=None) == {"role": "assistant", "content": BREW}


def test_json_arguments_are_the_models_own_text():
    arguments = '{ "leaf":"\\u8336\\/\\n" ,\n"cups" : 2.50e0}'
    [call] = read(model("qwen3"), hermes("brew", arguments))["tool_calls"]
    assert call["function"]["arguments"] == arguments


@pytest.mark.parametrize(
    "arguments",
    [
        '{"cups": 2,,}',
        "{,}",
        "{cups: 2}",
        '{"cups": (2)}',
        '{"cups": 2 "leaf": "a"}',
        '{"leaf": "C:\\temp\\docs"}',
        "[2]",
        '"[2]"',
        '"{\\"cups\\": NaN}"',
        '{"a":' + "[" * 300,
    ],
)
def test_an_invalid_call_stands_apart_and_spoils_no_other(arguments):
    message = read(model("qwen3"), f"{hermes('brew', arguments)}\n{BREW}")
    assert message["invalid_tool_calls"] == [{"name": "brew", "text": hermes("brew", arguments)}]
    assert meaning(message) == ("", "", BREWS)
    deltas, _ = streamed(f"{hermes('brew', arguments)}\n{BREW}")
    texts = [call.invalid_text for delta in deltas for call in delta.tool_calls]
    assert list(filter(None, texts)) == [hermes("brew", arguments)]


@pytest.mark.parametrize(
    ("schema", "written", "value"),
    [
        ("string", "2024", "2024"),
        ("string", "null", "null"),
        ("integer", " 7 ", 7),
        ("integer", "seven", "seven"),
        ("boolean", "False", False),
        ("object", "{'a': [None]}", {"a": [None]}),
        ({"type": ["string", "null"]}, "None", None),
        ({"type": ["string", "null"]}, "null and void", "null and void"),
        ({"anyOf": [{"type": "string"}, {"type": "integer"}]}, "7", 7),
        ({"anyOf": [{"type": "string"}, {"type": "integer"}]}, "true", "true"),
        ({"enum": ["1", "2"]}, "1", "1"),
        ({"$ref": "#/properties/other"}, "1", "1"),
        ({"$ref": "#/properties/key"}, "1", 1),
        ({"allOf": [{"$ref": "#/properties/other"}]}, "3.10", "3.10"),
        ({"oneOf": [{"const": "3.10"}, {"const": "3.11"}]}, "3.10", "3.10"),
        ({"type": "string", "nullable": True}, "null", None),
        ({"type": "str"}, "7", "7"),
        ({"anyOf": [{"type": "string"}, {"type": "integer"}]}, "3.10", "3.10"),
        ({"anyOf": [{"type": "string"}, {"type": "number"}]}, "3", 3),
        ({"allOf": [{"type": ["string", "number"]}, {"type": "string"}]}, "3.10", "3.10"),
        ("boolean", "TRUE", True),
        ("boolean", "0", False),
        ("integer", "04", 4),
        ("number", ".25", 0.25),
        ("array", "(1, 2,)", [1, 2]),
        ("array", "[1] and more", "[1] and more"),
        ({"type": ["string", "integer"]}, "007", "007"),
        ({}, "007", "007"),
        ({}, "TRUE", "TRUE"),
    ],
)
def test_a_bare_value_takes_its_type_from_the_schema(schema, written, value):
    tools = [tool("write", key=schema, other="string")]
    [call] = read(model("qwen3_coder"), tagged("key", written), tools=tools)["tool_calls"]
    assert call["function"]["arguments"] == json.dumps({"key": value})


KEYED = {"properties": {"key": {"type": "string"}}}


@pytest.mark.parametrize(
    "parameters",
    [
        {"allOf": [{"properties": {"other": {"type": "integer"}}}, KEYED]},
        {"oneOf": [KEYED]},
        {"$ref": "#/$defs/a~1b%20c", "$defs": {"a/b c": KEYED}},
        {"$ref": "#/$defs/list/1", "$defs": {"list": [{}, KEYED]}},
        {"additionalProperties": {"type": "string"}},
        {"patternProperties": {"^k": {"type": "string"}}},
        {"anyOf": [{"$ref": "#"}, KEYED]},
    ],
)
@pytest.mark.parametrize("key", ["parameters", "input_schema"])
def test_a_type_is_found_wherever_the_schema_gives_it(parameters, key):
    tools = [{"name": "write", key: parameters}]
    message = read(model("qwen3_coder"), tagged("key", "3.10"), tools=tools)
    assert meaning(message)[2] == [("write", {"key": "3.10"})]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("qwen3", hermes("write", '{"body": "' + "x" * 99)),
        ("qwen3_coder", tagged("body", "x" * 99)),
    ],
)
def test_a_long_string_streams(name, text):
    deltas, _ = streamed(text[: text.rindex("x") + 1], name)
    assert joined(deltas[:-1])[2][0][1:] == ["write", '{"body": "' + "x" * 99, False]


def test_ids_depend_on_the_prompt_and_the_place_and_not_on_how_the_prompt_is_sliced():
    tokenizer = model("qwen3")
    prompts = prompt_of(tokenizer), prompt_of(tokenizer, [says("user", "Another")])
    ids = [call["id"] for p in prompts for call in read(tokenizer, BREW * 2, p)["tool_calls"]]
    sliced = tokenizer.decode_chat_stream(tools=TOOLS)
    list(prime(sliced, ([id] for id in prompts[0])))
    assert len(set(ids)) == 4
    assert [call[0] for call in joined([sliced.step(ids_of(tokenizer, BREW * 2))])[2]] == ids[:2]


def test_two_samples_of_one_prompt_get_different_ids_also_when_their_moves_are_known():
    texts = ["ab" + BREW, "ba" + BREW, "ab" + hermes("ring", "{}")]
    first, again = ([read(model("qwen3"), x)["tool_calls"][0]["id"] for x in texts] for _ in "12")
    assert len(set(first)) == 3
    assert first == again


@pytest.mark.parametrize(
    ("begun", "text", "expected"),
    [
        ("<think>\n", " Hm</think> Tea", ("Tea", "Hm", [])),
        ("<think>\nSo", " hm </think> Tea", ("Tea", " hm", [])),
        ("<think>\n\n</think>\n\n", " Tea", ("Tea", "", [])),
        ("It is", " tea ", (" tea", "", [])),
        ("Less <", "b", ("b", "", [])),
        (BREW + '<tool_call>\n{"name": "brew", "arguments": {"cu', 'ps": 2}}', ("", "", BREWS)),
    ],
)
def test_a_reply_goes_on_from_what_the_prompt_began(begun, text, expected):
    tokenizer = model("qwen3")
    prompt = prompt_of(tokenizer, [says("user", "<think>")]) + ids_of(tokenizer, begun)
    assert meaning(read(tokenizer, text, prompt)) == expected


def test_a_reply_starts_afresh_after_a_result_in_the_same_turn():
    tokenizer = model("gemma4")
    prompt = prompt_of(tokenizer, [ASK, calls(), result()])
    assert meaning(read(tokenizer, "<|channel>thought\nHm<channel|> Tea", prompt)) == (
        "Tea",
        "Hm",
        [],
    )


def test_a_prompt_that_no_template_laid_out_can_open_the_reasoning():
    tokenizer = model("qwen3")
    assert meaning(read(tokenizer, "Hm</think>Tea", ids_of(tokenizer, "Q <think>"))) == (
        "Tea",
        "Hm",
        [],
    )


def test_stop_strings_match_only_content():
    text = f"<think>a\n\nb</think>\n\nOne\n\n{hermes('brew', '{ }')} END two"
    deltas, finish = streamed(text, stop_strings=["{ }", "END", "a\n"])
    content, reasoning, [call] = joined(deltas)
    assert (content, reasoning, call[2:], finish.stop_string) == (
        "One",
        "a\n\nb",
        ["{ }", True],
        "END",
    )


@pytest.mark.parametrize(("include_stop", "content"), [(False, "Hi"), (True, "Hi \n\n")])
def test_a_stop_string_of_white_space_stops_at_once_but_not_before_the_content(
    include_stop, content
):
    deltas, finish = streamed(
        "\n\nHi " + "\n" * 99, stop_strings=["\n\n"], include_stop=include_stop
    )
    assert (joined(deltas)[0], finish.token_count) == (content, 7)


def test_a_stop_id_stops_anywhere_and_releases_what_was_held():
    deltas, finish = streamed("<think>a </b", stop_ids=ids_of(model("qwen3"), "b"))
    assert joined(deltas) == ("", "a </", [])
    assert (finish.reason, finish.token_count) == ("stop_id", 6)


def test_bad_arguments_are_named():
    with pytest.raises(UnsupportedError, match="no chat template"):
        Tokenizer.canine().decode_chat([])
    with pytest.raises(InputError, match=r"tools\[1\]"):
        model("qwen3").decode_chat([], tools=[{}, "brew"])
    with pytest.raises(InputError, match=r"tools\[0\]"):
        model("qwen3").decode_chat([], tools=[{"name": "\ud800"}])
    stream = model("qwen3").decode_chat_stream()
    with pytest.raises(InputError, match="ids"):
        stream.step([1, "2"])
    stream.close()
    assert stream.finish == Finish("closed", 0)


def work(name, text):
    """Without the kernel, which takes a share of the ids that depends on the text's length."""
    stream = copy_on_general_path(model(name)).decode_chat_stream(tools=TOOLS, prompt_ids=[0])
    return calls_made(stream, ids_of(model(name), text))


OPEN_VALUE = "<function=write>\n<parameter=body>\n"


@pytest.mark.parametrize(
    ("name", "start", "unit"),
    sampled(
        [
            ("qwen3", "a", "\n"),
            ("qwen3", "", "<tool_call>"),
            ("qwen3", "", '<tool_call>{"arguments":{"a":"'),
            ("qwen3", '<tool_call>{"arguments":{"a":"', "x"),
            ("qwen3", "<think>", "</thin"),
            ("qwen3", "", BREW),
            ("qwen3", "<think>", BREW),
            ("qwen3", "a", '{"name": "'),
            ("qwen3_coder", "a", OPEN_VALUE),
            ("qwen3_coder", "<tool_call>" + OPEN_VALUE, "\n<parameter=force>"),
            ("qwen3_coder", "<tool_call>" + OPEN_VALUE, "</function></tool_call>a"),
            ("lfm2_2_5", "<|tool_call_start|>[write(body='", "')"),
        ],
        every=6,
    ),
)
def test_work_grows_no_faster_than_the_text(name, start, unit):
    # Both texts are longer than the reader looks ahead.
    count = 3000 // len(ids_of(model(name), unit))
    assert work(name, start + unit * 4 * count) < 8 * work(name, start + unit * count)


def test_looking_ahead_holds_only_a_bounded_text():
    tokenizer = model("qwen3_coder")
    stream = tokenizer.decode_chat_stream(tools=TOOLS)
    stream.step(ids_of(tokenizer, f"<tool_call>{OPEN_VALUE}a\n</parameter>" + " " * 6000))
    assert backlog_of(stream) < 2100
    assert size_of(stream) > 12_000 + 3000 * 4


def test_one_step_does_little_work_however_long_an_array_is():
    tokenizer = model("qwen3_coder")
    stream = tokenizer.decode_chat_stream(tools=TOOLS)
    start, end = tagged("lines", "[" + "1, " * 3000 + "@]").split("@")
    stream.step(ids_of(tokenizer, start))
    assert calls_made(stream, ids_of(tokenizer, end)) < 5000
    assert stream.close().tool_calls == []
    assert complete_calls(stream) == 1


def test_only_a_call_and_text_that_is_held_back_count_as_kept():
    tokenizer = model("qwen3")

    def kept(start, unit="x", end=""):
        stream = tokenizer.decode_chat_stream(tools=TOOLS)
        stream.step(ids_of(tokenizer, start + unit * 5000 + end))
        return size_of(stream)

    call = '<tool_call>{"name":"brew","arguments":{"a":"'
    least = kept("")
    assert kept(call, end='"}}</tool_call>a') == least < 19_000
    for held in kept(call), kept('<tool_call>{"arguments":{"a":"'), kept("a", " "):
        assert least + 5000 <= held < least + 5000 * 5
