"""Compares folders that have vocab.txt or vocab.json with how `transformers` loads them."""

import codecs
import json

import pytest
import transformers

from tests.engine.formats.samples import small_bpe, texts
from tests.engine.paths import fields
from tests.engine.texts import PROSE
from tokenwire.engine import LoadError, Tokenizer
from tokenwire.engine.pre_tokenizers import ByteLevel

SPECIAL = ["<s>", "</s>", "<unk>", "<pad>", "<mask>", "<|startoftext|>", "<|endoftext|>"]


def files_of(kind):
    if kind == "BertTokenizer":
        chars = sorted(set("".join(PROSE).replace("\n", "").replace("\r", "")) - {" ", "\t"})
        tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "tea", "##pot", *chars]
        return {"vocab.txt": "\n".join([*tokens, *(f"##{char}" for char in chars)]) + "\n"}
    tokens, merges = small_bpe()
    if kind == "CLIPTokenizer":
        tokens = [*tokens, *(f"{char}</w>" for char in ByteLevel.alphabet()), "ea</w>"]
        merges = ["e a</w>", *merges]
    return {
        "vocab.json": json.dumps({token: id for id, token in enumerate([*tokens, *SPECIAL])}),
        "merges.txt": "\n".join(["#version: 0.2", *merges, ""]),
    }


def write(folder, kind, save=str.encode, **config):
    files = files_of(kind) | {
        "tokenizer_config.json": json.dumps({"tokenizer_class": kind} | config)
    }
    for name, text in files.items():
        (folder / name).write_bytes(save(text))
    return folder


@pytest.mark.parametrize(
    ("kind", "config"),
    [
        ("BertTokenizer", {}),
        ("BertTokenizer", {"do_lower_case": False, "tokenize_chinese_chars": False}),
        ("BertTokenizer", {"additional_special_tokens": ["<new>"], "strip_accents": False}),
        ("GPT2Tokenizer", {}),
        ("GPT2Tokenizer", {"add_prefix_space": True, "add_bos_token": True, "bos_token": "</s>"}),
        ("RobertaTokenizer", {}),
        ("Qwen2Tokenizer", {}),
        ("CLIPTokenizer", {}),
    ],
    ids=str,
)
def test_each_class_gives_what_transformers_does(tmp_path, kind, config):
    ours = Tokenizer.from_pretrained(write(tmp_path, kind, **config))
    theirs = getattr(transformers, kind).from_pretrained(tmp_path).backend_tokenizer
    assert ours.compiled
    assert ours.get_vocab() == theirs.get_vocab()
    names = ["ids", "offsets", "special_tokens_mask"]
    for text in *texts(kind, 40), "<new> tea<|endoftext|>":
        if "<mask>" not in text:
            assert fields(ours.encode(text, "pot"), names) == fields(
                theirs.encode(text, "pot"), names
            )


@pytest.mark.parametrize("newline", ["\r\n", "\r", "\r\r\n", "  \n"])
@pytest.mark.parametrize("kind", ["BertTokenizer", "GPT2Tokenizer"])
def test_files_load_the_same_however_their_lines_end(tmp_path, kind, newline):
    def save(text):
        return codecs.BOM_UTF8 + (text + "\n \n  ").replace("\n", newline).encode()

    clean = Tokenizer.from_pretrained(write(tmp_path, kind)).to_json()
    assert Tokenizer.from_pretrained(write(tmp_path, kind, save)).to_json() == clean
    assert Tokenizer.from_file(next(tmp_path.glob("vocab.*"))).to_json() == clean


@pytest.mark.parametrize(
    ("kind", "lost", "cause"),
    [
        ("WhisperTokenizer", "", "'WhisperTokenizer'"),
        ("GPT2Tokenizer", "merges.txt", "needs its merges.txt"),
        ("BertTokenizer", "tokenizer_config.json", "needs a tokenizer_class"),
    ],
)
def test_a_pipeline_is_never_guessed(tmp_path, kind, lost, cause):
    (write(tmp_path, kind) / (lost or "nothing")).unlink(missing_ok=True)
    with pytest.raises(LoadError, match=cause):
        Tokenizer.from_pretrained(tmp_path)


@pytest.mark.parametrize("before", [0, 20_000])
def test_a_list_may_have_any_special_tokens_anywhere(tmp_path, before):
    roles = {"pad_token": "<pad>", "unk_token": "<unk>", "cls_token": "<s>", "sep_token": "</s>"}
    tokens = [*(f"word{n}" for n in range(before)), *roles.values(), "tea"]
    (write(tmp_path, "BertTokenizer", **roles) / "vocab.txt").write_text("\n".join(tokens))
    ids = Tokenizer.from_pretrained(tmp_path).encode_ids("tea pot")
    assert [id - before for id in ids] == [2, 4, 1, 3]


@pytest.mark.parametrize(
    ("kept", "more", "cause"),
    [
        (0, "", "empty or truncated"),
        (70, "", "empty or truncated"),
        (3, "no such", "line 4 is not two tokens"),
        (0, "version https://git-lfs.github.com/spec/v1", "LFS pointer"),
    ],
)
def test_bad_merges_are_refused_by_their_own_name(tmp_path, kept, more, cause):
    path = write(tmp_path, "GPT2Tokenizer") / "merges.txt"
    path.write_text("\n".join([*small_bpe()[1][:kept], more]))
    with pytest.raises(LoadError, match=f"^{path}: .*{cause}"):
        Tokenizer.from_pretrained(tmp_path)


@pytest.mark.parametrize("words", [[], ["ab", "abc"], [f"word{n}" for n in range(999)]])
def test_tokens_that_never_had_a_merge_are_no_fault(tmp_path, words):
    vocab = {token: id for id, token in enumerate([*ByteLevel.alphabet(), *words])}
    (write(tmp_path, "GPT2Tokenizer") / "vocab.json").write_text(json.dumps(vocab))
    (tmp_path / "merges.txt").write_text("")
    assert Tokenizer.from_pretrained(tmp_path).encode("ab").tokens == ["a", "b"]


@pytest.mark.parametrize("markers", [0, 100])
@pytest.mark.parametrize("lines", [slice(-32, None), slice(50, 82)], ids=["last", "middle"])
def test_32_lost_merges_are_refused_and_31_are_not(tmp_path, lines, markers):
    tokens, merges = small_bpe(1000)
    tokens = [*tokens, *(f"<extra_id_{n}>" for n in range(markers))]
    vocab = {token: id for id, token in enumerate(tokens)}
    (write(tmp_path, "GPT2Tokenizer") / "vocab.json").write_text(json.dumps(vocab))
    lost, path = merges[lines], tmp_path / "merges.txt"
    path.write_text("\n".join(merge for merge in merges if merge not in lost[1:]))
    assert len(Tokenizer.from_pretrained(tmp_path).model.merges) == len(merges) - 31
    path.write_text("\n".join(merge for merge in merges if merge not in lost))
    with pytest.raises(LoadError, match=r"merges\.txt: .*32 tokens.*Download or copy it again"):
        Tokenizer.from_pretrained(tmp_path)

    by_hand = {token: vocab[token] for token in (merge.replace(" ", "") for merge in lost)}
    (tmp_path / "added_tokens.json").write_text(json.dumps(by_hand))
    added = Tokenizer.from_pretrained(tmp_path).added_tokens
    assert by_hand.keys() <= {token.content for token in added}


def test_a_list_with_under_nine_tenths_of_its_models_size_is_refused(tmp_path):
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *(f"word{n}" for n in range(895))]
    (write(tmp_path, "BertTokenizer") / "vocab.txt").write_text("\n".join(tokens))
    (tmp_path / "config.json").write_text('{"vocab_size": 1000}')
    assert Tokenizer.from_pretrained(tmp_path).vocab_size == 900
    (tmp_path / "config.json").write_text('{"vocab_size": 1001}')
    with pytest.raises(LoadError, match=r"vocab\.txt: .*900 tokens.*1,001\. Download or copy"):
        Tokenizer.from_pretrained(tmp_path)


def test_clip_decodes_its_word_ends_as_spaces(tmp_path):
    ours = Tokenizer.from_pretrained(write(tmp_path, "CLIPTokenizer"))
    ours.save_pretrained(tmp_path / "saved")
    saved = transformers.AutoTokenizer.from_pretrained(tmp_path / "saved")
    for text in "a café of tea", "":
        ids = list(ours.encode_ids(text))
        assert ours.decode(ids) == saved.decode(ids, skip_special_tokens=True) == text


def test_an_old_repository_loads_from_the_hub():
    tokenizer = Tokenizer.from_pretrained("dslim/bert-base-NER")
    assert list(tokenizer.encode_ids("Hello world")) == [101, 8667, 1362, 102]
