"""A database of format version 1 is exported, retried and continued. Never regenerate the file."""

import sqlite3
from contextlib import closing
from pathlib import Path

from tests.engine.chat.support import ASK, TOOLS, call, calls, result, says, write_model
from tests.server.frontend.support import CHAT, answer
from tests.server.frontend.upstream import Upstream
from tests.server.rollouts.support import RETRY
from tests.serving import serving
from tests.web import ask
from tokenwire.engine import Tokenizer

TEMPLATE = (
    "{% for tool in tools or () %}{{ tool.function.name }};{% endfor %}"
    "{% for m in messages %}<|start|>{{ m.role }}:{{ m.content or '' }}"
    "{% for c in m.tool_calls %}<c>{{ c.function | tojson }}</c>{% endfor %}<|end|>{% endfor %}"
    "{% if add_generation_prompt %}<|start|>assistant:{% endif %}"
)
CALL_ID = "call_11c627cd0adc6373e86cb75d"
FIELDS = {"under": "/rollouts/tea", "tools": TOOLS, "chat_template_kwargs": {"pot": 1}}
OPENING = [says("system", "Thé", name="host", mood=[1]), ASK, calls(), result()]
TALK = [*OPENING, calls(call(id=CALL_ID)), result("Hot", CALL_ID)]
CALLING = '<c>{"name": "brew", "arguments": {"leaf": "Bancha"}}</c><|end|>'


def test_it_is_whole(tmp_path):
    tokenizer = Tokenizer.from_pretrained(write_model(tmp_path, TEMPLATE, eos_token="<|end|>"))
    with closing(sqlite3.connect(tmp_path / "db")) as connection, connection:
        connection.executescript(Path(__file__).with_name("version1.sql").read_text("utf-8"))
        # The tokenizer's file is written by another library, whose spelling may change.
        connection.execute("UPDATE rollouts SET fingerprint = ?", [tokenizer.fingerprint])
    with Upstream(tokenizer).running() as upstream:
        flags = "--tokenizer", f"m={tmp_path}", "--rollout-db", tmp_path / "db"
        behind = "--upstream", upstream.url, "--upstream-api", "vllm"
        with serving(*flags, *behind, http=True) as server:
            stored = ask(server.address, "/rollouts/tea").body
            retried = answer(server, CHAT, OPENING, headers=RETRY, **FIELDS)["choices"][0][
                "message"
            ]
            upstream.play("So<|end|>")
            answer(server, CHAT, [*TALK, says("assistant", "A"), ASK], **FIELDS)
            continued = ask(server.address, "/rollouts/tea").body

    trained = [
        [(id, logprob) for id, mask, logprob in zip(*lists, strict=True) if mask]
        for _, *lists in (sample.values() for sample in stored["samples"])
    ]
    texts = [
        tokenizer.decode([id for id, _ in each], skip_special_tokens=False) for each in trained
    ]
    assert texts == [CALLING + "A<|end|>", "B<|end|>"]
    assert [logprob for _, logprob in trained[1]] == [-1, -2]
    assert (stored["model"], stored["forks"]) == ("m", {"repeat": 1})
    assert retried["tool_calls"] == [call('{"leaf": "Bancha"}', CALL_ID)]
    assert [turn["parent"] for turn in continued["turns"]] == [None, 0, 0, 1]
