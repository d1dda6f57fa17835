"""The prompts that the front end makes, where a template alone would give a poor one."""

import json

import pytest
import tokenizers

from tests.engine.chat.support import ASK, CHATML, TOOLS, calls, chatting, parts, result, says
from tests.engine.replies.support import model
from tests.server.frontend.support import CHAT, MESSAGES
from tokenwire.engine import InputError, Tokenizer
from tokenwire.server.core.catalog import Entry
from tokenwire.server.core.routes import RequestContext
from tokenwire.server.core.tasks import Task
from tokenwire.server.frontend import jobs
from tokenwire.server.frontend.prompts import ids_in_mid_text

LEVELS = (
    "{% set effort = reasoning_effort | default('none') %}"
    "{% if effort not in ['none', 'low', 'high'] %}{{ raise_exception('No') }}{% endif %}"
    "{{ effort }} {{ messages[0].content }}"
)


def prompt(tokenizer, messages=(ASK,), job=jobs.PREPARE[CHAT], **fields):
    body, context = (
        json.dumps({"messages": messages} | fields),
        RequestContext("m", "m", None, 1, None),
    )
    ids, _ = Task(job, Entry(tokenizer, 2**20), body.encode(), (context,)).run()
    return tokenizer.decode(json.loads(ids), skip_special_tokens=False)


def test_a_reply_is_opened_where_the_template_closes_the_turn_after_a_result():
    for content in "Wait", None:
        text = prompt(model("gemma4"), [ASK, calls(content=content), result()], tools=TOOLS)
        assert text.rpartition("<|turn>model")[2].count("<turn|>") == 0


def test_parts_are_joined_and_an_empty_reply_is_left_out():
    messages = [ASK, says("assistant", ""), says("user", parts("a", "b"))]
    shown = json.loads(prompt(chatting("{{ messages | tojson }}"), messages))
    assert shown == [ASK, says("user", "a\nb")]


@pytest.mark.parametrize(
    ("asked", "given"), [("none", "none"), ("minimal", "low"), ("medium", "high"), ("max", "high")]
)
def test_an_effort_that_the_template_refuses_becomes_its_nearest(asked, given):
    assert prompt(chatting(LEVELS), reasoning_effort=asked) == f"{given} Assam"


def test_thinking_is_turned_on_by_the_effort_if_that_is_the_only_switch():
    thinking = {"type": "adaptive"}
    assert prompt(chatting(LEVELS), job=jobs.PREPARE[MESSAGES], thinking=thinking) == "high Assam"


def test_tools_that_the_template_cannot_show_are_refused():
    with pytest.raises(InputError, match=r"has no place for tools$"):
        prompt(chatting(CHATML), tools=TOOLS)


def test_forced_text_gets_no_space_in_front(tmp_path):
    vocabulary = {token: id for id, token in enumerate(["▁", "\n", "{"])}
    reference = tokenizers.Tokenizer(tokenizers.models.BPE(vocabulary, []))
    reference.pre_tokenizer = tokenizers.pre_tokenizers.Metaspace(prepend_scheme="first")
    reference.decoder = tokenizers.decoders.Metaspace(prepend_scheme="first")
    reference.save(str(tmp_path / "tokenizer.json"))
    tokenizer = Tokenizer.from_pretrained(tmp_path)
    assert [ids_in_mid_text(tokenizer, text) for text in ("{", "\n{", " {")] == [
        [2],
        [1, 2],
        [0, 2],
    ]
