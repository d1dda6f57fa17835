"""Builds messages, and tokenizers with one id for each byte, so equal ids mean equal text."""

import importlib.util
import json
import re
import tempfile
from functools import cache
from pathlib import Path

import tokenizers

from tokenwire.engine import Tokenizer

# Importing trl would need torch, so it is only located.
TRL = {
    path.stem: path
    for path in sorted(Path(importlib.util.find_spec("trl").origin).parent.rglob("*.jinja"))
}
NAMED = {"bos_token": "<bos>", "eos_token": "<eos>", "pad_token": "<pad>"}
# Every word that a template has in angle or square brackets is made a special token.
MARK = re.compile(r"<[/|｜]?[\w▁:]{1,}[|｜]?>|\[/?[A-Z_]{4,}\]")
FOREIGN = "<|foreign|>"
CHATML = (
    "{% for m in messages %}<|start|>{{ m.role }}\n{{ m.content }}<|end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|start|>assistant\n{% endif %}"
)


@cache
def _byte_tokenizer():
    alphabet = sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet())
    model = tokenizers.models.BPE({char: n for n, char in enumerate(alphabet)}, [])
    tokenizer = tokenizers.Tokenizer(model)
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = tokenizers.decoders.ByteLevel()
    return tokenizer.to_str()


def write_model(folder, template, special=None, **config):
    """Write a model folder. `template` is a source, or a dict of sources by name."""
    sources = template if isinstance(template, dict) else {"default": template}
    special = {FOREIGN, *MARK.findall("".join(sources.values()))} if special is None else special
    config = NAMED | {"extra_special_tokens": sorted(special), "chat_template": sources} | config
    (folder / "tokenizer.json").write_text(_byte_tokenizer(), encoding="utf-8")
    (folder / "tokenizer_config.json").write_text(json.dumps(config))
    return folder


def chatting(template, special=None, **config):
    with tempfile.TemporaryDirectory() as folder:
        return Tokenizer.from_pretrained(write_model(Path(folder), template, special, **config))


@cache
def real(name):
    return chatting(TRL[name].read_text(encoding="utf-8"))


@cache
def with_few_special_tokens(name):
    """Return a tokenizer whose control tokens, like DeepSeek's, are mostly added, not special."""
    source = TRL[name].read_text(encoding="utf-8")
    tokenizer = chatting(source, (), eos_token="<｜end▁of▁sentence｜>")
    marks = {*MARK.findall(source), *re.findall("｜DSML｜", source)} - {tokenizer.eos_token}
    return tokenizer.add_tokens(sorted(marks))


def says(role, content, **more):
    return {"role": role, "content": content, **more}


def parts(*texts):
    return [{"type": "text", "text": text} for text in texts]


def call(arguments='{"leaf": "Keemun"}', id="call00000", name="brew"):
    return {"id": id, "type": "function", "function": {"name": name, "arguments": arguments}}


def calls(*some, content=None, **more):
    return says("assistant", content, tool_calls=list(some or [call()]), **more)


def result(content="Lapsang", id="call00000", **more):
    return says("tool", content, tool_call_id=id, **more)


ASK = says("user", "Assam")
_LEAF = {"type": "object", "properties": {"leaf": {"type": "string", "description": "Which"}}}
TOOLS = [
    {"type": "function", "function": {"name": "brew", "description": "Brews", "parameters": _LEAF}}
]


def spoken(tokenizer, prompt):
    """Return the text of each span."""
    spans = (prompt.ids[start:end] for start, end in prompt.spans)
    return tokenizer.decode_batch(spans, skip_special_tokens=False)
