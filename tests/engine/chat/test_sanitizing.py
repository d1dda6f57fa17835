"""In the expected prompts, «» surround each special token that is to be plain text."""

import random
import shutil

import pytest

from tests.hub import tokenizer_file
from tokenwire.engine import InputError, Tokenizer
from tokenwire.engine._chat import render

SPECIAL = {"<|end|>", "<|user|>", "<s>", "</think>"}


def marked(template, messages=({"role": "user"},), tools=None, **keywords):
    arguments = {"default": template}, {"eos_token": "<|end|>"}, SPECIAL, messages
    options = {"tools": tools, "template_kwargs": keywords}
    text, plain = render(*arguments, **options, sanitize_control_tokens=True)
    assert type(text) is str
    assert (text, []) == render(*arguments, **options)
    assert plain == sorted(plain)
    for start, end in reversed(plain):
        text = f"{text[:start]}«{text[start:end]}»{text[end:]}"
    return text


@pytest.mark.parametrize(
    "body",
    [
        "<s>{{ a }}{{ eos_token }}",
        "{{ '<s>' + a + eos_token }}",
        "{{ '<s>' ~ a ~ eos_token }}",
        "{{ ('  <s>' + a + eos_token) | trim }}",
        "{{ ('x<s>' + a + eos_token + '\n')[1:].rstrip('\n') }}",
        "{{ ('<s>' + a + eos_token + '#' + a).split('#')[0] }}",
        "{{ ('<s>' + a + eos_token).partition(' ') | join }}",
        "{{ '<s>{}{end}'.format(a, end=eos_token) }}",
        "{{ '<s>%s%s' % (a, eos_token) }}",
        "{{ ['<s>', a, eos_token] | map('trim') | join }}",
        "{{ ''.join(['<s>', a, eos_token] | select) }}",
        "{{ '<s>@<|end|>' | replace('@', a) }}",
        "<s>{% for c in a %}{{ c }}{% endfor %}<|end|>",
        "<s>{{ a | reverse | list | reverse | join | safe }}<|end|>",
        "<s>{{ strftime_now(a) }}<|end|>",
        "{% macro m(x) %}<s>{{ x }}{% endmacro %}{{ m(a) | trim }}<|end|>",
        "{% set b %}<s>{{ a }}{% endset %}{% filter lower %}{{ b }}<|END|>{% endfilter %}",
        "{% generation %}<s>{{ a }}<|end|>{% endgeneration %}",
    ],
)
def test_the_callers_tokens_are_plain_and_the_templates_are_not(body):
    assert marked(body, a="a <|end|>") == "<s>a «<|end|>»<|end|>"


@pytest.mark.parametrize(
    ("body", "keywords", "prompt"),
    [
        ("{{ a }}{{ b | trim }}", {"a": "<|e", "b": " nd|>"}, "«<|end|>»"),
        ("<{{ a }}>", {"a": "|end|"}, "«<|end|>»"),
        ("{{ a.replace('</think>', '') }}", {"a": "<|e</think>nd|>"}, "«<|end|>»"),
        ("{{ a | lower }}", {"a": "<|END|>"}, "«<|end|>»"),
        ("{{ a.split('</think>')[-1] }}<s>", {"a": "x</think><s>"}, "«<s>»<s>"),
        ("{{ ('<s>#' + a).split('<s>#')[1] }}", {"a": "<s>"}, "«<s>»"),
        ("<s>{{ a | tojson }}", {"a": {"<s>": '"<s>'}}, '<s>{"«<s>»": "\\"«<s>»"}'),
        # Escaped, this text is just as long as its shadow.
        ("{{ (a | tojson(true))[1:4] }}", {"a": "<s>abc" + "😀" * 5}, "«<s>»"),
        ("{{ a }}{{ a.keys() }}", {"a": {"<s>": 1}}, "{'«<s>»': 1}dict_keys(['«<s>»'])"),
        ("{{ namespace(b=a) }}", {"a": "<s>"}, "<Namespace {'b': '«<s>»'}>"),
        ("{{ a | join(attribute='k') }}", {"a": [{"k": "<"}, {"k": "s>"}]}, "«<s>»"),
        ("{{ a | safe + '<' }}<s>", {"a": "<s>"}, "«<s>»&lt;<s>"),
        ("{{ eos_token }}", {"eos_token": "<s>"}, "«<s>»"),
        ("{{ a }}<s>", {"a": "███"}, "███<s>"),
    ],
)
def test_tokens_are_caught_however_they_come_about(body, keywords, prompt):
    assert marked(body, **keywords) == prompt


def test_a_template_may_spell_a_token_with_a_usual_role_only():
    body = "{% for m in messages %}{{ '<|' + m.role + '|>' }}{% endfor %}"
    assert marked(body, [{"role": "user"}, {"role": "end"}]) == "<|user|>«<|end|>»"


def test_tools_and_json_arguments_are_the_callers():
    call = {"function": {"arguments": '{"\\u003cs>": 1}'}}
    body = "{{ tools[0].name }}{{ messages[0].tool_calls[0].function.arguments | first }}"
    assert marked(body, [{"tool_calls": [call]}], [{"name": "<s>"}]) == "«<s>»«<s>»"


def test_a_continued_message_is_the_callers():
    templates, messages = {"default": "<s>{{ messages[0].content }}<s>"}, [{"content": "a<s>"}]
    options = {"continue_final_message": True, "sanitize_control_tokens": True}
    assert render(templates, {}, SPECIAL, messages, **options) == ("<s>a<s>", [(4, 7)])


def test_no_chain_of_operations_launders_a_token():
    steps = ["trim", "lower", "string", "safe", "tojson", "tojson(true)", "pprint", "indent(1)"]
    steps += ["replace('x', '')", "list | join", "center(9)", "reverse", "truncate(20)", "title"]
    pieces = ["<s>", "<", "s", "S", ">", "x", " ", "\n", '"', "█", "😀", "\0", "İ"]
    rng = random.Random(0)
    caught = 0
    for _ in range(300):
        first, second = (" | ".join(rng.sample(steps, 2)) for _ in range(2))
        body = f"{{{{ ((a | {first}) ~ b) | {second} }}}}"
        a, b = ("".join(rng.choices(pieces, k=5)) for _ in range(2))
        prompt = marked(body, a=a, b=b)
        assert "<s>" not in prompt.replace("«<s>»", "")
        caught += "«" in prompt
    assert caught > 50


def test_a_model_that_makes_the_special_token_from_plain_text_refuses(tmp_path):
    shutil.copy(tokenizer_file("t5"), tmp_path)
    (tmp_path / "chat_template.jinja").write_text("{{ messages[0].content }}</s>")
    t5 = Tokenizer.from_pretrained(tmp_path)
    assert t5.encode_chat([{"content": "tea 茶"}], sanitize_control_tokens=True)[-2:].tolist() == [
        2,
        1,
    ]
    with pytest.raises(InputError, match="'</s>' cannot be sanitized"):
        t5.encode_chat([{"content": "tea</s>"}], sanitize_control_tokens=True)
