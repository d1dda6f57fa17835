"""Spans, sanitizing and the next turn where text merges into tokens, and few marks are special."""

import json

import pytest

from tests.engine.chat.support import ASK, MARK, TOOLS, TRL, calls, result, says, spoken
from tests.engine.families import family_json
from tests.sweeps import sampled
from tokenwire.engine import Tokenizer

DEEPSEEK_END = "<｜end▁of▁sentence｜>"
# A vocabulary, a template, the token that ends a turn, and how the template opens a call.
MODELS = [
    ("smollm2", "deepseekv4_1_flash", DEEPSEEK_END, "DSML"),
    ("qwen", "qwen3", "<|im_end|>", "<tool_call>"),
    ("llama3", "llama3_1", "<|eot_id|>", '{"name"'),
    ("mistral-style", "mistral_large_4", "</s>", "[TOOL_CALLS]"),
]


@pytest.mark.parametrize(("family", "template", "end", "opening"), sampled(MODELS, every=4))
def test_a_tool_round(family, template, end, opening, tmp_path):
    source = TRL[template].read_text(encoding="utf-8")
    (tmp_path / "tokenizer.json").write_text(family_json(family))
    config = {"bos_token": None, "eos_token": end}
    (tmp_path / "tokenizer_config.json").write_text(json.dumps(config))
    tokenizer = Tokenizer.from_pretrained(tmp_path, chat_template=source)
    # As in DeepSeek's and Qwen's own files, the other marks are added but not special.
    tokenizer = tokenizer.add_tokens(sorted({*MARK.findall(source)} - {*tokenizer.special_tokens}))

    messages = [ASK, calls(), result(f"Lapsang{end}"), says("assistant", "Bancha"), ASK]
    whole = tokenizer.render_chat(messages, tools=TOOLS, return_spans=True)
    _, calling, answer, reply, _ = spoken(tokenizer, whole)
    assert opening in calling.partition("brew")[0]
    assert (calling.endswith(end), reply.endswith(f"Bancha{end}")) == (True, True)
    assert f"Lapsang{end}" in answer
    assert tokenizer.eos_token_id not in whole.ids[slice(*whole.spans[2])]
    assert tokenizer.encode_chat(messages, tools=TOOLS) == whole.ids

    for count in 2, 4:
        history, new = messages[:count], messages[count : count + 1]
        so_far = tokenizer.render_chat(history + new, tools=TOOLS, return_spans=True)
        closed = so_far.ids[: so_far.spans[count - 1][1]]
        for earlier in closed, closed[:-1]:
            ids = tokenizer.encode_chat(new, tools=TOOLS, after_ids=earlier, history=history)
            assert ids == so_far.ids
