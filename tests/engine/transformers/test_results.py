"""A patched tokenizer gives what an unpatched one gives."""

import copy
import json
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from random import Random

import numpy
import pytest
import tokenizers
from transformers import BatchEncoding, DataCollatorWithPadding

from tests.engine.random_specs import ADDED, random_spec
from tests.engine.texts import PROSE, awkward
from tests.engine.transformers.support import (
    MODELS,
    TEXTS,
    assert_same,
    counting_backend_calls,
    described,
    from_json,
    load,
    outcome,
    patched,
    repickled,
    seen,
)
from tests.sweeps import seeds, sweeping

TEMPLATE = (
    "{% for m in messages %}{{ m.role }}: {% if m.role == 'assistant' %}{% generation %}"
    "{{ m.content }}{{ pad_token }}{% endgeneration %}{% else %}{{ m.content }}{% endif %}\n"
    "{% endfor %}"
)
CHAT = [{"role": ("user", "assistant")[n % 2], "content": text} for n, text in enumerate(TEXTS)]


@pytest.mark.parametrize("name", MODELS)
def test_usual_calls_run_on_the_engine(name):
    def use(tok):
        yield seen(tok, PROSE * 6)
        yield seen(tok, TEXTS[0], add_special_tokens=False)
        yield seen(tok, split_special_tokens=True)
        yield seen(tok, TEXTS, TEXTS[::-1], truncation=True, max_length=21, stride=2)
        yield seen(tok, [["Tea", "pot"], ("Is it", "hot?"), "Yes"])
        yield seen(tok, padding=True, padding_side="left", return_tensors="np")
        yield tok.encode(TEXTS[1]), tok.tokenize(TEXTS[2]), dict(tok(TEXTS, text_target=PROSE))
        collated = DataCollatorWithPadding(tok, return_tensors="np")(list(map(tok, TEXTS)))
        yield collated["input_ids"].tolist()
        chat = partial(tok.apply_chat_template, chat_template=TEMPLATE)
        yield described(chat(CHAT, return_assistant_tokens_mask=True))
        yield described(chat([CHAT, CHAT[:2]], return_assistant_tokens_mask=True, padding=True))

    assert_same(partial(load, name), use, on_engine=True)


@pytest.mark.parametrize("name", MODELS)
def test_decoding_runs_on_the_engine(name):
    tok = load(name)
    ids = tok(PROSE, truncation=True, max_length=400, padding=True, return_tensors="np").input_ids
    expected = tok.batch_decode(ids, skip_special_tokens=True)
    with patched():
        tok.decode(ids[0])
        with counting_backend_calls("decode") as backend_calls:
            assert tok.batch_decode(ids, skip_special_tokens=True) == expected
    assert not backend_calls.called


def random_call(random, tok, extra):
    """Make one call with options that are drawn at random, and that need not make sense."""
    is_split, is_batch, is_pair = (random.random() < chance for chance in (0.1, 0.7, 0.4))

    def text():
        # The backend makes every pairing of two texts' windows, so pairs are kept short.
        whole = awkward(random, extra)[: 20 if is_pair else 200]
        return whole.split() if is_split else whole

    count = random.randint(1, 4)
    sides = [[text() for _ in range(count)] if is_batch else text() for _ in range(1 + is_pair)]
    choices = {
        "add_special_tokens": [True, False],
        "split_special_tokens": [True, False],
        "truncation": [True, True, "only_first", "only_second"],
        "stride": [0, 1, 5],
        "padding": [True, "max_length"],
        "padding_side": ["left", "right"],
        "pad_to_multiple_of": [None, 1, 4],
        "return_overflowing_tokens": [False, False, True],
    }
    options = {key: random.choice(among) for key, among in choices.items() if random.random() < 0.4}
    if "truncation" in options or options.get("padding") == "max_length":
        options["max_length"] = random.choice([0, 1, 2, 3, 4, 8, 12, 24, 40])
    tok.truncation_side = random.choice(["left", "right"])
    return sides, options, outcome(seen, tok, *sides, is_split_into_words=is_split, **options)


@pytest.mark.parametrize("seed", seeds(10, quick=1))
@pytest.mark.parametrize("name", [*MODELS, *sweeping(["whisper", "xlm-roberta"], when=bool)])
def test_random_options_on_odd_text(name, seed):
    def use(tok):
        random = Random(f"{name} {seed}")
        for _ in range(150):
            yield random_call(random, tok, tok.all_special_tokens[:5])
            ids = [random.randrange(len(tok) + 9) for _ in range(random.randrange(9))]
            yield tok.decode(ids, skip_special_tokens=random.random() < 0.5)

    assert_same(partial(load, name), use)


@pytest.mark.parametrize("seed", seeds(300, quick=30))
def test_random_pipelines(seed):
    random = Random(seed)
    while True:
        text = json.dumps(random_spec(random))
        # The backend picks at random among added tokens that normalize alike. With one that
        # normalizes to nothing, it can fill all memory.
        backend = tokenizers.Tokenizer.from_str(text)
        added = list(map(backend.id_to_token, backend.get_added_tokens_decoder()))
        if all(added) and len(set(added)) == len(added):
            break

    def use(tok):
        random = Random(seed)
        tok.pad_token_id = 0
        return [random_call(random, tok, ADDED) for _ in range(25)]

    assert_same(partial(from_json, text), use)


def test_bad_input_raises_the_same_errors():
    texts = (
        None,
        7,
        [],
        [None],
        ["tea", None],
        ["tea", b"pot"],
        "\ud83c",
        [["a"]],
        [("a", "b", "c")],
    )
    ids = [-1], [2**32], [2**31], [5.0], [5, None], ["5"], "tea", [], [True], [numpy.int64(2000)]
    endless = []
    endless.append(endless)

    def use(tok):
        yield from (outcome(seen, tok, each) for each in texts)
        yield outcome(seen, tok, endless)
        yield outcome(seen, tok, ["tea"], [None])
        yield outcome(seen, tok, [numpy.str_("tea")])
        for option in "add_special_tokens", "is_split_into_words", "split_special_tokens":
            yield from (outcome(seen, tok, **{option: value}) for value in (None, 0, 1))
        yield outcome(seen, tok, truncation=True, max_length=-1)
        yield outcome(seen, tok, return_tensors="np")
        yield from (outcome(tok.decode, each) for each in ids)
        yield outcome(tok.decode, [101, 2000], skip_special_tokens=None)
        yield outcome(tok(TEXTS).word_ids, len(TEXTS))

    assert_same(partial(load, "bert"), use)


def test_a_chat_is_sanitized_alike():
    def use(tok):
        yield dict(tok.apply_chat_template(CHAT, sanitize_control_tokens=True))

    assert_same(partial(load, "smollm2"), use)


def test_encodings_are_real_and_keep_what_the_call_saw():
    def use(tok):
        texts = list(TEXTS)
        batch, other = (tok(texts, truncation=True, max_length=9, padding=True) for _ in range(2))
        texts.reverse()
        batch["input_ids"][0].clear()
        tok.backend_tokenizer.normalizer.lowercase = False
        tok("Other settings")
        yield batch.char_to_token(0, 3), batch.word_to_chars(1, 1), batch[-1].tokens
        yield tokenizers.Encoding.merge(batch[1:3]).ids, BatchEncoding({}, batch[2]).tokens()
        batch[0].truncate(2)
        yield described(batch), type(batch.encodings)
        yield [each.tokens for each in repickled(other).encodings + copy.deepcopy(other).encodings]

    assert_same(partial(load, "bert"), use, on_engine=True)


def test_threads_share_a_tokenizer():
    def use(tok):
        yield seen(tok)
        with ThreadPoolExecutor(4) as pool:
            yield from pool.map(partial(seen, tok), [PROSE, TEXTS] * 8)

    assert_same(partial(load, "roberta"), use, on_engine=True)


def test_the_decode_stream_of_tokenizers_takes_the_backend():
    def use(tok):
        stream = tokenizers.decoders.DecodeStream(skip_special_tokens=True)
        return [stream.step(tok._tokenizer, id) for id in tok.encode(PROSE[3])]

    assert_same(partial(load, "smollm2"), use, on_engine=True)
