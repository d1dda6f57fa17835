"""Folders for the models whose prompts vLLM writes in code, and random chats of an agent."""

import json
import tempfile
from functools import cache
from pathlib import Path

import tokenizers

from tests.engine.chat.support import call, calls, parts, result, says
from tests.hub import tokenizer_file
from tokenwire.engine import Tokenizer

_DEEPSEEK = (
    "<｜begin▁of▁sentence｜> <｜end▁of▁sentence｜>",
    "<｜User｜> <｜Assistant｜> <｜System｜> <think> </think> ｜DSML｜ <｜deepseek_image｜> "
    "<｜ref｜> <｜/ref｜> <｜box｜> <｜/box｜> "
    "<｜point｜> <｜/point｜> <｜polygon｜> <｜/polygon｜>",
)
_HARMONY = "<|startoftext|> <|return|> <|call|> <|start|> <|end|> <|message|> <|channel|>", ""
# By model type: its special tokens, of which BOS and EOS come first, and its other added tokens.
TOKENS = dict.fromkeys(("deepseek_v32", "deepseek_v4", "deepseek_v41"), _DEEPSEEK)
TOKENS["gpt_oss"] = _HARMONY
_WORDS = "tea", "A pot", " of Assam ", "茶 🍵", 'say "when"\n', "milk.", "\n\n"


def write_coded_model(folder, model_type):
    """Write a folder with no template. GPT-2's merges show where a text was split to be encoded."""
    special, added = (each.split() for each in TOKENS[model_type])
    tokenizer = tokenizers.Tokenizer.from_file(str(tokenizer_file("gpt2")))
    tokenizer.add_special_tokens(special)
    tokenizer.add_tokens(added)
    tokenizer.save(str(folder / "tokenizer.json"))
    named = {"bos_token": special[0], "eos_token": special[1]}
    (folder / "tokenizer_config.json").write_text(json.dumps(named))
    ends = [*map(tokenizer.token_to_id, special[1:3])]
    config = {"model_type": model_type, "vocab_size": 60000, "eos_token_id": ends}
    (folder / "config.json").write_text(json.dumps(config))
    return folder


@cache
def coded_model(model_type):
    with tempfile.TemporaryDirectory() as folder:
        return Tokenizer.from_pretrained(write_coded_model(Path(folder), model_type))


def agent_chat(random, *, more_words=(), with_parts=False):
    """Return a request with a few rounds of calls and questions, each of them well formed."""

    def words():
        return "".join(random.choices((*_WORDS, *more_words), k=3)) + "x"

    def content():
        return parts(words(), words()) if with_parts and random.random() < 0.3 else words()

    def reasoning():
        return random.choice([{}, {"reasoning_content": words()}])

    messages = [says("system", content())] * random.randint(0, 1) + [says("user", content())]
    for step in range(random.randint(0, 4)):
        if random.random() < 0.4:
            messages += [says("assistant", content(), **reasoning()), says("user", content())]
            continue
        arguments = {"leaf": words(), "cups": [1, 2.5, None], "hot": True}
        made = [
            call(json.dumps(random.choice([arguments, {}]), ensure_ascii=False), f"c{step}{n}")
            for n in range(random.randint(1, 3))
        ]
        messages.append(calls(*made, content=random.choice([None, words()]), **reasoning()))
        messages += [result(words(), each["id"]) for each in made]
        messages += [says("user", content())] * (random.random() < 0.2)
    leaf = {"type": "object", "properties": {"leaf": {"type": "string", "description": words()}}}
    tool = {"name": "brew", "description": words(), "parameters": leaf}
    has_tools = any("tool_calls" in each for each in messages) or random.random() < 0.3
    tools = {"tools": [{"type": "function", "function": tool}]} if has_tools else {}
    return {"messages": messages, **tools}
