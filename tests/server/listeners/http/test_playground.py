"""The playground's files and its two routes. tests/integration/playground has the page itself."""

import json
import re

import pytest

from tests.engine.chat.support import TRL, chatting, real, write_model
from tests.server.frontend.support import CHAT, HI, MESSAGES, RESPONSES, write_config
from tests.server.listeners.http.bodies import PATHS, VALUES, logged_body, without_spaces
from tests.serving import serving
from tests.web import ask
from tokenwire.server.core.catalog import Entry
from tokenwire.server.core.routes import RequestContext
from tokenwire.server.core.tasks import Task
from tokenwire.server.frontend import jobs
from tokenwire.server.listeners.http.playground import routes

PASTE, PROMPT = "/playground/paste", "/playground/prompt"
TEMPLATES = (
    *("qwen3", "qwen3_coder", "gptoss", "gemma4", "llama3_1"),
    *("glm4_7", "deepseekv4_1_flash", "mistral_medium_3_5"),
)
PICKY = (
    "{% if mood == 'bad' %}{{ raise_exception('No moods') }}{% endif %}"
    "{% for tool in tools or [] %}{{ tool.function.name + tool.function.size }}{% endfor %}"
    "{% for m in messages %}{{ raise_exception('No kings') if m.role == 'king' }}"
    "{{ m.content }}{% endfor %}"
)


@pytest.fixture(scope="module")
def call(tmp_path_factory):
    """A function that calls a server with a token, and returns the status and the body."""
    folder = tmp_path_factory.mktemp("playground")
    tables = {}
    for name, template in {"qwen": TRL["qwen3"].read_text("utf-8"), "picky": PICKY}.items():
        (folder / name).mkdir()
        tables[name] = {"source": str(write_model(folder / name, template))}
    tables["picky"]["aliases"] = ["fussy"]
    flags = "--config", write_config(folder / "config", tables), "--max-request-bytes", 100_000
    with serving(*flags, http=True, env={"TOKENWIRE_TOKEN": "s3"}, log=folder / "log") as server:

        def call(path, body=None, token="s3"):
            return ask(server.address, path, body, authorization=f"Bearer {token}")

        yield call
    assert "met a bug" not in (folder / "log").read_text()


def run(job, tokenizer, body, *more):
    raw = body.encode() if isinstance(body, str) else json.dumps(body).encode()
    context = RequestContext("m", "m", None, 1, None)
    return json.loads(Task(job, Entry(tokenizer, 2**20), raw, (context, *more)).run()[0])


def assert_same_prompt(tokenizer, path, body, **paste):
    chat = run(routes.PASTE, tokenizer, {"body": body} | paste, {})["chat"]
    shown = run(routes.PROMPT, tokenizer, chat | {"model": "m"})["ids"]
    real_ids = run(jobs.PREPARE[path], tokenizer, body)
    assert tokenizer.decode(shown, skip_special_tokens=False) == tokenizer.decode(
        real_ids, skip_special_tokens=False
    )
    assert shown == real_ids


def pasted(call, body):
    status, response, _ = call(PASTE, {"body": body if type(body) is str else json.dumps(body)})
    assert status == 200, response
    return response


def prompt(call, model="qwen", messages=HI, **boxes):
    status, response, _ = call(PROMPT, {"model": model, "messages": messages} | boxes)
    assert status == 200, response
    return response


@pytest.mark.parametrize("path", PATHS)
@pytest.mark.parametrize("template", TEMPLATES)
def test_a_pasted_body_gives_the_front_ends_prompt(template, path):
    assert_same_prompt(real(template), path, logged_body(path, "m"))


def test_a_template_that_prints_whole_messages_gets_their_keys_in_order():
    assert_same_prompt(chatting("{{ [messages, tools] | tojson }}"), CHAT, logged_body(CHAT, "m"))


@pytest.mark.parametrize(
    ("path", "fields"),
    [
        (CHAT, {"continue_final_message": True, "add_generation_prompt": False}),
        (CHAT, {"tools": [{"type": "function", "function": {"name": "a"}}], "tool_choice": "none"}),
        (CHAT, {"reasoning_effort": "none"}),
        (MESSAGES, {"system": "Be brief."}),
        (MESSAGES, {"system": "A", "messages": HI, "add_generation_prompt": False}),
        (MESSAGES, {"output_config": {"effort": "max"}}),
    ],
)
@pytest.mark.parametrize("template", ["qwen3", "gptoss"])
def test_the_fields_that_shape_a_prompt_are_kept(template, path, fields):
    messages = [*HI, {"role": "assistant", "content": "Hel"}]
    assert_same_prompt(real(template), path, json.dumps({"messages": messages} | fields))


def test_a_body_that_fits_two_apis_can_be_read_as_either(call):
    body = {"messages": [*HI, {"role": "assistant", "content": "Hel"}]}
    read = pasted(call, body)
    assert (read["api"], read["other_api"]) == ("Chat Completions", "Messages")
    assert_same_prompt(real("qwen3"), MESSAGES, json.dumps(body), api="Messages")
    assert pasted(call, {"messages": HI})["other_api"] is None


@pytest.mark.parametrize(
    "fields",
    [
        {"stream_options": {"include_usage": True}},
        {"messages": [{"role": "system", "content": "Be brief."}, *HI]},
        {"messages": [*HI, {"role": "assistant", "content": "A", "reasoning_content": "B"}, *HI]},
    ],
)
def test_thinking_does_not_outweigh_the_signs_of_chat_completions(call, fields):
    body = {"messages": HI, "thinking": {"type": "disabled"}}
    assert pasted(call, body)["api"] == "Messages"
    assert pasted(call, body | fields)["other_api"] == "Messages"
    assert_same_prompt(real("qwen3"), CHAT, json.dumps(body | fields))


@pytest.mark.parametrize("path", PATHS)
def test_the_boxes_get_numbers_and_keys_as_they_were_written(call, path):
    chat = pasted(call, logged_body(path, "qwen"))["chat"]
    (fields,) = [each["fields"] for each in chat["messages"] if "tool_calls" in each["fields"]]
    for text in chat["tools"], fields.replace("\\", ""):
        assert without_spaces(VALUES) in without_spaces(text)


def test_a_model_is_found_by_its_alias_and_an_unknown_one_is_noted(call):
    assert pasted(call, {"model": "fussy", "input": "Hi"})["tokenizer"] == "picky"
    read = pasted(call, {"model": "other", "input": "Hi"})
    assert read["tokenizer"] is None
    assert "other, is not served" in read["notes"][0]


def test_a_setting_that_the_front_end_refuses_is_ignored_with_a_note(call):
    refused = {"ignore_eos": True, "temperature": 9, "add_generation_prompt": False}
    read = pasted(call, {"messages": HI} | refused)
    assert [note.split()[1] for note in read["notes"]] == ["temperature", "ignore_eos"]
    ids = prompt(call, **read["chat"])["ids"]
    assert ids == real("qwen3").encode_chat(HI, add_generation_prompt=False).tolist()


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ('{"messages": [{"role": "user"', "not JSON"),
        ('{"messages": [{"content": "Hi"}]}', "messages[0].role"),
        ('{"messages": []}', "messages"),
        ('{"input": [{"role": "user", "content": [{"type": "input_image"}]}]}', "only text"),
        ('{"messages": [{"role": "user", "x": ' + "[" * 900 + "]" * 900 + "}]}", "too deeply"),
        ("[]", "object"),
    ],
    ids=range(6),
)
def test_a_body_that_cannot_be_read_is_refused(call, body, words):
    status, response, _ = call(PASTE, {"body": body})
    assert status == 400
    assert words in response["error"]["message"]


@pytest.mark.parametrize(
    ("box", "text", "words"),
    [
        ("tools", '[{"a": 1},\n {"b": tea}]', "line 2, column 8, at tea}]"),
        ("tools", "{}", "must be a list of objects"),
        ("tools", "[1]", "must be a list of objects"),
        ("tools", "[{}]", "tools[0] must be a tool with a name"),
        ("tools", '[{"function": {"name": "brew"}}]', "These tools are refused"),
        ("keywords", "[]", "must be an object"),
        ("keywords", '{"a": NaN}', "not JSON"),
        ("keywords", '{"a": 1e999}', "not JSON"),
        ("keywords", '{"a": "\\ud800 and more"}', "not JSON"),
        ("keywords", "[" * 5000, "too deeply"),
        ("keywords", '{"tools": 1}', "These keywords are refused"),
        ("keywords", '{"mood": "bad"}', "No moods"),
        ("fields", "null", "must be an object"),
        ("fields", '{"role": "tool"}', "choose the role"),
        ("fields", '{"content": "Ho"}', "in both boxes"),
        ("fields", '{"tool_calls": [{}]}', "tool_calls[0].name must be a string"),
    ],
    ids=range(16),
)
def test_a_mistake_is_given_with_its_box(call, box, text, words):
    boxes = {"messages": [*HI, HI[0] | {box: text}]} if box == "fields" else {box: text}
    (mistake,) = prompt(call, "picky", **boxes)["mistakes"]
    assert (mistake["box"], mistake["message"]) == (box, 1 if box == "fields" else None)
    assert words in mistake["problem"]


def test_a_chat_that_the_template_refuses_blames_no_box(call):
    chat = {"model": "picky", "messages": [{"role": "king", "content": "Hi"}], "keywords": VALUES}
    status, response, _ = call(PROMPT, chat)
    assert status == 400
    assert "No kings" in response["error"]["message"]


def test_numbers_count_the_empty_replies_that_are_left_out(call):
    messages = [*HI, {"role": "assistant"}, HI[0] | {"fields": '{"mood": "Odd"}'}]
    made = prompt(call, messages=messages)
    assert [span["number"] for span in made["spans"]] == [1, 3]
    assert (made["empty"], made["omitted"]) == ([2], ['message 3\'s "mood"'])


@pytest.mark.parametrize("path", [PASTE, PROMPT])
def test_the_routes_need_the_token_and_keep_the_size_limit(call, path):
    assert call(path, {}, token="wrong").status == 401
    assert call(path, {"body": "a" * 100_001}).status == 413
    assert call(path).status == 405


def test_every_file_that_the_page_names_is_served_without_the_token(call):
    waiting = {*re.findall(r'"playground/([\w.]+)"', call("/", token="").body.decode())}
    served = set()
    while waiting:
        served.add(name := waiting.pop())
        status, content, headers = call(f"/playground/{name}", token="")
        assert (status, headers["x-content-type-options"]) == (200, "nosniff")
        waiting |= {*re.findall(r'from "\./([\w.]+)"', content.decode())} - served
    assert {"style.css", "main.js", "dom.js"} < served
    assert call("/playground/routes.py").status == 404


def test_responses_needs_no_messages(call):
    assert_same_prompt(real("qwen3"), RESPONSES, '{"input": "Hi"}')
    assert pasted(call, {"input": "Hi"})["api"] == "Responses"
