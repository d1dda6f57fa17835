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

from tests.engine.sweeps import sweeping
from tests.hub import REPOSITORIES
from tokenwire.engine import InputError, Tokenizer

# Importing trl would need torch, so it is only located.
TEMPLATES = sorted(Path(importlib.util.find_spec("trl").origin).parent.rglob("*.jinja"))
NAMED = {"bos_token": "<bos>", "eos_token": "<eos>", "pad_token": "<pad>"}
# Of the marks that a template has in angle or square brackets, all are made special tokens.
MARK = re.compile(r"<[/|｜]?[\w▁:]{2,}[|｜]?>|\[/?[A-Z_]{4,}\]")
FOREIGN = "<|foreign|>"
# The cases that templates raise on, and which templates do. Every other case is compared id by id.
RAISING = {
    "continued": """muse_spark muse_spark_training muse_spark_v2 muse_spark_v3
        muse_spark_v3_training""",
    "continued call null_content": """idefics2 idefics2_training idefics3 idefics3_training smolvlm
        smolvlm_training""",
    "null_content": "cohere2 cohere2_training lfm2 lfm2_training smolvlm_v2 smolvlm_v2_training",
    "call null_content": "gemma3 gemma3_training",
    "parts": """deepseekv3_training deepseekv3_v2_training deepseekv3_v4_training
        deepseekv3_v5_training deepseekv3_v6_training gptoss gptoss_training olmo3_instruct
        olmo3_instruct_training olmo3_instruct_v2 olmo3_instruct_v2_training olmo3_instruct_v3
        olmo3_instruct_v3_training olmo3_think olmo3_think_training olmo3_think_v2
        olmo3_think_v2_training olmo3_think_v3 olmo3_think_v3_training qwen2_5 qwen2_5_base
        qwen2_5_base_training qwen2_5_training qwen2_5_v2 qwen2_5_v2_training qwen3_coder
        qwen3_coder_next qwen3_coder_next_training qwen3_coder_training qwen3_coder_v2
        qwen3_coder_v2_training""",
    "parts null_content": """deepseek_r1_distill deepseek_r1_distill_training deepseek_r1_distill_v2
        deepseek_r1_distill_v2_training deepseekv3_v3 deepseekv3_v3_training phi3 phi3_5
        phi3_5_training phi3_training phi4 phi4_mini phi4_mini_reasoning
        phi4_mini_reasoning_training phi4_mini_training phi4_training qwen2 qwen2_base
        qwen2_base_training qwen2_training qwen3_v2 qwen3_v2_training smollm2 smollm2_training""",
    "parts call null_content": """cohere cohere_training deepseekv3 deepseekv3_v2 deepseekv3_v4
        deepseekv3_v5 deepseekv3_v6 mistral mistral_training mistral_v2""",
    "system tools call null_content": "gemma gemma_training",
    "system parts tools call null_content": "mistral_v3 mistral_v3_training",
    "system reasoning continued tools call null_content": "llava_next llava_next_training",
}
RAISES_ON = {name: keys.split() for keys, names in RAISING.items() for name in names.split()}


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
    with_tools, no_prompt = {"tools": tools(extra)}, {"add_generation_prompt": False}
    return {
        "plain": ([user], {}),
        "system": ([system, user, answer, user], {"template_kwargs": {"enable_thinking": False}}),
        "reasoning": ([user, answer | {"reasoning": f"Hm.{extra}"}], no_prompt),
        "continued": ([user, answer], no_prompt | {"continue_final_message": True}),
        "parts": ([parts], {}),
        "tools": ([system, user], with_tools),
        "call": ([user, calling, result], with_tools),
        "null_content": ([user, calling | {"content": None}, result, answer, user], with_tools),
    }


def expected(theirs, messages, template_kwargs=None, add_generation_prompt=True, **options):
    return theirs.apply_chat_template(
        copy.deepcopy(messages),
        add_generation_prompt=add_generation_prompt,
        return_dict=False,
        **options,
        **template_kwargs or {},
    )


def cause(error):
    """What our error must say, given that of transformers."""
    if str(error).startswith("continue_final_message is set but the final message does not appear"):
        return "the chat template drops or rewrites the final message"
    return f"^the chat template failed: .*{re.escape(str(error))}$"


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


@pytest.fixture
def folder(template, tmp_path):
    source = template.read_text(encoding="utf-8")
    config = NAMED | {"extra_special_tokens": sorted({FOREIGN, *MARK.findall(source)})}
    (tmp_path / "tokenizer.json").write_text(byte_tokenizer(), encoding="utf-8")
    (tmp_path / "tokenizer_config.json").write_text(json.dumps(config))
    (tmp_path / "chat_template.jinja").write_bytes(template.read_bytes())
    return tmp_path


def test_no_template_is_missing():
    assert len(TEMPLATES) == 202
    assert RAISES_ON.keys() <= {path.stem for path in TEMPLATES}


# A template for training is a near copy of the one that it is named after.
@pytest.mark.parametrize(
    "template",
    sweeping(TEMPLATES, when=lambda path: "_training" in path.stem),
    ids=lambda path: path.stem,
)
def test_ids_equal_those_of_transformers_and_sanitizing_changes_only_the_callers_tokens(
    template, folder
):
    ours = Tokenizer.from_pretrained(folder)
    theirs = transformers.PreTrainedTokenizerFast.from_pretrained(folder)
    foreign = ours.token_to_id(FOREIGN)
    spelt_out = list(ours.encode(FOREIGN, split_special_tokens=True).ids)
    raised = []
    for case, (messages, options) in cases(FOREIGN).items():
        try:
            ids = expected(theirs, messages, **options)
        except Exception as error:
            with pytest.raises(InputError, match=cause(error)):
                ours.encode_chat(messages, **options)
            raised.append(case)
            continue
        assert list(ours.encode_chat(messages, **options)) == ids
        sanitized = [part for id_ in ids for part in (spelt_out if id_ == foreign else [id_])]
        assert (
            list(ours.encode_chat(messages, **options, sanitize_control_tokens=True)) == sanitized
        )
    assert raised == RAISES_ON.get(template.stem, [])


def test_a_real_model_from_the_hub():
    ours = Tokenizer.from_pretrained(REPOSITORIES["smollm2"])
    theirs = transformers.AutoTokenizer.from_pretrained(REPOSITORIES["smollm2"])
    for messages, options in list(cases("<|im_end|>").values())[:4]:
        assert list(ours.encode_chat(messages, **options)) == expected(theirs, messages, **options)
