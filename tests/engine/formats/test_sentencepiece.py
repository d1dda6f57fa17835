"""SentencePiece models against `sentencepiece`, and their folders against `transformers`."""

import json
import shutil
import unicodedata
from random import Random

import pytest
import sentencepiece
import tokenizers
from huggingface_hub import hf_hub_download
from sentencepiece.sentencepiece_model_pb2 import ModelProto

from tests.engine.formats.samples import MISTRAL, packaged, texts, trained_pieces
from tests.engine.paths import fields, on_general_path
from tests.engine.texts import PROSE
from tests.hub import REPOSITORIES, tokenizer_file
from tests.sweeps import sampled, seeds
from tokenwire.engine import LoadError, Tokenizer, models, trainers

IDENTITY = {"normalization_rule_name": "identity"}
AS_IT_IS = IDENTITY | {"remove_extra_whitespaces": False}


def load(folder, content, **config):
    (folder / "tokenizer.model").write_bytes(content)
    (folder / "tokenizer_config.json").write_text(json.dumps(config))
    return Tokenizer.from_pretrained(folder)


def assert_equal(ours, content, samples):
    reference = sentencepiece.SentencePieceProcessor(model_proto=content)
    saved = tokenizers.Tokenizer.from_str(ours.to_json())
    assert ours.compiled
    assert ours.vocab_size == len(reference)
    for text in *samples, "Was <s>$10</s> <unk>":
        ids, expected = list(ours.encode_ids(text)), reference.encode(text)
        if not any(token in text for token in ours.special_tokens):
            assert saved.encode(text).ids == ids, text
        if isinstance(ours.model, models.Unigram):
            # Its sums are in 32 bits, so rounding may order the same pieces otherwise.
            assert sorted(ids) == sorted(expected), text
        else:
            assert ids == expected, text
        if reference.unk_id() not in ids:
            assert ours.decode(ids) == reference.decode(expected), text


@pytest.mark.parametrize(
    "name", ["tokenizer.model.v1", "mistral_instruct_tokenizer_241114.model.v7"]
)
def test_mistrals_models_give_the_ids_of_sentencepiece(name):
    path = packaged(*MISTRAL, name)
    runs = [f"a{' ' * count}b" for count in range(70)]
    samples = [*texts(name), *runs, "see[REFERENCE_DOC_1] and [REFERENCE_DOC_10]."]
    assert_equal(Tokenizer.from_file(path), path.read_bytes(), samples)


@pytest.mark.parametrize("algorithm", ["bpe", "unigram", "char"])
@pytest.mark.parametrize(
    "options",
    [
        {},
        IDENTITY | {"add_dummy_prefix": False},
        AS_IT_IS | {"byte_fallback": True},
        AS_IT_IS | {"add_dummy_prefix": False, "user_defined_symbols": ["\n", "▁▁", "ea"]},
        {"user_defined_symbols": ["<sep>"], "control_symbols": ["<cls>"]},
        {"split_by_whitespace": False, "normalization_rule_name": "nmt_nfkc_cf"},
    ],
    ids=str,
)
def test_each_setting_acts_as_in_sentencepiece(tmp_path, algorithm, options):
    content = trained_pieces(model_type=algorithm, **options)
    samples = [*texts(algorithm, 60), "tea<sep>pot", "tea <sep> pot <sep>", "<0x41>"]
    if options.get("normalization_rule_name") != "identity":
        # Format 1.0 applies the character map by grapheme, as the manual says.
        joins = "Mn", "Mc", "Me", "Cf", "Lm", "Sk"
        samples = ["".join(c for c in t if unicodedata.category(c) not in joins) for t in samples]
        samples = [unicodedata.normalize("NFC", text).replace("\r\n", "\n") for text in samples]
    assert_equal(load(tmp_path, content), content, [text.replace("▁", "") for text in samples])


def extended(content, pieces):
    """Return a model with added pieces, which may share a score or have unknown characters."""
    proto = ModelProto.FromString(content)
    for piece in sorted(pieces.keys() - {each.piece for each in proto.pieces}):
        proto.pieces.add(piece=piece, score=pieces[piece])
    return proto.SerializeToString()


@pytest.mark.parametrize("seed", seeds(200, quick=8))
def test_an_extended_vocabulary_gives_the_ids_of_sentencepiece(tmp_path, seed):
    """Added pieces may hold characters that are no pieces, and may share a score."""
    random, letters = Random(seed), "渡船港灯🚢þte"

    def text(least, most, alphabet):
        return "".join(random.choices(alphabet, k=random.randint(least, most)))

    base = trained_pieces(model_type="bpe", byte_fallback=bool(seed % 2), **AS_IT_IS)
    pieces = [text(2, 4, letters + "▁" * (seed % 3)) for _ in range(80)]
    pieces += random.sample(letters, len(letters) if seed % 8 == 7 else 2)
    scores = {
        piece: random.choice([0, -50.5]) if seed % 4 > 1 else -7 * n - 0.5
        for n, piece in enumerate(pieces)
    }
    content = extended(base, scores)
    reference = sentencepiece.SentencePieceProcessor(model_proto=content)
    ours = load(tmp_path, content)
    saved = on_general_path(ours.to_json())
    assert (ours.compiled, ours.vocab_size) == (True, len(reference))
    for each in *(text(0, 20, letters + " ꙮ") for _ in range(40)), text(1500, 1500, letters):
        assert list(ours.encode_ids(each)) == reference.encode(each), each
        assert fields(ours.encode(each)) == fields(saved.encode(each)), each


def test_scores_are_kept_only_where_merges_cannot_do_their_work(tmp_path):
    content = packaged(*MISTRAL, "tokenizer.model.v1").read_bytes()
    assert "scores" not in json.loads(load(tmp_path, content).to_json())["model"]
    ours = load(tmp_path, extended(trained_pieces(model_type="bpe"), {"渡船": 0}))
    assert ours.encode("渡船").tokens == ["▁", "渡船"]
    theirs = tokenizers.Tokenizer.from_str(ours.to_json())
    assert theirs.encode(PROSE[0]).ids == ours.encode(PROSE[0]).ids
    retrained = ours.train(trainers.BpeTrainer(), ["tea"])
    assert "scores" not in json.loads(retrained.to_json())["model"]


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"scores": {"b": 0}}, "needs a token"),
        ({"scores": {"a": float("nan")}}, "finite"),
        ({"scores": {}, "ignore_merges": True}, "cannot go with"),
    ],
)
def test_scores_that_cannot_work_are_refused(settings, cause):
    with pytest.raises(LoadError, match=cause):
        models.BPE({"a": 0}, **settings)


def test_a_control_piece_is_not_found_even_where_its_characters_are_unknown():
    path = hf_hub_download(REPOSITORIES["t5"], "spiece.model")
    ours, text = Tokenizer.from_file(path), "Was <s>$10</s> <pad> a<unk>b"
    expected = sentencepiece.SentencePieceProcessor(model_file=path).encode(text)
    saved = on_general_path(ours.to_json())
    assert ours.encode(text).ids == saved.encode(text, split_special_tokens=True).ids == expected
    theirs = tokenizers.Tokenizer.from_str(ours.to_json())
    assert ours.encode(text, split_special_tokens=False).ids == theirs.encode(text).ids


def test_paths_with_the_same_pieces_tie_as_in_sentencepiece():
    path = hf_hub_download(REPOSITORIES["t5"], "spiece.model")
    reference = sentencepiece.SentencePieceProcessor(model_file=path)
    ours = Tokenizer.from_file(path)
    for count in range(30):
        assert list(ours.encode_ids("-" * count)) == reference.encode("-" * count)


@pytest.mark.parametrize(
    ("name", "model", "text"),
    sampled(
        [
            ("t5", "spiece.model", "The <extra_id_0> is in the <extra_id_99>"),
            ("xlm-roberta", "sentencepiece.bpe.model", "<s> tea"),
        ],
        every=2,
    ),
)
def test_a_class_that_renumbers_gives_the_ids_of_its_tokenizer_json(tmp_path, name, model, text):
    for file in model, "config.json":
        shutil.copy(hf_hub_download(REPOSITORIES[name], file), tmp_path)
    ours = Tokenizer.from_pretrained(tmp_path)
    reference = tokenizers.Tokenizer.from_file(str(tokenizer_file(name)))
    assert ours.get_vocab() == reference.get_vocab()
    for each in text, *(sample.strip() for sample in PROSE[:3]):
        assert ours.encode(each, "pot").ids == reference.encode(each, "pot").ids


def test_a_folder_gives_added_tokens_bos_and_a_template(tmp_path):
    content = trained_pieces(model_type="bpe", control_symbols=["<spare>"], **AS_IT_IS)
    size = len(sentencepiece.SentencePieceProcessor(model_proto=content))
    added = {3: "<|user|>", size: "<|end|>", size + 5: "<|late|>"}
    config = {
        "tokenizer_class": "LlamaTokenizerFast",
        "added_tokens_decoder": {id: {"content": t, "special": True} for id, t in added.items()},
        "eos_token": "<|end|>",
        "chat_template": "{{ bos_token }}<|user|>{{ messages[0].content }}{{ eos_token }}",
    }
    ours = load(tmp_path, content, **config)
    assert list(ours.encode_ids("<|user|><|end|><|late|>")) == [1, *added]
    assert ours.eos_ids == [size]
    assert ours.add_tokens(["<new>"]).token_to_id("<new>") == size + 6
    chat = [{"role": "user", "content": "the"}]
    assert ours.decode(ours.encode_chat(chat), skip_special_tokens=False) == "<s><|user|>the<|end|>"
    old = load(tmp_path, content, **config, legacy=True, add_bos_token=False)
    assert old.encode("<|user|>the").tokens == ["<|user|>", "▁the"]


def test_a_legacy_prefix_follows_an_added_token_and_is_no_part_of_it(tmp_path):
    (tmp_path / "added_tokens.json").write_text('{"<new>": 32000}')
    content = packaged(*MISTRAL, "tokenizer.model.v1").read_bytes()
    ours = load(tmp_path, content, tokenizer_class="LlamaTokenizer", legacy=True)
    tokens = ours.add_tokens(["<late>"]).encode("a<new>b<late>").tokens
    assert tokens == ["<s>", "▁a", "<new>", "▁b", "<late>"]
    assert ours.compiled


def test_a_users_piece_is_not_normalized(tmp_path):
    content = trained_pieces(normalization_rule_name="nmt_nfkc_cf", user_defined_symbols=["[SEP]"])
    assert_equal(load(tmp_path, content), content, ["Tea[SEP]pot", "tea[SEP] pot[sep]"])


@pytest.mark.parametrize(
    ("options", "config", "cause"),
    [
        ({}, {"tokenizer_class": "PegasusTokenizer"}, "PegasusTokenizer"),
        ({}, {"added_tokens_decoder": {9: {"content": "<x>"}}}, "both have the id 9"),
        ({}, {"added_tokens_decoder": {2**30: {"content": "<x>"}}}, "have no token"),
        ({}, {"add_bos_token": "yes"}, "add_bos_token"),
        ({"model_type": "word"}, {}, "model_type"),
        ({"treat_whitespace_as_suffix": True}, {}, "treat_whitespace_as_suffix"),
    ],
)
def test_what_would_give_other_ids_is_refused(tmp_path, options, config, cause):
    with pytest.raises(LoadError, match=rf"tokenizer\.model: .*{cause}"):
        load(tmp_path, trained_pieces(**options), **config)
