"""tiktoken and tekken files against `tiktoken` and `mistral-common`."""

import base64
import codecs
import json

import pytest
import tiktoken
import tokenizers
from mistral_common.tokens.tokenizers.tekken import Tekkenizer
from tiktoken_ext import openai_public

from tests.engine.families import SPLITS, family_json
from tests.engine.formats.samples import MISTRAL, packaged, tekken_file, texts, tiktoken_file
from tests.engine.paths import on_general_path
from tests.engine.tiktoken_files import FILES
from tests.sweeps import sampled
from tokenwire.engine import LoadError, Tokenizer
from tokenwire.engine._formats.published import PUBLISHED
from tokenwire.engine._text.byte_level import BYTE_CHARS
from tokenwire.engine._text.pattern import Pattern

WORDS = r" ?\S+|\s+"


def reference(content, pattern, special):
    lines = map(bytes.split, content.splitlines())
    ranks = {base64.b64decode(token): int(rank) for token, rank in lines}
    return tiktoken.Encoding("", pat_str=pattern, mergeable_ranks=ranks, special_tokens=special)


def assert_equal(ours, theirs, samples):
    assert ours.compiled
    assert ours.vocab_size == theirs.n_vocab
    for text in samples:
        assert ours.encode(text, add_special_tokens=False).ids == theirs.encode_ordinary(text), text
        ids = ours.encode_ids(text, add_special_tokens=False, split_special_tokens=False)
        assert list(ids) == theirs.encode(text, allowed_special="all"), text
        assert ours.decode(ids, skip_special_tokens=False) == theirs.decode(list(ids))


@pytest.mark.parametrize(
    ("name", "count", "known", "first"),
    sampled(
        [
            ("llama3", 256, {"<|eot_id|>": 128009, "<|python_tag|>": 128010}, [128000]),
            ("llama4", 2048, {"<|patch|>": 200092, "<|reasoning_thinking_end|>": 201143}, [200000]),
            ("qwen", 208, {"<|im_end|>": 151645}, []),
        ],
        every=3,
    ),
)
def test_a_published_vocabulary_is_known(name, count, known, first):
    path = packaged(*FILES[name])
    ours = Tokenizer.from_file(path)
    assert len(ours.special_tokens) == count
    assert known.items() <= ours.special_tokens.items()
    assert list(ours.encode_ids("")) == first
    theirs = reference(path.read_bytes(), SPLITS[name][0], ours.special_tokens)
    assert_equal(ours, theirs, [*texts(name), " a ".join(known)])


def test_r50k_is_known_however_its_lines_end(tmp_path):
    vocab = json.loads(family_json("gpt2"))["model"]["vocab"]
    lines = [
        b"%b %d" % (base64.b64encode(bytes(map(BYTE_CHARS.index, token))), id)
        for token, id in vocab.items()
        if id < 50256
    ]
    (tmp_path / "blob").write_bytes(codecs.BOM_UTF8 + b"\r\n".join(lines) + b"\r\n\r\n")
    theirs = reference(b"\n".join(lines), openai_public.r50k_pat_str, {"<|endoftext|>": 50256})
    assert_equal(Tokenizer.from_file(tmp_path / "blob"), theirs, texts("r50k"))


@pytest.mark.parametrize("name", ["r50k_base", "p50k_base", "cl100k_base", "o200k_base"])
def test_openais_patterns_and_special_tokens_are_tiktokens(name, monkeypatch, tmp_path):
    monkeypatch.setattr(openai_public, "load_tiktoken_bpe", lambda _, expected_hash: expected_hash)
    facts = getattr(openai_public, name)()
    known = PUBLISHED[facts["mergeable_ranks"][:32]]
    assert known.special_tokens == facts["special_tokens"]
    (tmp_path / "ranks").write_bytes(tiktoken_file())
    given = Tokenizer.from_file(tmp_path / "ranks", pattern=facts["pat_str"])
    translated = Pattern.of(given.pre_tokenizer.pretokenizers[0].pattern)
    for text in *texts(name), "a \n \n ", "a\n\n \t":
        assert Pattern.regex(known.pattern).spans(text) == translated.spans(text)


def test_another_vocabulary_needs_its_pattern_and_keeps_its_gaps(tmp_path):
    path, special = tmp_path / "ranks", {"<end>": 270, "<más tarde>": 300}
    path.write_bytes(tiktoken_file())
    with pytest.raises(LoadError, match=r"ranks: .*pattern"):
        Tokenizer.from_file(path)
    # What this leaves out is dropped, and `{1,2}+` means something else to Oniguruma.
    pattern = r" ?\p{L}{1,3}+|\s"
    ours = Tokenizer.from_file(path, pattern=pattern, special_tokens=special)
    samples = [*texts(1, 30), "tea<end>teapot<más tarde>"]
    assert_equal(ours, reference(tiktoken_file(), pattern, special), samples)
    assert (ours.decode([299, 300], skip_special_tokens=False), ours.token_bytes(299)) == (
        "<más tarde>",
        None,
    )
    saved = tokenizers.Tokenizer.from_str(ours.add_tokens(["<new>"]).to_json())
    assert saved.encode("<end><más tarde><new>").ids == [270, 300, 301]
    assert ours.fingerprint != Tokenizer.from_file(path, pattern=WORDS).fingerprint


def test_a_word_that_spells_a_special_token_is_plain_text(tmp_path):
    (tmp_path / "ranks").write_bytes(tiktoken_file())
    special = {"<end>": 270, "<last>": 300}
    ours = Tokenizer.from_file(tmp_path / "ranks", pattern=WORDS, special_tokens=special)
    assert_equal(ours, reference(tiktoken_file(), WORDS, special), special)
    saved = on_general_path(ours.to_json())
    assert saved.encode("<end>", split_special_tokens=True).ids == [*b"<end>"]
    assert tokenizers.Tokenizer.from_str(ours.to_json()).encode("<end>").ids == [270]


@pytest.mark.parametrize("special", [{}, {"<end>": 262}])
@pytest.mark.parametrize(
    "content", [tiktoken_file() + b"= 261\n", b"= 261\n" + tiktoken_file()], ids=["last", "first"]
)
def test_an_empty_token_holds_its_rank(tmp_path, content, special):
    (tmp_path / "ranks").write_bytes(content)
    ours = Tokenizer.from_file(tmp_path / "ranks", pattern=WORDS, special_tokens=special)
    theirs = reference(content, WORDS, special)
    assert_equal(ours, theirs, texts("empty", 20))
    assert ours.decode([258, 261]) == theirs.decode([258, 261]) == "tea"


@pytest.mark.parametrize(
    ("content", "given", "cause"),
    [
        (tiktoken_file(), {"special_tokens": {"<x>": 3}}, "both have the id 3"),
        (tiktoken_file(), {"special_tokens": {"tea": 300}}, "already the token 258"),
        (tiktoken_file(), {"special_tokens": {"<x>": "1"}}, "maps str to ids"),
        (tiktoken_file(), {"pattern": "("}, "unclosed"),
        (tiktoken_file() + b"dGVh", {}, "line 262"),
        (tiktoken_file() + b"eHg= 5", {}, "rank 5"),
        (tiktoken_file()[:700], {}, "no token for the byte|line"),
        (tekken_file(), {}, "only a tiktoken file"),
    ],
    ids=range(8),
)
def test_what_does_not_fit_is_named(tmp_path, content, given, cause):
    (tmp_path / "ranks").write_bytes(content)
    with pytest.raises(LoadError, match=cause):
        Tokenizer.from_file(tmp_path / "ranks", **{"pattern": WORDS} | given)


@pytest.mark.sweep
def test_tekken_gives_the_ids_of_mistral_common():
    path = packaged(*MISTRAL, "tekken_240911.json")
    ours, theirs = Tokenizer.from_file(path), Tekkenizer.from_file(path)
    assert ours.compiled
    assert (ours.vocab_size, ours.eos_ids) == (theirs.n_words, [theirs.eos_id])
    assert list(ours.special_tokens) == theirs.vocab()[: theirs.num_special_tokens]
    for text in *texts("tekken"), "Was <s>$10</s> [INST]":
        assert list(ours.encode_ids(text)) == theirs.encode(text, bos=True, eos=False), text


def test_a_newer_tekken_lists_its_special_tokens_and_is_cut_to_size(tmp_path):
    listed = [{"rank": n, "token_str": text} for n, text in enumerate(["<unk>", "<s>", "[THINK]"])]
    (tmp_path / "tekken.json").write_bytes(tekken_file(special_tokens=listed))
    ours = Tokenizer.from_pretrained(tmp_path)
    ids = ours.encode_ids("[THINK]<SPECIAL_3> tea", split_special_tokens=False)
    assert list(ids) == [1, 2, 3, 289]
    assert ours.token_to_id("pot") is None
    (tmp_path / "tekken.json").write_bytes(tekken_file().replace(b'"v7"', b'"v11"'))
    with pytest.raises(LoadError, match="must list its special_tokens"):
        Tokenizer.from_pretrained(tmp_path)
