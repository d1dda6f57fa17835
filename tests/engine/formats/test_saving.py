"""`save_pretrained`, read back by us and by `transformers`."""

import json
import resource
import shutil

import pytest
from transformers import AutoTokenizer

from tests.engine.formats.samples import MISTRAL, bpe_gguf, packaged, tekken_file, texts
from tests.hub import REPOSITORIES
from tests.sweeps import sampled
from tokenwire.engine import LoadError, Padding, Tokenizer

TEMPLATE = "{{ bos_token }}{% for m in messages %}{{ m.content }}{{ eos_token }}{% endfor %}"
TEMPLATES = {"tokenizer.chat_template": TEMPLATE, "tokenizer.chat_template.tool_use": "tools"}
CHAT = [{"role": "user", "content": "Steps:\n\n1. Boil"}]


def tekken(folder):
    (folder / "tekken.json").write_bytes(tekken_file())
    return Tokenizer.from_pretrained(folder)


SOURCES = {
    "gguf": lambda at: Tokenizer.from_file(bpe_gguf(at / "f", other=TEMPLATES, eot_token_id=400)),
    "sentencepiece": lambda _: Tokenizer.from_file(packaged(*MISTRAL, "tokenizer.model.v1")),
    "tekken": tekken,
    "vocab.txt": lambda _: Tokenizer.from_pretrained("dslim/bert-base-NER"),
    "tokenizer.json": lambda _: Tokenizer.from_pretrained(REPOSITORIES["smollm2"]),
}


@pytest.mark.parametrize("source", SOURCES)
def test_a_saved_folder_holds_everything(tmp_path, source):
    ours, folder = SOURCES[source](tmp_path), tmp_path / "new" / "model"
    ours.save_pretrained(folder)
    again, theirs = Tokenizer.from_pretrained(folder), AutoTokenizer.from_pretrained(folder)
    assert again.to_json() == ours.to_json()
    assert (again.eos_ids, again.max_length) == (ours.eos_ids, ours.max_length)
    assert again._spec.config.chat_templates == ours._spec.config.chat_templates
    for text in texts(source, 20):
        assert theirs.encode(text) == list(ours.encode_ids(text))
    if ours.has_chat_template:
        ids = theirs.apply_chat_template(CHAT, add_generation_prompt=True, return_dict=False)
        assert ids == list(again.encode_chat(CHAT)) == list(ours.encode_chat(CHAT))


def test_a_models_settings_for_sampling_are_kept(tmp_path):
    path = tmp_path / "generation_config.json"
    path.write_text('{"temperature": 0.6, "eos_token_id": 7}')
    SOURCES["gguf"](tmp_path).save_pretrained(tmp_path)
    assert json.loads(path.read_text()) == {"temperature": 0.6, "eos_token_id": [400, 401]}


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_save_that_fails_changes_nothing(tmp_path):
    SOURCES["gguf"](tmp_path).save_pretrained(tmp_path / "out")
    before, bert = contents(tmp_path), SOURCES["vocab.txt"](tmp_path)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, limits[1]))
    try:
        with pytest.raises(LoadError, match=r"tokenizer\.json: File too large"):
            bert.save_pretrained(tmp_path / "out")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert contents(tmp_path) == before


def test_nothing_is_left_of_an_earlier_save(tmp_path):
    for source in "gguf", "vocab.txt":
        SOURCES[source](tmp_path).save_pretrained(tmp_path / "out")
    names = {path.name for path in contents(tmp_path / "out")}
    assert names == {"tokenizer.json", "tokenizer_config.json"}


def test_saving_in_place_keeps_templates_and_end_ids(tmp_path):
    SOURCES["gguf"](tmp_path).save_pretrained(tmp_path)
    (tmp_path / "chat_template.json").write_text('{"chat_template": "for images"}')
    before = contents(tmp_path)
    Tokenizer.from_pretrained(tmp_path).save_pretrained(tmp_path)
    assert contents(tmp_path) == before


def test_a_file_that_was_read_alone_loses_nothing_beside_it(tmp_path):
    for _ in range(2):
        SOURCES["gguf"](tmp_path).save_pretrained(tmp_path)
    before, alone = contents(tmp_path), Tokenizer.from_file(tmp_path / "tokenizer.json")
    with pytest.raises(LoadError, match=r"without the tokenizer_config\.json beside it"):
        alone.save_pretrained(tmp_path)
    assert contents(tmp_path) == before

    (tmp_path / "tokenizer_config.json").unlink()
    alone.save_pretrained(tmp_path)
    changed = {path.name for path, _ in contents(tmp_path).items() ^ before.items()}
    assert changed == {"tokenizer_config.json"}


@pytest.mark.parametrize(
    "source",
    sampled(
        ["dslim/bert-base-NER", *map(REPOSITORIES.get, ("t5", "bert", "roberta", "xlm-roberta"))],
        every=5,
    ),
)
def test_what_a_class_or_config_json_implies_is_written_out(tmp_path, source):
    ours = Tokenizer.from_pretrained(source)
    ours.save_pretrained(tmp_path)
    theirs, saved = map(AutoTokenizer.from_pretrained, (source, tmp_path))
    pairs = ["tea", "green tea"], ["pot", "cup"]
    assert saved(*pairs, padding=True) == theirs(*pairs, padding=True)
    assert saved.special_tokens_map == theirs.special_tokens_map
    assert set(saved.all_special_ids) == set(theirs.all_special_ids)
    again = Tokenizer.from_pretrained(tmp_path)
    assert again._spec.notes.context_length == ours._spec.notes.context_length


@pytest.mark.sweep
@pytest.mark.parametrize("settings", [{}, {"padding_side": "right"}])
def test_the_side_for_padding_is_kept(tmp_path, settings):
    shutil.copy(packaged(*MISTRAL, "tokenizer.model.v1"), tmp_path / "tokenizer.model")
    config = {"tokenizer_class": "LlamaTokenizer", **settings}
    (tmp_path / "tokenizer_config.json").write_text(json.dumps(config))
    ours = Tokenizer.from_pretrained(tmp_path / "tokenizer.model")
    ours.save_pretrained(tmp_path / "out")
    mask = ours.encode("", padding=Padding(2, pad_id=0)).attention_mask
    assert mask == ([1, 0] if settings else [0, 1])
    theirs, saved = map(AutoTokenizer.from_pretrained, (tmp_path, tmp_path / "out"))
    assert saved.padding_side == theirs.padding_side == settings.get("padding_side", "left")


def test_nothing_is_written_unless_all_can_be(tmp_path):
    path = bpe_gguf(tmp_path / "f", other={"tokenizer.chat_template.../../x": "x"})
    with pytest.raises(LoadError, match="no file can have that name"):
        Tokenizer.from_file(path).save_pretrained(tmp_path / "new")
    with pytest.raises(LoadError, match="cannot save"):
        SOURCES["gguf"](tmp_path).save_pretrained(path)
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("source", ["sentencepiece", "tekken"])
def test_the_text_of_a_special_token_stays_plain_after_a_save(tmp_path, source):
    ours, text = SOURCES[source](tmp_path), "Was <s>$10</s>"
    ours.save_pretrained(tmp_path / "out")
    ids = list(ours.encode_ids(text))
    assert ours.decode(ids) == text
    assert list(Tokenizer.from_pretrained(tmp_path / "out").encode_ids(text)) == ids
    assert AutoTokenizer.from_pretrained(tmp_path / "out").encode(text) == ids


def test_a_template_for_a_lone_file_keeps_its_own_tokens(tmp_path):
    (tmp_path / "chat_template.jinja").write_text(TEMPLATE)
    ours = tekken(tmp_path)
    ours.save_pretrained(tmp_path / "out")
    for each in ours, Tokenizer.from_pretrained(tmp_path / "out"):
        first, *middle, last = each.encode_chat([{"role": "user", "content": "a</s>"}])
        assert (first, each.decode(middle), last) == (ours.bos_token_id, "a</s>", ours.eos_token_id)
