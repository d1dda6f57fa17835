"""Calls and JSON are forced in every format that can be learnt, with no server and no I/O."""

import json
from itertools import count

import pytest

from tests.engine.chat.support import ASK, call, calls, chatting, says
from tests.engine.replies.support import EOS, TOOLS, ids_of, model
from tests.server.frontend.support import CHAT
from tests.sweeps import sampled
from tokenwire.server.core.catalog import Entry
from tokenwire.server.core.routes import RequestContext
from tokenwire.server.core.tasks import Task
from tokenwire.server.errors import StatusError
from tokenwire.server.frontend import jobs
from tokenwire.server.frontend.choice import Choice
from tokenwire.server.frontend.replies import ReplyListener
from tokenwire.server.frontend.steering import Steering
from tokenwire.server.frontend.upstreams.protocol import UpstreamStep

NAMED = {"type": "function", "function": {"name": "brew"}}


def generate(tokenizer, go_on, **fields):
    """Return a reply's blocks, and where each upstream request began. `go_on` is the model."""
    choice, starts = finished_choice(tokenizer, go_on, **fields)
    return [(block.name or block.kind, block.text) for block in choice.reply.blocks], starts


def finished_choice(tokenizer, go_on, **fields):
    body = json.dumps({"messages": [ASK], "tools": TOOLS} | fields).encode()
    context = RequestContext("m", "m", None, 1, None)
    _, request = Task(jobs.PREPARE[CHAT], Entry(tokenizer, 2**20), body, (context,)).run()
    choice, starts = Choice(0, tokenizer, request, ReplyListener(), 2**20), []
    while not choice.reply.finish:
        if starts:
            choice.steer()
        stream = tokenizer.decode_chat_stream(
            tools=None if choice.follows_schema else TOOLS,
            prompt_ids=choice.context,
            stop_ids=tokenizer.eos_ids,
            return_parts=True,
        )
        choice.begin(stream)
        starts.append(tokenizer.decode(choice.ids, skip_special_tokens=False))
        if not choice.halt:
            choice.add(UpstreamStep(ids_of(tokenizer, go_on(starts[-1])), "stop"))
    return choice, starts


def written(tokenizer, message):
    """Return a message as the template has its model write it."""
    options = {"tools": TOOLS, "strict": False}
    prompt = tokenizer.render_chat([ASK], **options).text
    whole = tokenizer.render_chat([ASK, message], add_generation_prompt=False, **options).text
    return whole.removeprefix(prompt) if whole.startswith(prompt) else None


def following(first, wanted):
    """A model that writes `first`, and completes `wanted` once the start of that is forced."""
    requests = count()

    def go_on(start):
        assert wanted.startswith(start)
        return wanted.removeprefix(start) if next(requests) else first

    return go_on


# DeepSeek V3's template shows no tools.
@pytest.mark.parametrize("name", sampled(sorted(EOS.keys() - {"deepseekv3_v2"}), every=3))
@pytest.mark.parametrize("fields", [{"tool_choice": "required"}, {"tool_choice": NAMED}, {}])
def test_what_is_forced_is_what_the_template_writes(name, fields):
    tokenizer, thought = model(name), {"reasoning_content": "Hm"}
    talk = written(tokenizer, says("assistant", "No", **thought))
    thought = thought if "Hm" in talk else {}
    if fields:
        wanted, expected = calls(call('{"cups": 2}'), **thought), ("brew", '{"cups":2}')
    else:
        wanted, expected = says("assistant", "[2]", **thought), ("content", "[2]")
    asked = fields or {"response_format": {"type": "json_object"}}
    blocks, _ = generate(tokenizer, following(talk, written(tokenizer, wanted)), **asked)
    read = [(kind, text.replace(" ", "")) for kind, text in blocks]
    assert read == [("reasoning", "Hm")] * len(thought) + [expected]


# The others' templates take one call in a turn, or show no tools.
@pytest.mark.parametrize("name", sorted(EOS.keys() - {"deepseekv3_v2", "llama3_1", "gptoss"}))
def test_a_reply_that_ends_at_a_forbidden_call_has_the_ids_of_the_calls_before_it(name):
    tokenizer, thought = model(name), {"reasoning_content": "Hm"}
    brew, ring = call('{"cups": 2}'), call("{}", "call00001", "ring")
    one, both = (written(tokenizer, calls(*some, **thought)) for some in ([brew], [brew, ring]))
    only_brew = {"allowed_tools": {"mode": "required", "tools": [NAMED]}}
    choice, _ = finished_choice(tokenizer, lambda _: both, tool_choice=only_brew)
    kept = tokenizer.decode(choice.ids, skip_special_tokens=False)
    assert one.startswith(kept) and one.removeprefix(kept).strip() in ("", EOS[name])


@pytest.mark.parametrize(
    ("sampled_text", "kept"),
    [
        ("No", ""),
        ("<|im_end|>", ""),
        ("<think>\nHm<|im_end|>", "<think>\nHm\n</think>\n\n"),
        ("<think>\nHm\n<|im_end|>", "<think>\nHm\n</think>\n\n"),
        ("<think>\nHm</think>No", "<think>\nHm</think>\n\n"),
        ("<think>\nHm</think>\nNo", "<think>\nHm</think>\n"),
        ("<think>\nHm</think>\n\n<|im_end|>", "<think>\nHm</think>\n\n"),
        ('<think>\nHm\n<tool_call>\n{"name": "ring"}\n</tool_call>', "<think>\nHm\n</think>\n\n"),
    ],
)
def test_reasoning_is_kept_and_closed_once(sampled_text, kept):
    def go_on(start):
        return " {}}\n</tool_call>" if start else sampled_text

    blocks, starts = generate(model("qwen3"), go_on, tool_choice=NAMED)
    assert starts == ["", kept + '<tool_call>\n{"name": "brew", "arguments":']
    assert blocks == [("reasoning", "Hm")] * bool(kept) + [("brew", "{}")]


def test_reasoning_that_only_the_prompt_opened_is_closed_too():
    def go_on(start):
        return "</function>\n</tool_call>" if start else "<|im_end|>"

    _, starts = generate(model("qwen3_5_think"), go_on, tool_choice=NAMED)
    assert starts[1] == "</think>\n\n<tool_call>\n<function=brew>\n"


def test_a_token_that_holds_a_markers_end_and_unwanted_text_is_split():
    source = "{% for m in messages %}{{ m.content.split('</think>')[-1] }}{% endfor %}"
    tokenizer = chatting(source, ()).add_tokens([">No"])
    ids = ids_of(tokenizer, "<think>Hm</think>No")
    kept, added = Steering(tokenizer, [], has_tools=False).after_reasoning(ids, len(ids))
    assert tokenizer.decode(ids[:kept] + added) == "<think>Hm</think>"


def test_a_name_is_forced_too_if_no_call_follows_the_opening():
    texts = iter(["No", 'Bob", "age": 3}', " {}}"])
    blocks, starts = generate(model("llama3_1"), lambda _: next(texts), tool_choice="required")
    assert starts == ["", '{"name": "', '{"name": "brew", "parameters":']
    assert blocks == [("brew", "{}")]


# Nothing marks the end of a name here.
BARE_NAMES = (
    "{{ tools | tojson }}{% for m in messages %}<|turn|>{{ m.role }}:{{ m.content }}"
    "{% for c in m.tool_calls %}<call>{{ c.function.name }}"
    "{% for k, v in c.function.arguments.items() %}<key>{{ k }}</key><value>{{ v }}</value>"
    "{% endfor %}</call>{% endfor %}<eos>{% endfor %}"
    "{% if add_generation_prompt %}<|turn|>assistant:{% endif %}"
)


@pytest.mark.parametrize(
    ("name", "forced", "rest", "arguments"),
    [
        ("brew", "<key>", "cups</key><value>2</value></call>", '{"cups": 2}'),
        ("ring", "</call>", "", "{}"),
    ],
)
def test_a_model_that_lengthens_a_forced_name_is_stopped(name, forced, rest, arguments):
    texts, choice = iter(["No", "_all</call>", rest]), {"function": {"name": name}}
    blocks, starts = generate(chatting(BARE_NAMES), lambda _: next(texts), tool_choice=choice)
    assert (blocks, starts[-1]) == ([(name, arguments)], f"<call>{name}{forced}")


def test_a_model_that_never_makes_the_call_is_a_failure():
    with pytest.raises(StatusError, match="did not go on with the call"):
        generate(model("glm4moe"), lambda _: "I would rather not", tool_choice=NAMED)


def test_forced_ids_count_against_the_limit():
    blocks, starts = generate(model("qwen3"), lambda _: "No", tool_choice=NAMED, max_tokens=5)
    assert (blocks, starts) == ([], ["", ""])
