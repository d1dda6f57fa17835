"""What is learnt about a template once: its tokens, its problems, and what replies need."""

import json
import pickle
import shutil

import pytest

from tests.engine.chat.support import (
    ASK,
    CHATML,
    TOOLS,
    TRL,
    chatting,
    parts,
    real,
    says,
    write_model,
)
from tests.hub import REPOSITORIES, tokenizer_file
from tokenwire.engine import InputError, LoadError, Tokenizer, UnsupportedError, processors
from tokenwire.engine._chat import templates
from tokenwire.engine.unstable import Budget, OverBudget

FRAMED = "{{ bos_token }}{{ messages[0].content }}"


def test_an_expression_that_no_budget_can_price_hides_nothing():
    source = TRL["llama3_1"].read_text(encoding="utf-8")
    tokenizer = chatting("{{ '**{}**'.format('Acme') | wordwrap }}" + source)
    with pytest.raises(OverBudget), Budget(1):
        tokenizer.encode_chat([ASK])
    assert tokenizer.reply_format == real("llama3_1").reply_format != {}
    assert "'type'" not in tokenizer.render_chat([says("user", parts("Assam"))]).text


def test_a_pickle_keeps_what_was_learnt(monkeypatch):
    ids = (tokenizer := real("qwen3")).encode_chat([ASK], tools=TOOLS)
    monkeypatch.setattr(templates, "learn", None)
    assert pickle.loads(pickle.dumps(tokenizer)).encode_chat([ASK], tools=TOOLS) == ids


def test_a_template_gets_the_tokens_that_the_models_class_implies():
    gpt2 = Tokenizer.from_pretrained(REPOSITORIES["gpt2"], chat_template=FRAMED + "{{ eos_token }}")
    assert gpt2.render_chat([ASK]).text == "<|endoftext|>Assam<|endoftext|>"


def test_llamas_class_implies_its_bos(tmp_path):
    write_model(tmp_path, FRAMED)
    config = {"tokenizer_class": "LlamaTokenizer", "extra_special_tokens": ["<s>"]}
    (tmp_path / "tokenizer_config.json").write_text(json.dumps(config))
    llama = Tokenizer.from_pretrained(tmp_path, chat_template=FRAMED)
    assert llama.render_chat([ASK]).text == "<s>Assam"


def test_a_template_gets_the_token_that_the_post_processor_puts_first(tmp_path):
    shutil.copy(tokenizer_file("roberta"), tmp_path / "tokenizer.json")
    roberta = Tokenizer.from_file(tmp_path / "tokenizer.json", chat_template=FRAMED)
    assert isinstance(roberta.post_processor, processors.RobertaProcessing)
    assert roberta.render_chat([ASK]).text == "<s>Assam"


@pytest.mark.parametrize("source", [FRAMED, "{{ bos_token + messages[0].content }}"])
def test_a_token_that_nothing_names_is_refused_and_a_null_one_is_empty(source, tmp_path):
    chatting(source, bos_token=None).save_pretrained(tmp_path)
    assert Tokenizer.from_pretrained(tmp_path).render_chat([ASK]).text == "Assam"
    config = json.loads((tmp_path / "tokenizer_config.json").read_text())
    del config["bos_token"]
    (tmp_path / "tokenizer_config.json").write_text(json.dumps(config))
    tokenizer = Tokenizer.from_pretrained(tmp_path)
    with pytest.raises(UnsupportedError, match="set bos_token in tokenizer_config"):
        tokenizer.encode_chat([ASK])
    assert tokenizer.chat_problems[0].startswith("the chat template prints bos_token")
    guarded = "{{ bos_token if bos_token is defined }}{{ messages[0].content }}"
    assert (
        Tokenizer.from_pretrained(tmp_path, chat_template=guarded).render_chat([ASK]).text
        == "Assam"
    )


def test_a_given_template_replaces_the_models_own_and_is_part_of_the_fingerprint(tmp_path):
    chatting({"default": CHATML, "tool_use": "{{ 1 }}"}).save_pretrained(tmp_path)
    own = Tokenizer.from_pretrained(tmp_path)
    given = Tokenizer.from_pretrained(tmp_path, chat_template=f"\ufeff{FRAMED}\r\n\r\n")
    assert given.render_chat([ASK], tools=TOOLS, strict=False).text == "<bos>Assam\n"
    assert given.fingerprint != own.fingerprint
    for bad, cause in ("chat.jinja", "not its path"), ("{% if", "not valid Jinja"), (b"", "a str"):
        with pytest.raises(LoadError, match=cause):
            Tokenizer.from_pretrained(tmp_path, chat_template=bad)


@pytest.mark.parametrize(
    ("source", "problem"),
    [
        ("{{ raise_exception('No') if not mode }}" + CHATML, "raises on the simplest"),
        (CHATML + "{{ 'x' * 20000 }}", "in a form that cannot be read"),
    ],
)
def test_a_reply_is_not_read_with_a_lesson_that_is_missing(source, problem):
    tokenizer = chatting(source)
    assert problem in tokenizer.chat_problems[0]
    with pytest.raises(UnsupportedError, match="cannot be read"):
        tokenizer.decode_chat([1], tools=TOOLS)


THINKS = CHATML.replace("{{ m.content }}", "{{ m.content.split('</think>')[-1] }}")


@pytest.mark.parametrize(
    ("ending", "is_needed"),
    [
        ("<think>\n", True),
        ("{{ '<think>' if thinking }}", True),
        ("{{ '<think>' if reasoning_mode == 'deep' }}", True),
        ("{{ '<think>' if '/deep' in messages[0].content }}", True),
        ("<think></think>", False),
        ("", False),
    ],
)
def test_a_reply_needs_its_prompt_where_that_can_open_the_reasoning(ending, is_needed):
    tokenizer = chatting(THINKS.replace("assistant\n", f"assistant\n{ending}"))
    ids = tokenizer.encode_ids("Bancha")
    for read in lambda: tokenizer.decode_chat(ids), tokenizer.decode_chat_stream:
        if is_needed:
            with pytest.raises(InputError, match=r"^prompt_ids is needed"):
                read()
        else:
            assert read()
