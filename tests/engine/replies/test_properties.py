"""Seeded properties, on real templates of every kind of format."""

import json
import random
import re
from itertools import islice

import pytest

from tests.engine.chat.support import ASK, TRL, call, chatting, real
from tests.engine.replies.support import EOS, TOOLS, ids_of, joined, meaning, model, stepped
from tests.sweeps import sampled, seeds
from tokenwire.engine.unstable import join_deltas

WORDS = [
    "tea",
    " ",
    "\n",
    "\n\n",
    "    ",
    "🍵",
    "日本",
    '"',
    "'",
    "\\",
    "<",
    "<b>",
    "{",
    "}",
    "[1]",
]
WORDS += [",", ")", "=", "null", "42", "END", "\t", "</", "<tool"]
# A whole tag, the start of one that holds a name or a key, or the end of that.
MARKER = re.compile(r'<[^<>=\n]{3,}>|\[/?[A-Z_]{4,}\]|<[^<>=\n]{3,}="?|"?>|call:|to=')
THINKING = {"enable_thinking": True, "thinking": True}
ONE_CALL = ("llama3_1", "gptoss")
NO_REASONING = ("llama3_1", "qwen3_coder", "deepseekv3_v2", "olmo3_instruct")


def text(rng):
    return "".join(rng.choices(WORDS, k=rng.randint(0, 12)))


def turn(name, rng):
    """A prompt, the ids of a random reply that the template can write, and what that means."""
    tokenizer = model(name)
    values = {"body": text(rng), "force": rng.random() < 0.5, "heat": rng.choice([-2, 0.25, 1e-07])}
    values |= {"lines": [text(rng), [1], {}], "owner": {"id": 7, "name": text(rng)}}
    calls = [
        rng.choice([("write", dict(rng.sample(sorted(values.items()), 3))), ("ring", {})])
        for _ in range(rng.randint(0, 1 if name in ONE_CALL else 3))
    ]
    content = "" if calls else f"Tea{text(rng)}."
    reasons = name not in NO_REASONING and (calls or name != "gemma4")
    reasoning = f"Hm{text(rng)}." if reasons else ""
    message = {"role": "assistant", "content": content, "reasoning_content": reasoning or None}
    message["tool_calls"] = [
        call(values, f"call0000{n}", to) for n, (to, values) in enumerate(calls)
    ]
    prompt, reply = written(name, message)
    return prompt, ids_of(tokenizer, reply), (content, reasoning, calls)


def written(name, message):
    """Return a prompt's ids, and the text that the template writes after it for the message."""
    options = {"tools": TOOLS, "template_kwargs": THINKING, "strict": False}
    prompt = model(name).render_chat([ASK], **options)
    whole = model(name).render_chat([ASK, message], add_generation_prompt=False, **options).text
    assert whole.startswith(prompt.text)
    return list(prompt.ids), "".join(whole[len(prompt.text) :].partition(EOS[name])[:2])


def turns_with_calls(name, rng):
    return (each for each in iter(lambda: turn(name, rng), None) if each[2][2])


def mangled(ids, rng, size):
    ids = list(ids)
    for _ in range(rng.randint(1, 4)):
        at, length = rng.randrange(len(ids) + 1), rng.randint(0, 12)
        noise = [rng.randint(-2, size + 2) for _ in range(length)]
        ids[at : at + length] = rng.choice([[], noise, ids[at : at + 40] * 2])
    return ids


@pytest.mark.parametrize("name", sampled(EOS, every=4))
def test_a_message_survives_rendering_and_reading(name):
    rng = random.Random(name)
    for _ in range(40):
        prompt, ids, expected = turn(name, rng)
        message = model(name).decode_chat(ids, prompt_ids=prompt, tools=TOOLS)
        assert json.dumps(meaning(message), sort_keys=True) == json.dumps(expected, sort_keys=True)
        again = model(name).render_chat(
            [ASK, message], tools=TOOLS, strict=False, add_generation_prompt=False
        )
        assert set(again.omitted) <= {"tools"}


@pytest.mark.parametrize("name", sampled(EOS, every=4))
def test_grouping_resuming_and_earlier_streams_change_nothing(name):
    rng, tokenizer = random.Random(name), model(name)
    for _ in range(25):
        prompt, ids, _ = turn(name, rng)
        ids = mangled(ids, rng, tokenizer.vocab_size) if rng.random() < 0.5 else ids
        config = {"tools": TOOLS, "prompt_ids": prompt, "min_tokens": rng.choice([0, 20])}
        config |= {
            "stop_strings": rng.choice([[], ["END", "\n\n"]]),
            "include_stop": rng.random() < 0.5,
            "return_parts": True,
        }
        deltas = stepped(stream := tokenizer.decode_chat_stream(**config), ids)
        assert stepped(tokenizer.decode_chat_stream(**config), ids) == deltas

        cuts = sorted(rng.choices(range(len(ids) + 1), k=4))
        groups = [ids[start:end] for start, end in zip([0, *cuts], [*cuts, None], strict=True)]
        grouped = tokenizer.decode_chat_stream(**config)
        in_groups = stepped(grouped, groups)
        assert joined(in_groups) == joined(deltas)
        parts = join_deltas(deltas).parts
        assert join_deltas(in_groups).parts == parts
        assert sum(part.token_count for part in parts) == stream.finish.token_count
        for kind, text in zip(("content", "reasoning"), joined(deltas), strict=False):
            assert "".join(part.text for part in parts if part.kind == kind) == text
        resumed = tokenizer.decode_chat_stream(resume_ids=ids[: cuts[1]], **config)
        assert stepped(resumed, ids[cuts[1] :]) == deltas[cuts[1] :]
        assert grouped.finish == resumed.finish == stream.finish


@pytest.mark.parametrize("name", sampled(EOS, every=4))
def test_a_mangled_reply_gives_only_valid_calls_and_streams_as_it_decodes(name):
    rng, tokenizer = random.Random(name), model(name)
    for _ in range(60):
        prompt, ids, _ = turn(name, rng)
        ids = rng.choice([mangled(ids, rng, tokenizer.vocab_size), rng.choices(ids, k=200)])
        message = tokenizer.decode_chat(ids, prompt_ids=prompt, tools=TOOLS)
        stream = tokenizer.decode_chat_stream(prompt_ids=prompt, tools=TOOLS)
        content, reasoning, calls = joined(stepped(stream, ids))
        valid = [(to, json.loads(arguments)) for _, to, arguments, is_whole in calls if is_whole]
        assert (content, reasoning, valid) == meaning(message)
        assert all(isinstance(arguments, dict) for _, arguments in valid)
        assert len(calls) - len(valid) == len(message.get("invalid_tool_calls", ()))
        assert (content, reasoning) == (content.strip(), reasoning.strip())


@pytest.mark.parametrize("name", sampled(EOS, every=4))
def test_wherever_a_reply_is_cut_only_whole_calls_are_valid(name):
    rng = random.Random(name)
    prompt, ids, (_, _, calls) = next(turns_with_calls(name, rng))
    for end in range(len(ids)):
        _, _, found = meaning(model(name).decode_chat(ids[:end], prompt_ids=prompt, tools=TOOLS))
        assert found == calls[: len(found)]


@pytest.mark.parametrize("name", sampled(EOS, every=4))
@pytest.mark.parametrize("seed", seeds(8, quick=1))
def test_deleting_one_marker_never_gives_a_call_with_other_arguments(name, seed):
    rng, tokenizer = random.Random(f"{name} {seed}"), model(name)
    plain = {"role": "assistant", "reasoning_content": "a", "tool_calls": [call()]}
    markers = set(MARKER.findall(written(name, plain)[1]))
    assert len(markers) > 1 or name == "llama3_1"
    for prompt, ids, (_, _, calls) in islice(turns_with_calls(name, rng), 3):
        text = tokenizer.decode(ids, skip_special_tokens=False)
        for marker in (each for each in MARKER.finditer(text) if each[0] in markers):
            rest = text[: marker.start()] + text[marker.end() :]
            message = tokenizer.decode_chat(ids_of(tokenizer, rest), prompt_ids=prompt, tools=TOOLS)
            if any(
                each not in [original for _, original in calls] for _, each in meaning(message)[2]
            ):
                # The text that is left must be just what the template writes for that message.
                assert written(name, message)[1].split() == rest.split(), marker


@pytest.mark.sweep
def test_every_template_of_trls_that_shows_calls_can_be_read():
    showing = [name for name in TRL if real(name).chat_features.tool_calls]
    unread = [
        name for name in showing if "NAME" not in real(name).reply_format.get("tool calls", "")
    ]
    assert len(showing) > 100
    assert unread == []


def test_any_template_is_learnt_and_reads_any_text():
    rng = random.Random(0)
    marks = [
        "",
        "",
        " ",
        "\n",
        "1",
        "{{ loop.index }}",
        "<a>",
        "</a>",
        "[B]",
        ":",
        ",",
        "(",
        '"',
        "x",
    ]
    arguments = [
        "{{ c.function | tojson }}",
        "{{ c.function.name }}@{{ c.id }}@{{ c.function.arguments | tojson }}",
        "{{ c.function.name }}@{% for k, v in c.function.arguments.items() %}"
        "@{{ k }}@{{ v }}@{% endfor %}",
    ]
    for _ in range(40):
        outline = (
            "{% for m in messages %}{{ m.role }}@{% if m.reasoning_content %}"
            "@{{ m.reasoning_content }}@{% endif %}@{{ m.content }}@{% for c in m.tool_calls %}@"
            + rng.choice(arguments)
            + "@{% endfor %}@{% endfor %}assistant"
        )
        source = re.sub("@", lambda _: "".join(rng.choices(marks, k=2)), outline)
        tokenizer = chatting(source)
        is_readable = "cannot" not in tokenizer.reply_format.get("tool calls", "")
        ids = ids_of(tokenizer, "".join(rng.choices([*marks, "brew", "{}", "leaf"], k=200)))
        tools = TOOLS if is_readable else None
        content, reasoning, _ = joined(stepped(tokenizer.decode_chat_stream(tools=tools), ids))
        assert (content, reasoning) == meaning(tokenizer.decode_chat(ids, tools=tools))[:2]
