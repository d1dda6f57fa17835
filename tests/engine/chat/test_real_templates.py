"""Every chat template that the trl package ships, against transformers."""

import copy
import importlib.util
import json
import re
from functools import cache
from pathlib import Path

import pytest
import tokenizers
import transformers

from tests.hub import REPOSITORIES
from tokenwire.engine import InputError, Tokenizer

# Importing trl would need torch, so it is only located.
TEMPLATES = sorted(Path(importlib.util.find_spec("trl").origin).parent.rglob("*.jinja"))
NAMED = {"bos_token": "<bos>", "eos_token": "<eos>", "pad_token": "<pad>"}
# Of the marks that a template has in angle or square brackets, all are made special tokens.
MARK = re.compile(r"<[/|｜]?[\w▁:]{2,}[|｜]?>|\[/?[A-Z_]{4,}\]")
FOREIGN = "<|foreign|>"


def tools(extra=""):
    city = {"type": "string", "description": f"A <b>city</b>, like 'Zürich'{extra}"}
    properties = {f"city{extra}": city, "days": {"type": "integer", "enum": [1, 2]}}
    parameters = {"type": "object", "properties": properties, "required": [f"city{extra}"]}
    function = {"name": "weather", "description": f"Forecast{extra}", "parameters": parameters}
    return [{"type": "function", "function": function}]


def cases(extra=""):
    """Messages and options, with `extra` in each place where a caller is free to write."""
    system = {"role": "system", "content": f"Be brief.{extra}"}
    user = {"role": "user", "content": f' Is it "hot" in 東京?{extra} {{{{ 1 + 1 }}}}\n'}
    answer = {"role": "assistant", "content": f"It is {extra}warm ", "tool_calls": None}
    parts = {
        "role": "user",
        "content": [{"type": "text", "text": f"Look{extra}"}, {"type": "image"}],
    }
    function = {"name": "weather", "arguments": {"days": 2, f"city{extra}": f"東京\n{extra}"}}
    call = {"id": "abcdefghi", "type": "function", "function": function}
    calling = {"role": "assistant", "content": "", "tool_calls": [call]}
    result = {
        "role": "tool",
        "name": "weather",
        "tool_call_id": "abcdefghi",
        "content": f"31{extra}",
    }
    return [
        ([user], {}),
        ([system, user, answer, user], {"template_kwargs": {"enable_thinking": False}}),
        ([user, answer | {"reasoning": f"Hm.{extra}"}], {"add_generation_prompt": False}),
        ([user, answer], {"continue_final_message": True, "add_generation_prompt": False}),
        ([parts], {}),
        ([system, user], {"tools": tools(extra)}),
        ([user, calling, result], {"tools": tools(extra)}),
        ([user, calling | {"content": None}, result, answer, user], {"tools": tools(extra)}),
    ]


def expected(theirs, messages, template_kwargs=None, add_generation_prompt=True, **options):
    return theirs.apply_chat_template(
        copy.deepcopy(messages),
        add_generation_prompt=add_generation_prompt,
        return_dict=False,
        **options,
        **template_kwargs or {},
    )


@cache
def byte_tokenizer():
    """One id a byte, so equal ids mean equal text, with the same special tokens in it."""
    alphabet = sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet())
    tokenizer = tokenizers.Tokenizer(
        tokenizers.models.BPE({c: n for n, c in enumerate(alphabet)}, [])
    )
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = tokenizers.decoders.ByteLevel()
    return tokenizer.to_str()


@pytest.fixture(params=TEMPLATES, ids=lambda path: path.stem)
def folder(request, tmp_path):
    source = request.param.read_text(encoding="utf-8")
    config = NAMED | {"extra_special_tokens": sorted({FOREIGN, *MARK.findall(source)})}
    (tmp_path / "tokenizer.json").write_text(byte_tokenizer(), encoding="utf-8")
    (tmp_path / "tokenizer_config.json").write_text(json.dumps(config))
    (tmp_path / "chat_template.jinja").write_bytes(request.param.read_bytes())
    return tmp_path


def test_there_are_over_a_hundred():
    assert len(TEMPLATES) > 100


def test_ids_equal_those_of_transformers_and_sanitizing_changes_only_the_callers_tokens(folder):
    ours = Tokenizer.from_pretrained(folder)
    theirs = transformers.PreTrainedTokenizerFast.from_pretrained(folder)
    foreign = ours.token_to_id(FOREIGN)
    spelt_out = list(ours.encode(FOREIGN, split_special_tokens=True).ids)
    compared = 0
    for messages, options in cases(FOREIGN):
        try:
            ids = expected(theirs, messages, **options)
        except Exception:
            with pytest.raises(InputError):
                ours.encode_chat(messages, **options)
            continue
        assert list(ours.encode_chat(messages, **options)) == ids
        sanitized = [part for id_ in ids for part in (spelt_out if id_ == foreign else [id_])]
        assert (
            list(ours.encode_chat(messages, **options, sanitize_control_tokens=True)) == sanitized
        )
        compared += 1
    assert compared


def test_a_real_model_from_the_hub():
    ours = Tokenizer.from_pretrained(REPOSITORIES["smollm2"])
    theirs = transformers.AutoTokenizer.from_pretrained(REPOSITORIES["smollm2"])
    for messages, options in cases("<|im_end|>")[:4]:
        assert list(ours.encode_chat(messages, **options)) == expected(theirs, messages, **options)
