"""Mistakes that the reader recovers from, and similar text that it must leave alone."""

import pytest

from tests.engine.replies.support import (
    BREW,
    BREWS,
    TOOLS,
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

ENVELOPE = '{"name": "brew", "arguments": {"cups": 2}}'
TAGGED = tagged("cups", "2", "brew")
BARE = TAGGED.removeprefix("<tool_call>\n").removesuffix("\n</tool_call>")
INVOKE = '<｜DSML｜ invoke name="brew">\n{}\n</｜DSML｜ invoke>'
CUPS = '<｜DSML｜ parameter name="cups" string="false">2</｜DSML｜ parameter>'
# The text that ends the reasoning which these templates' prompts open.
THOUGHT_OVER = {"deepseekv4_1_flash": "</think>"}


def reading(name, *pieces, tools=TOOLS):
    """Return what a reply means, and check that a stream agrees. Each piece is encoded alone."""
    tokenizer = model(name)
    pieces = THOUGHT_OVER.get(name, ""), *pieces
    ids = [id for piece in pieces for id in ids_of(tokenizer, piece)]
    config = {"prompt_ids": prompt_of(tokenizer), "tools": tools}
    message = tokenizer.decode_chat(ids, **config)
    content, reasoning, calls = joined(stepped(tokenizer.decode_chat_stream(**config), ids))
    assert (content, reasoning) == meaning(message)[:2]
    assert [(id, arguments) for id, _, arguments, is_whole in calls if is_whole] == [
        (call["id"], call["function"]["arguments"]) for call in message.get("tool_calls", ())
    ]
    return meaning(message)


def write(**arguments):
    return [("write", arguments)]


@pytest.mark.parametrize(
    ("name", "text", "calls"),
    [
        ("qwen3", f"<think>Hm\n{BREW}", BREWS),
        ("qwen3", f"<think>Hm\n{BREW}\n{BREW}\n<|im_end|>", BREWS * 2),
        ("qwen3_5_think", f"Hm\n{TAGGED}", BREWS),
        ("qwen3_5_think", f"Hm\n{BARE}", BREWS),
        ("gemma4", "<|channel>thought\nHm<|tool_call>call:brew{cups:2}<tool_call|>", BREWS),
        (
            "gptoss",
            "<|channel|>analysis<|message|>Hm<|start|>assistant to=functions.brew"
            '<|channel|>commentary<|message|>{"cups": 2}',
            BREWS,
        ),
    ],
)
def test_a_call_ends_reasoning_that_is_never_closed(name, text, calls):
    assert reading(name, text) == ("", "Hm", calls)


@pytest.mark.parametrize(
    ("reasoning", "rest", "content"),
    [
        (f"Say\n{TAGGED}\nor not", "", ""),
        (f"Say\n{TAGGED}", "\n</think>No", "No"),
        ("Say <tool_call> or not", "", ""),
        ("Say <tool_call>\n<function=write>\n<parameter=body>\nor", "</think>No", "No"),
        (f"Say\n{TAGGED[:-30]}", "", ""),
    ],
)
def test_a_call_that_is_only_drafted_stays_reasoning(reasoning, rest, content):
    assert reading("qwen3_5_think", reasoning + rest) == (content, reasoning.strip(), [])


def test_an_abandoned_draft_does_not_hide_the_call_after_it():
    draft = "Say <tool_call>\n<function=write>\n<parameter=body>\nor rather"
    assert reading("qwen3_5_think", f"{draft}\n{TAGGED}") == ("", draft, BREWS)


def test_reasoning_streams_again_once_a_draft_is_known_to_be_one():
    tokenizer, text = model("qwen3"), f"{BREW} or not"
    stream = tokenizer.decode_chat_stream(tools=TOOLS)
    assert stream.step(ids_of(tokenizer, f"<think>{text}")).reasoning == text


@pytest.mark.parametrize(
    ("name", "text", "content", "calls"),
    [
        ("qwen3_coder", f"So:\n{BARE}", "So:", BREWS),
        ("qwen3_coder", f"{BARE}\n</tool_call>\nDone", "Done", BREWS),
        ("qwen3_coder", f"{BARE}\n{TAGGED} Done", "Done", BREWS * 2),
        ("qwen3_coder", f"<tool_call>\n{BARE}\n{BARE}\n</tool_call>", "", BREWS * 2),
        ("qwen3_coder", f"<toolcall>\n{BARE}\n</toolcall> Done", "Done", BREWS),
        ("qwen3_coder", f"So:\n```xml\n{TAGGED}\n```\n", "So:", BREWS),
        ("qwen3_coder", f"```py\nx\n```\n{TAGGED}", "```py\nx\n```", BREWS),
        ("qwen3_coder", f"<b>{TAGGED}", "<b>", BREWS),
        ("qwen3_coder", f"Use a <funcs>\n{TAGGED}", "Use a <funcs>", BREWS),
        ("mistral_large_4", '<tools>brew[ARGS]{"cups": 2}</tools>', "", BREWS),
        ("qwen3", f"So:\n```json\n{ENVELOPE}\n```", "So:", BREWS),
        ("qwen3", f"```json\n{ENVELOPE}\n```\n```json\n{ENVELOPE}\n```", "", BREWS * 2),
        ("qwen3", f"```json\n{ENVELOPE}\n```\n{BREW}", f"```json\n{ENVELOPE}\n```", BREWS),
        ("qwen3", f"Not {ENVELOPE}\n{BREW}", f"Not {ENVELOPE}", BREWS),
        ("qwen3_coder", f"I will. {BARE}\n</tool_call>", "I will.", BREWS),
        ("qwen3", f"<tools>{ENVELOPE}</tools>", "", BREWS),
        ("llama3_1", f"So:\n[{ENVELOPE}, {ENVELOPE}]", "So:", BREWS * 2),
        ("llama3_1", f"{ENVELOPE}; {ENVELOPE};", "", BREWS * 2),
        ("deepseekv4_1_flash", INVOKE.format(CUPS) + "\n</｜DSML｜ calls>", "", BREWS),
        ("mistral_large_4", 'brew[ARGS]{"cups": 2}', "", BREWS),
        ("lfm2_2_5_v3", "</think>So:\n[brew(cups=2)]", "So:", BREWS),
    ],
)
def test_a_call_needs_no_wrapper_and_loses_a_foreign_one(name, text, content, calls):
    assert reading(name, text) == (content, "", calls)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("qwen3_coder", f"It says\n{BARE}\nand so on."),
        ("qwen3_coder", f"It says\n{BARE}\n{BARE}\nand so on."),
        ("qwen3_coder", "Start with <function=brew>"),
        ("qwen3_coder", "Start with <tool_call><function=NAME> and go on."),
        ("qwen3_coder", BARE.replace("brew", "pour")),
        ("qwen3", f"Like\n```json\n{ENVELOPE}\n```\nbut longer."),
        ("qwen3", '{"name": "brew"}'),
        ("qwen3", f"Never send {ENVELOPE}"),
        ("qwen3", 'It is:\n{"name": "brew", "parameters": {"type": "object", "properties": {}}}'),
        ("qwen3_coder", f"It says:\n> {BARE}"),
        ("qwen3_coder", f"Use `{BARE}</tool_call>` for that."),
        ("glm4moe", "Write <tool_call>name</tool_call> around it."),
        ("qwen3", ENVELOPE.replace("brew", "pour")),
        ("llama3_1", ENVELOPE.replace("brew", "pour")),
        ("llama3_1", '{"name": "brew", "description": "Brews", "parameters": {"type": "object"}}'),
        ("glm4moe", "It goes between <tool_call> and </tool_call>."),
        ("glm4moe", "Write <tool_call>...</tool_call> or `<tool_call>brew`."),
        ("glm4moe", "brew it well"),
        ("olmo3_instruct", "brew(cups=2) is how it looks"),
        ("mistral_large_4", "Write [TOOL_CALLS] before a name."),
    ],
)
def test_prose_about_a_call_stays_content(name, text):
    assert reading(name, text) == (text, "", [])


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("qwen3", f"It says {BREW}"),
        ("qwen3_coder", f"It says {TAGGED}"),
        ("qwen3_coder", f"It says {TAGGED}\n{BARE}"),
        ("mistral_large_4", 'It says [TOOL_CALLS]brew[ARGS]{"cups": 2}'),
        ("llama3_1", f"It says <|python_tag|>{ENVELOPE}"),
        ("qwen3", "It says <think>no</think>"),
    ],
)
def test_a_token_that_is_spelt_out_is_quoted_and_so_is_the_call_after_it(name, text):
    pieces = text.replace("_", "\0_").replace("think", "\0think").split("\0")
    assert reading(name, *pieces) == (text, "", [])


def test_a_real_call_may_follow_a_quoted_one():
    pieces = "<tool", BREW.removeprefix("<tool").removesuffix("_call>"), "_call>", BREW
    assert reading("qwen3", *pieces) == (BREW, "", BREWS)


def test_a_closing_token_that_is_spelt_out_closes_nothing():
    assert reading("qwen3", "<think>a </", "think> b</think>c") == ("c", "a </think> b", [])


BODY = "<tool_call>\n<function=write>\n<parameter=body>\n"
FORCE = "<parameter=force>\ntrue\n</parameter>\n"
END = "</function>\n</tool_call>"


@pytest.mark.parametrize(
    ("name", "text", "content", "calls"),
    [
        ("qwen3_coder", f"{BODY}a\n{FORCE}{END}", "", write(body="a", force=True)),
        ("qwen3_coder", f"{BODY}a{FORCE}{END}", "", write(body="a", force=True)),
        ("qwen3_coder", f"{BODY}a\n{END}", "", write(body="a")),
        ("qwen3_coder", f"{BODY}a\n{END}\n{TAGGED}", "", write(body="a") + BREWS),
        ("qwen3_coder", f"{BODY}a\n{END}\nDone<|im_end|>", "Done", write(body="a")),
        ("qwen3_coder", f"{BODY}a\n</parameter>\n</tool_call>", "", write(body="a")),
        ("qwen3_coder", f"{BODY}a\n</parameter><|im_end|>", "", write(body="a")),
        ("qwen3_coder", f"{BODY}a\n</parameter>\n{TAGGED}", "", write(body="a") + BREWS),
        (
            "glm4moe",
            "<tool_call>write<arg_key>body</arg_key><arg_value>a"
            "<arg_key>force</arg_key><arg_value>true</tool_call>",
            "",
            write(body="a", force=True),
        ),
    ],
)
def test_a_missing_closing_tag_is_supplied(name, text, content, calls):
    assert reading(name, text) == (content, "", calls)


@pytest.mark.parametrize(
    "body",
    [
        "a\n<parameter=colour>\nred",
        "a\n<parameter=body>\nb",
        "Use <parameter=force> for that",
        f"a\n{FORCE}b",
        f"a\n{END}\nb",
        "a\n</function>\nb",
        f"For example:\n{TAGGED}\n{TAGGED}\nand so on",
        TAGGED,
        "<parameters>\n<parameter>-g</parameter>\n<parameter>-x</parameter>\n</parameters>",
        '<parameter name="a">1</parameter>\n<parameter name="b">2</parameter>',
        "<function>\n<parameter>int a</parameter>\n</function>\n",
        "Start it with\n<parameter=force>\nand go on.",
        "<function=a>x</function>\n<function=b>y</function>",
        f"{END}\nand then <tool_call> again",
        "Start with <function=brew><parameter=cups> and go on",
        f"Like {BARE.replace(chr(10), '')} this",
        "<parameter=heat>1</parameter>\n<parameter=colour>red</parameter>\n</config>",
    ],
)
def test_a_file_that_holds_tags_is_read_whole(body):
    assert reading("qwen3_coder", tagged("body", body)) == ("", "", write(body=body))


def test_a_key_in_a_file_is_text_if_the_call_has_it_next():
    text = f"{BODY}a\n<parameter=force>\nb\n</parameter>\n{FORCE}{END}"
    assert reading("qwen3_coder", text)[2] == write(body="a\n<parameter=force>\nb", force=True)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("qwen3_coder", f"{BODY}a\n{END}\nand the file goes o"),
        ("qwen3_coder", f"{BODY}a\n</function>"),
        ("qwen3_coder", f"{BODY}a\n</parameter>"),
        (
            "qwen3_coder",
            f"{BODY}a\n<parameter=owner>\n[{'b' * 2100}\n</parameter>\nc\n</parameter>\n{END}",
        ),
        (
            "qwen3_coder",
            f'{BODY}a\n</parameter>\n<parameter name="force">\ntrue\n</parameter>\n{END}',
        ),
        ("qwen3", '<tool_call>{"name": "write", "arguments": {"heat": 1}}, "force": true}'),
        ("qwen3", '<tool_call>{"name": "write", "parameters": {}, "arguments": {"heat": 1}}'),
        ("gemma4", "<|tool_call>call:write{body:Hello, note: hi}<tool_call|>"),
        ("qwen3_coder", f"{BODY}a\n{TAGGED}"),
        ("qwen3", '<tool_call>{"name": "write", "arguments": {"owner": {"id": 7}}</tool_call>'),
        ("qwen3", '<tool_call>{"name": "write", "arguments": {"heat": 1}, "force": true}'),
        ("qwen3", '<tool_call>{"name": "write", "force": true}</tool_call>'),
        ("gemma4", '<|tool_call>call:write{body:<|"|>a,owner:<|"|>b<|"|>}<tool_call|>'),
        ("gemma4", "<|tool_call>call:write{owner:{id:7,heat:2}<tool_call|>"),
        ("olmo3_instruct", "<function_calls>write(body=text)</function_calls>"),
        ("olmo3_instruct", "<function_calls>write(heat=1 + 2)</function_calls>"),
        ("mistral_large_4", "[TOOL_CALLS]write"),
    ],
)
def test_a_call_whose_meaning_is_in_doubt_is_invalid_and_keeps_its_text(name, text):
    message = read(model(name), text)
    assert meaning(message) == ("", "", [])
    assert message["invalid_tool_calls"] == [{"name": "write", "text": text}]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("qwen3", hermes("pour", '{"cups": 2}')),
        ("qwen3_coder", tagged("cups", "2", "pour")),
        ("llama3_1", "<|python_tag|>" + ENVELOPE.replace("brew", "pour")),
        ("gptoss", '<|channel|>commentary to=functions.pour json<|message|>{"cups": 2}'),
        ("lfm2_2_5_v3", "</think><|tool_call_start|>[pour(cups=2)]<|tool_call_end|>"),
    ],
)
def test_after_a_marker_a_name_that_is_no_tools_is_still_a_call(name, text):
    assert reading(name, text) == ("", "", [("pour", {"cups": 2})])


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("gptoss", '<|channel|>final to=brew <|constrain|>json<|message|>{"cups": 2}'),
        ("gptoss", '<|channel|>commentary json to=functions.brew<|message|>{"cups": 2}'),
        ("gptoss", '<|channel|>commentary to=assistant to=functions.brew<|message|>{"cups": 2}'),
        ("mistral_large_4", '[TOOL_CALLS]brew{"cups": 2}'),
        ("mistral_large_4", r'[TOOL_CALLS]brew[ARGS]"{\"cups\": 2}"'),
        ("mistral_large_4", f"[TOOL_CALLS][TOOL_CALLS] [{ENVELOPE}]"),
        ("gemma4", "<|tool_call>brew{cups:2}<tool_call|>"),
        ("qwen3", hermes("functions.brew", '{"cups": 2}')),
        ("qwen3", f"<tool_call>[{ENVELOPE}]</tool_call>"),
        ("qwen3", f'<tool_call>{{"type": "function", "function": {ENVELOPE}}}</tool_call>'),
        ("qwen3", f"<tool_call>\n```json\n{ENVELOPE}\n```\n</tool_call>"),
        ("qwen3", '<tool_call>brew{"cups": 2}</tool_call>'),
        ("qwen3_coder", BREW),
        ("glm4moe", '<tool_call>brew\n{"cups": 2}\n</tool_call>'),
        ("glm4moe", "<tool_call>brew<arg_key>cups</arg_key>2</arg_value></tool_call>"),
        ("deepseekv4_1_flash", "<｜DSML｜ calls>" + INVOKE.format(CUPS).replace('"', "'")),
        ("deepseekv4_1_flash", INVOKE.format(CUPS.replace(' string="false"', "")).replace('"', "")),
        ("deepseekv4_1_flash", INVOKE.format(CUPS.replace(' string="false"', ""))),
        ("deepseekv4_1_flash", INVOKE.format(CUPS.replace("false", "true"))),
    ],
)
def test_variants_of_a_head_are_read(name, text):
    assert reading(name, text) == ("", "", BREWS)


def test_the_schema_overrules_a_tag_that_calls_a_string_something_else():
    text = INVOKE.format(CUPS.replace("cups", "leaf").replace(">2<", ">3.10<"))
    assert reading("deepseekv4_1_flash", text)[2] == [("brew", {"leaf": "3.10"})]


def test_a_name_may_start_as_the_word_that_the_model_left_out():
    assert reading("gemma4", "<|tool_call>caller{}<tool_call|>")[2] == [("caller", {})]


@pytest.mark.parametrize(
    "arguments",
    [
        r'"{\"cups\": 2}"',
        '{"arguments": {"cups": 2}}',
        r'{ "input": "{\"cups\": 2}" }',
        '{"cups": 2,}',
        "{'cups': 02}",
    ],
)
def test_arguments_are_unwrapped_and_mended(arguments):
    assert reading("qwen3", hermes("brew", arguments)) == ("", "", BREWS)


@pytest.mark.parametrize(
    ("types", "written", "arguments"),
    [
        ({"input": "object", "cups": "integer"}, '{"input": {"cups": 2}}', {"input": {"cups": 2}}),
        ({}, '{"input": {"cups": 2}}', {"input": {"cups": 2}}),
        ({"cups": "integer"}, '{"input": {"cups": 2}, "a": 1}', {"input": {"cups": 2}, "a": 1}),
        ({"cups": "integer"}, '{"input": "two"}', {"input": "two"}),
        ({"cups": "integer"}, '{"input": 1, "input": {}}', {"input": {}}),
        ({}, '{"type": "object", "properties": {}}', {"type": "object", "properties": {}}),
        ({}, '{"properties": {}}', {"properties": {}}),
    ],
)
def test_a_key_that_may_be_the_tools_own_is_not_unwrapped(types, written, arguments):
    tools = [tool("brew", **types)]
    assert reading("qwen3", hermes("brew", written), tools=tools)[2] == [("brew", arguments)]


@pytest.mark.parametrize(
    ("name", "text", "arguments"),
    [
        ("qwen3", hermes("write", '{"body": "a\n\tb, }"}'), {"body": "a\n\tb, }"}),
        (
            "lfm2_2_5",
            "(lines=(1, (2,), (), [3,],), force=TRUE,)",
            {"lines": [1, [2], [], [3]], "force": True},
        ),
        ("lfm2_2_5", r"(body='a\n\'\frac\\b', heat=.25)", {"body": "a\n'\\frac\\b", "heat": 0.25}),
        ("lfm2_2_5", r"(body='C:\dir\', heat=1)", {"body": "C:\\dir\\", "heat": 1}),
        ("lfm2_2_5", "(body=3.10, heat=3.10)", {"body": "3.10", "heat": 3.1}),
        ("olmo3_instruct", r'<function_calls>write(body="\0\f")', {"body": "\0\f"}),
        ("lfm2_2_5", '(body="""a\n"b" c""")', {"body": 'a\n"b" c'}),
        ("lfm2_2_5", "(body='print('a', 'b')', heat=1)", {"body": "print('a', 'b')", "heat": 1}),
        ("lfm2_2_5", "(body='f('a', end='')')", {"body": "f('a', end='')"}),
        ("lfm2_2_5", "(body='[f('a')]', heat=1)", {"body": "[f('a')]", "heat": 1}),
        ("gemma4", "{body:3.10,lines:[a b,'c',2]}", {"body": "3.10", "lines": ["a b", "c", 2]}),
        ("gemma4", '{owner:{first name:<|"|>A<|"|>}}', {"owner": {"first name": "A"}}),
    ],
)
def test_loose_literals_have_their_values(name, text, arguments):
    around = {
        "lfm2_2_5": "<|tool_call_start|>[write%s]<|tool_call_end|>",
        "gemma4": "<|tool_call>call:write%s<tool_call|>",
    }
    assert reading(name, around.get(name, "%s") % text) == ("", "", write(**arguments))


def test_unquoted_strings_inside_an_array_or_an_object_follow_the_schema():
    tools = [tool("use", of={"properties": {"versions": {"items": {"type": "string"}}}})]
    text = "<|tool_call>call:use{of:{versions:[3.10,007],n:07}}<tool_call|>"
    arguments = {"of": {"versions": ["3.10", "007"], "n": 7}}
    assert reading("gemma4", text, tools=tools)[2] == [("use", arguments)]


@pytest.mark.parametrize(
    ("name", "text", "content", "reasoning"),
    [
        ("qwen3_5_think", "<think>\nHm\n</think>\n</think>Tea</think>", "Tea", "Hm"),
        ("qwen3", "<think><think> hm</think>Tea<think></think>", "Tea", "hm"),
        ("qwen3", "<think>A</think><think>B</think>Tea\n</think>\nnow", "Tea\n\nnow", "A\nB"),
        ("gemma4", "Tea<|channel>thought\nHm<channel|> now", "Tea now", "Hm"),
        ("gptoss", "<|channel|>final to=user<|message|>{}", "{}", ""),
        ("qwen3", "<think>A\n<think>\nB</think>", "", "A\n\nB"),
        ("gemma4", "<|channel>Hm<channel|>Tea<channel|>", "Tea", "Hm"),
        ("gptoss", "<|channel|>final to=assistant<|channel|>analysis x<|message|>Hm", "", "Hm"),
    ],
)
def test_a_stray_reasoning_marker_is_dropped(name, text, content, reasoning):
    assert reading(name, text) == (content, reasoning, [])


@pytest.mark.parametrize(
    "text",
    [
        "It ends with </think> and then answers.",
        'Use `<think>` and split("</think>").',
        "Like this:\n```\n<think>\nHm\n</think>\n```",
        "Like this:\n\n    <think>\n    </think>\nend",
        "Like this:\n\n    <think>\n    Hm\n    </think>\n",
        "Use `<think></think>`, or **<think>** and **</think>**. What is <think>? The end.",
        're.sub(r"<think>.*?</think>$", "", text)',
        "模型在<think>标签中思考在</think>之后回答。",
    ],
)
def test_a_reasoning_marker_that_is_mentioned_stays(text):
    assert reading("qwen3", text) == (text.strip(), "", [])
