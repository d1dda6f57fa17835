"""Short ways to read a reply's text, on tokenizers with one id a byte."""

import json
import sys
from functools import cache

from tests.engine.chat.support import ASK, TRL, chatting

# What these models' generation_config.json files list.
EOS = {
    "qwen3": "<|im_end|>",
    "qwen3_5_think": "<|im_end|>",
    "qwen3_coder": "<|im_end|>",
    "llama3_1": "<|eot_id|>",
    "gptoss": "<|call|>",
    "gemma4": "<turn|>",
    "glm4moe": "<|user|>",
    "lfm2_2_5_v3": "<|im_end|>",
    "deepseekv3_v2": "<｜end▁of▁sentence｜>",
    "deepseekv4_1_flash": "<｜end▁of▁sentence｜>",
    "mistral_large_4": "<eos>",
    "olmo3_instruct": "<eos>",
    "inkling": "<|content_model_end_sampling|>",
    "muse_spark": "<|eot|>",
}


def tool(name, **types):
    schemas = {
        key: {"type": kind} if isinstance(kind, str) else kind for key, kind in types.items()
    }
    properties = {key: schema | {"description": key} for key, schema in schemas.items()}
    parameters = {"type": "object", "properties": properties, "required": []}
    function = {"name": name, "description": "Does it", "parameters": parameters}
    return {"type": "function", "function": function}


TOOLS = [
    tool("brew", leaf="string", cups="integer"),
    tool("write", body="string", force="boolean", lines="array", owner="object", heat="number"),
    tool("ring"),
]


@cache
def model(name):
    return chatting(TRL[name].read_text("utf-8"), eos_token=EOS.get(name, "<|im_end|>"))


def ids_of(tokenizer, text):
    return list(tokenizer.encode_ids(text, add_special_tokens=False))


def prompt_of(tokenizer, messages=(ASK,), **options):
    return list(tokenizer.encode_chat(list(messages), tools=TOOLS, strict=False, **options))


def meaning(message):
    """Content, reasoning, and each valid call's name and arguments."""
    functions = [call["function"] for call in message.get("tool_calls", ())]
    calls = [(function["name"], json.loads(function["arguments"])) for function in functions]
    return message["content"], message.get("reasoning_content", ""), calls


def read(tokenizer, text, prompt=None, tools=TOOLS):
    prompt = prompt_of(tokenizer) if prompt is None else prompt
    return tokenizer.decode_chat(ids_of(tokenizer, text), prompt_ids=prompt, tools=tools)


def joined(deltas):
    """Content, reasoning, and each call's id, name, arguments and whether it is complete."""
    deltas, calls = list(deltas), []
    for part in (part for delta in deltas for part in delta.tool_calls):
        assert (part.index == len(calls)) == bool(part.id) == bool(part.name)
        if part.name:
            calls.append([part.id, part.name, "", False])
        assert not calls[part.index][3]
        calls[part.index][2:] = calls[part.index][2] + part.arguments, part.complete
    return "".join(d.content for d in deltas), "".join(d.reasoning for d in deltas), calls


def stepped(stream, ids):
    return [*map(stream.step, ids), stream.close()]


def calls_made(stream, ids):
    """Count the calls of functions in one step, which no busy machine can change."""
    count = 0

    def counting(*_):
        nonlocal count
        count += 1

    sys.setprofile(counting)
    try:
        stream.step(ids)
    finally:
        sys.setprofile(None)
    return count


def hermes(name, arguments):
    return f'<tool_call>\n{{"name": "{name}", "arguments": {arguments}}}\n</tool_call>'


def tagged(key, value, name="write"):
    parameter = f"<parameter={key}>\n{value}\n</parameter>"
    return f"<tool_call>\n<function={name}>\n{parameter}\n</function>\n</tool_call>"


# One call as Hermes' format has it, and what it means.
BREW, BREWS = hermes("brew", '{"cups": 2}'), [("brew", {"cups": 2})]
