"""Every chat template that the trl package ships, against transformers."""

import copy
import re

import pytest
import transformers

from tests.engine.chat.support import FOREIGN, TRL, call, calls, parts, result, says, write_model
from tests.hub import REPOSITORIES
from tests.sweeps import sampled
from tokenwire.engine import InputError, Tokenizer
from tokenwire.engine.unstable import Budget

# Each text of a case has one of these words, so a prompt shows which it has lost.
WORD = re.compile(r"\b(?:Gyokuro|Assam|Bancha|Ceylon|Keemun|Lapsang|Darjeeling)\b")
REPR = re.compile(r"\{'(?:type|days)': ")
# These are the cases that we refuse, and for which templates. Every other case gives a prompt,
# unless it has an image.
REFUSED = {
    "call null": """cohere cohere_training gemma3 gemma3_training llava_next
        llava_next_training mistral mistral_training mistral_v2 gemma gemma_training
        mistral_v3 mistral_v3_training""",
    "null": "cohere2 cohere2_training",
    "continued": """muse_spark muse_spark_training muse_spark_v2 muse_spark_v3
        muse_spark_v3_training""",
}
REFUSES = {name: keys.split() for keys, names in REFUSED.items() for name in names.split()}
# These lose even a plain text in transformers, which gives it to them as a string.
TAKING_ONLY_PARTS = ("idefics", "llava_next", "smolvlm")


def tools(extra=""):
    city = {"type": "string", "description": f"A <b>city</b>, like 'Zürich'{extra}"}
    properties = {f"city{extra}": city, "days": {"type": "integer", "enum": [1, 2]}}
    parameters = {"type": "object", "properties": properties, "required": [f"city{extra}"]}
    function = {"name": "weather", "description": f"Forecast{extra}", "parameters": parameters}
    return [{"type": "function", "function": function}]


def cases(extra=""):
    """Messages and options, with `extra` in each place where a caller is free to write."""
    system = says("system", f"Gyokuro: be brief.{extra}")
    user = says("user", f' Is Assam "hot" in 東京?{extra} {{{{ 1 + 1 }}}}\n')
    again = says("user", f"Ceylon?{extra}")
    answer = says("assistant", f"Bancha is {extra}warm ", tool_calls=None)
    texts = says("user", parts(f"Assam {extra}", " Darjeeling"))
    image = says("user", [*parts(f"Assam {extra}"), {"type": "image"}])
    arguments = {"days": 2, f"city{extra}": f"Keemun 東京\n{extra}"}
    calling = calls(call(arguments, "abcdefghi", "weather"), content="")
    answered = result(f"Lapsang 31{extra}", "abcdefghi", name="weather")
    with_tools, no_prompt = {"tools": tools(extra)}, {"add_generation_prompt": False}
    return {
        "plain": ([user], {}),
        "system": ([system, user, answer, again], {"template_kwargs": {"enable_thinking": False}}),
        "developer": ([system | {"role": "developer"}, user], {}),
        "reasoning": ([user, answer | {"reasoning": f"Hm.{extra}"}], no_prompt),
        "continued": ([user, answer], no_prompt | {"continue_final_message": True}),
        "parts": ([texts], {}),
        "image": ([image], {}),
        "tools": ([system, user], with_tools),
        "call": ([user, calling, answered], with_tools),
        "null": ([user, calling | {"content": None}, answered, answer, again], with_tools),
    }


def expected(theirs, messages, template_kwargs=None, add_generation_prompt=True, **options):
    return theirs.apply_chat_template(
        copy.deepcopy(messages),
        add_generation_prompt=add_generation_prompt,
        return_dict=True,
        **options,
        **template_kwargs or {},
    )


def assert_same_cause(ours, theirs):
    """`theirs` is None if transformers lost the image in silence."""
    if "cannot place" in str(ours) or theirs is None:
        assert str(ours).startswith("messages[0].content[1] is a part of type 'image'")
    elif str(theirs).startswith("continue_final_message is set but the final message does not"):
        assert "the chat template drops or rewrites the final message" in str(ours)
    else:
        assert re.match(r"the chat template failed at line \d+: ", str(ours))
        # A fault that we have mended may have hidden the template's own refusal.
        assert str(theirs) in str(ours) or type(theirs).__name__ != "TemplateError"


def is_unplaced(theirs, ids, messages):
    without = [messages[0] | {"content": messages[0]["content"][:1]}]
    text = theirs.decode(ids)
    same = text.split() == theirs.decode(expected(theirs, without)["input_ids"]).split()
    return same or REPR.search(text) or '{"type": "image"}' in text


@pytest.fixture
def both(name, tmp_path):
    write_model(tmp_path, TRL[name].read_text(encoding="utf-8"))
    (tmp_path / "chat_template.jinja").write_bytes(TRL[name].read_bytes())
    theirs = transformers.PreTrainedTokenizerFast.from_pretrained(tmp_path)
    return Tokenizer.from_pretrained(tmp_path), theirs


def test_no_template_is_missing():
    assert len(TRL) == 202
    assert REFUSES.keys() <= TRL.keys()


# The others are near copies: a later version, or one for training.
NAMES = sampled(TRL, every=40)


@pytest.mark.parametrize("name", NAMES)
def test_whole_prompts_equal_those_of_transformers_and_no_other_loses_a_word_in_silence(name, both):
    ours, theirs = both
    foreign = ours.token_to_id(FOREIGN)
    spelt_out = list(ours.encode(FOREIGN, split_special_tokens=True).ids)
    refused, compared = [], []
    for case, (messages, options) in cases(FOREIGN).items():
        ids, failure, words = [], None, set(WORD.findall(str(messages)))
        try:
            ids = expected(theirs, messages, **options)["input_ids"]
        except Exception as error:
            failure = error
        sanitizing = options | {"strict": False}
        options = sanitizing | {"sanitize_control_tokens": False}
        try:
            prompt = ours.render_chat(messages, **options)
        except InputError as error:
            assert_same_cause(error, failure)
            if case == "image":  # only where transformers has no place for it either
                assert failure or is_unplaced(theirs, ids, messages)
            else:
                refused.append(case)
            continue
        text = theirs.decode(ids)
        if set(WORD.findall(text)) == words and not REPR.search(text):
            assert list(prompt.ids) == ids, case
            compared.append(case)

        assert not REPR.search(prompt.text), case
        lost = words - set(WORD.findall(prompt.text))
        at_fault = {
            f"messages[{n}]"
            for n, each in enumerate(messages)
            if lost & set(WORD.findall(str(each)))
        }
        listed = {each.partition(".")[0] for each in prompt.omitted if "reasoning" not in each}
        assert listed - {"tools"} == at_fault, case

        sanitized = [id for each in prompt.ids for id in (spelt_out if each == foreign else [each])]
        with Budget(10**6):
            assert ours.render_chat(messages, **options) == prompt
        assert list(ours.encode_chat(messages, **sanitizing)) == sanitized
    assert refused == REFUSES.get(name, [])
    assert ("parts" if name.startswith(TAKING_ONLY_PARTS) else "plain") in compared


TAGGED = [
    name
    for name, path in TRL.items()
    if re.search(r"{%-?\s*endgeneration", path.read_text("utf-8"))
]


@pytest.mark.parametrize("name", sampled(TAGGED, every=30))
def test_spans_equal_the_assistant_masks_of_transformers(name, both):
    ours, theirs = both
    form = parts if name.startswith(TAKING_ONLY_PARTS) else str
    ask, answer = says("user", form("Assam")), says("assistant", form("Bancha"))
    chats = [[ask, answer, ask, answer | {"reasoning_content": "Hm"}]]
    if not name.startswith((*TAKING_ONLY_PARTS, "mistral")):  # which refuse an empty turn
        chats.append([ask, says("assistant", ""), ask, answer])
    if ours.chat_features.tool_calls:
        chats.append([ask, calls(call({"days": 2}), content=""), result(name="brew"), answer])
    compared = 0
    for messages in chats:
        options = {"tools": tools(), "add_generation_prompt": False}
        given = expected(theirs, messages, **options, return_assistant_tokens_mask=True)
        prompt = ours.render_chat(messages, **options, return_spans=True, strict=False)
        if "brew" in str(messages) and "brew" not in theirs.decode(given["input_ids"]):
            continue  # transformers lost the call
        mask = [0] * len(prompt.ids)
        for message, (start, end) in zip(messages, prompt.spans, strict=True):
            mask[start:end] = [int(message["role"] == "assistant")] * (end - start)
        assert (list(prompt.ids), mask) == (given["input_ids"], given["assistant_masks"])
        compared += 1
    assert compared >= max(len(chats) - 1, 1)


@pytest.mark.sweep
def test_a_real_model_from_the_hub_follows_its_file_where_auto_tokenizer_does_not():
    ours = Tokenizer.from_pretrained(REPOSITORIES["smollm2"])
    fast = transformers.PreTrainedTokenizerFast.from_pretrained(REPOSITORIES["smollm2"])
    auto = transformers.AutoTokenizer.from_pretrained(REPOSITORIES["smollm2"])
    for messages, options in list(cases("<|im_end|>").values())[:5]:
        ids = list(ours.encode_chat(messages, **options, sanitize_control_tokens=False))
        assert ids == expected(auto, messages, **options)["input_ids"]
    steps = [says("user", "Steps:\n\n1. Boil")]
    ids = list(ours.encode_chat(steps))
    assert expected(fast, steps)["input_ids"] == ids != expected(auto, steps)["input_ids"]
