"""The rules of docs/chat.md, and the ways in which parsers of replies tend to fail."""

import json
import sys

import pytest

from tests.engine.chat.support import ASK, CHATML, calls, chatting, result, says
from tests.engine.replies.support import (
    TOOLS,
    hermes,
    ids_of,
    joined,
    meaning,
    model,
    prompt_of,
    read,
    stepped,
    tool,
)
from tests.sweeps import sampled
from tokenwire.engine import Finish, InputError, Tokenizer, UnsupportedError
from tokenwire.engine.unstable import prime, size_of

BREW = hermes("brew", '{"cups": 2}')
BREWS = [("brew", {"cups": 2})]
HARMONY = "<|channel|>analysis<|message|>Hm<|end|><|start|>assistant<|channel|>commentary"


def tagged(key, value, name="write"):
    parameter = f"<parameter={key}>\n{value}\n</parameter>"
    return f"<tool_call>\n<function={name}>\n{parameter}\n</function>\n</tool_call>"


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
        ("qwen3", hermes("pour", "{}") + BREW, (hermes("pour", "{}"), "", BREWS)),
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
    ['{"cups": 2,}', "{'cups': 2}", '{"cups": 02}', '{"leaf": "\\q"}', "[2]", '{"a":' + "[" * 300],
)
def test_an_invalid_call_stands_apart_and_spoils_no_other(arguments):
    message = read(model("qwen3"), f"{hermes('brew', arguments)}\n{BREW}")
    assert message["invalid_tool_calls"] == [{"name": "brew", "text": hermes("brew", arguments)}]
    assert meaning(message) == ("", "", BREWS)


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
    ],
)
def test_a_bare_value_takes_its_type_from_the_schema(schema, written, value):
    tools = [tool("write", key=schema, other="string")]
    [call] = read(model("qwen3_coder"), tagged("key", written), tools=tools)["tool_calls"]
    assert call["function"]["arguments"] == json.dumps({"key": value})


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


def test_a_value_that_is_left_unclosed_does_not_take_the_next_call_for_its_own():
    text = tagged("body", "a").replace("</parameter>", "") + tagged("body", "b")
    message = read(model("qwen3_coder"), text)
    assert "tool_calls" not in message
    assert message["invalid_tool_calls"] == [{"name": "write", "text": text}]


def test_a_stop_id_stops_anywhere_and_releases_what_was_held():
    deltas, finish = streamed("<think>a </b", stop_ids=ids_of(model("qwen3"), "b"))
    assert joined(deltas) == ("", "a </", [])
    assert (finish.reason, finish.token_count) == ("stop_id", 6)


def test_a_template_with_neither_reasoning_nor_calls_gives_plain_content():
    tokenizer, text = chatting(CHATML, ["<|start|>", "<|end|>"]), f"<think>a</think>{BREW}"
    assert read(tokenizer, text + "<|end|><eos>") == {"role": "assistant", "content": text}


def writing(calls):
    source = "{% for c in m.tool_calls or [] %}{% set f = c.function %}" + calls + "{% endfor %}"
    return chatting(CHATML.replace("<|end|>", source + "<|end|>"), eos_token="<|end|>")


@pytest.mark.parametrize(
    ("calls", "text", "id"),
    [
        (
            "<c>{{ c.id }}<a>{{ f.arguments | tojson }}</c>",
            '<c>functions.brew:3<a>{"cups": 2}</c>',
            "functions.brew:3",
        ),
        (
            "[CALL]{{ f.name }}[ID]{{ c.id }}[ARGS]{{ f.arguments | tojson }}",
            '[CALL]brew[ID]own[ARGS]{"cups": 2}',
            "own",
        ),
        (
            '<c>{{ {"to": f.name, "n": c.id, "with": f.arguments} | tojson }}</c>',
            '<c>{"to": "brew", "n": "own", "with": {"cups": 2}}</c>',
            "own",
        ),
        (
            '<c id="{{ c.id }}" n="{{ loop.index }}" f="{{ f.name }}">'
            "{% for k, v in f.arguments.items() %}<{{ k }}>{{ v }}</{{ k }}>{% endfor %}</c>",
            '<c id="own" n="12" f="brew"><cups>2</cups></c>',
            "own",
        ),
    ],
)
def test_a_format_that_nobody_has_is_learnt_with_the_models_own_id(calls, text, id):
    message = read(writing(calls), text)
    assert (meaning(message), message["tool_calls"][0]["id"]) == (("", "", BREWS), id)


def test_a_quoted_value_that_its_template_does_not_escape_may_hold_anything():
    value = """{{ v if v is number else "'" ~ v ~ "'" }}"""
    pairs = "{% for k, v in f.arguments.items() %}{{ k }}=" + value + ";{% endfor %}"
    tokenizer = writing("<c>{{ f.name }}(" + pairs + ")</c>")
    message = read(tokenizer, "<c>brew(leaf='it's C:\\new';cups=2;)</c>")
    assert meaning(message) == ("", "", [("brew", {"leaf": "it's C:\\new", "cups": 2})])


def test_a_wrapper_round_markup_is_not_part_of_the_value():
    value = "{{ '<![CDATA[' ~ v ~ ']]>' if v is string and '<' in v else v }}"
    pairs = "{% for k, v in f.arguments.items() %}<p={{ k }}>" + value + "</p>{% endfor %}"
    tokenizer = writing("<c={{ f.name }}>" + pairs + "</c>")
    message = read(tokenizer, "<c=brew><p=leaf><![CDATA[a</p></c>]]></p></c>")
    assert meaning(message) == ("", "", [("brew", {"leaf": "a</p></c>"})])


@pytest.mark.parametrize(
    ("asking", "text"),
    [
        ("Put name and arguments in <tool_call>", BREW),
        (
            "Write <|tool_call|> and a JSON list",
            '<|tool_call|>[{"name": "brew", "arguments": {"cups": 2}}]',
        ),
    ],
)
def test_calls_that_a_template_only_asks_for_are_read(asking, text):
    assert meaning(read(chatting(asking + CHATML), text)) == ("", "", BREWS)


def test_an_end_of_sequence_token_before_a_call_is_in_no_result():
    tokenizer = writing("<|end|>call<|is|>{{ f.name }}{{ f.arguments | tojson }}")
    assert meaning(read(tokenizer, 'Tea<|end|>call<|is|>brew{"cups": 2}<|end|>')) == (
        "Tea",
        "",
        BREWS,
    )


def test_calls_that_cannot_be_read_refuse_only_a_caller_with_tools():
    tokenizer = writing("{{ f.arguments.values() | join }} to {{ f.name }}")
    with pytest.raises(UnsupportedError, match="form that cannot be read"):
        tokenizer.decode_chat_stream(tools=TOOLS)
    assert tokenizer.decode_chat_stream().close().content == ""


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


def work(text):
    """Counted in calls of functions, which no busy machine can change."""
    tokenizer, count = model("qwen3"), 0
    ids, stream = ids_of(tokenizer, text), tokenizer.decode_chat_stream(tools=TOOLS)

    def counting(*_):
        nonlocal count
        count += 1

    sys.setprofile(counting)
    try:
        stream.step(ids)
    finally:
        sys.setprofile(None)
    return count


@pytest.mark.parametrize(
    ("start", "unit"),
    sampled(
        [
            ("a", "\n"),
            ("", "<tool_call>"),
            ("", '<tool_call>{"arguments":{"a":"'),
            ('<tool_call>{"arguments":{"a":"', "x"),
            ("<think>", "</thin"),
            ("", BREW),
        ],
        every=3,
    ),
)
def test_work_grows_no_faster_than_the_text(start, unit):
    assert work(start + unit * 800) < 5 * work(start + unit * 200) + 10_000


def test_only_text_that_is_held_back_counts_as_kept():
    tokenizer = model("qwen3")

    def kept(start):
        stream = tokenizer.decode_chat_stream(tools=TOOLS)
        stream.step(ids_of(tokenizer, start + "x" * 5000))
        return size_of(stream)

    assert kept("") == kept('<tool_call>{"name":"brew","arguments":{"a":"') < 10_000
    assert kept('<tool_call>{"arguments":{"a":"') > 5000 * 50
