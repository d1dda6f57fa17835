import json
import random

import numpy as np
import pytest
import tokenizers

from tests.engine.decoding import samples
from tests.engine.decoding.samples import byte_chars, byte_tokens, ids_of, ours
from tests.hub import tokenizer_file
from tokenwire.engine import AddedToken, InputError, LoadError, Tokenizer, decoders


def compare_with_reference(decoder, rng, rounds):
    """Returns how many inputs were compared: the reference panics on some."""
    tokenizer, reference = ours(decoder), samples.reference(decoder)
    compared = 0
    for _ in range(rounds):
        ids, skip = samples.random_ids(rng, invalid=False), rng.random() < 0.5
        got = tokenizer.decode(ids, skip_special_tokens=skip)
        try:
            expected = reference.decode(ids, skip_special_tokens=skip)
        except BaseException as error:
            if type(error).__name__ != "PanicException":
                raise
            continue
        assert got == expected, (decoder, [tokenizer.id_to_token(i) for i in ids], skip)
        compared += 1
    return compared


@pytest.mark.parametrize("decoder", samples.STREAMING, ids=str)
def test_each_decoder_equals_the_reference(decoder):
    assert compare_with_reference(decoder, random.Random(1), 200) > 100


@pytest.mark.sweep
def test_random_chains_equal_the_reference():
    rng = random.Random(2)
    assert (
        sum(compare_with_reference(samples.random_chain(rng), rng, 25) for _ in range(300)) > 6000
    )


@pytest.mark.parametrize("name", ["gpt2", "smollm2", "bert", "t5"])
def test_real_tokenizers_decode_and_stream_as_the_reference_decodes(name):
    tokenizer = Tokenizer.from_file(tokenizer_file(name))
    reference = tokenizers.Tokenizer.from_file(str(tokenizer_file(name)))
    rng = random.Random(3)
    for _ in range(100):
        ids = [rng.randrange(rng.choice([300, tokenizer.vocab_size + 50])) for _ in range(20)]
        skip = rng.random() < 0.5
        expected = reference.decode(ids, skip_special_tokens=skip)
        assert tokenizer.decode(ids, skip_special_tokens=skip) == expected
        stream = tokenizer.decode_stream(skip_special_tokens=skip)
        assert "".join(samples.streamed(stream, ids)) == expected


@pytest.mark.parametrize("decoder", [samples.LLAMA, *samples.PARTS], ids=str)
def test_a_saved_decoder_is_the_same_to_the_reference(decoder):
    saved = tokenizers.Tokenizer.from_str(ours(decoder).to_json())
    original = samples.reference(decoder)
    assert json.loads(saved.to_str())["decoder"] == json.loads(original.to_str())["decoder"]


@pytest.mark.parametrize(
    ("prefix", "scheme", "text"), [(True, "always", "a"), (False, "never", " a")]
)
def test_the_old_form_of_metaspace_is_read_and_saved_in_the_new(prefix, scheme, text):
    old = {"type": "Metaspace", "replacement": "▁", "str_rep": "▁", "add_prefix_space": prefix}
    tokenizer = ours(old)
    assert tokenizer.decode(ids_of("▁a")) == text
    assert json.loads(tokenizer.to_json())["decoder"] == samples.metaspace(scheme) | {"split": True}


def test_byte_fallback_keeps_the_valid_characters_of_a_broken_run():
    ids = byte_tokens(b"\n\xf0\x9f\x8d" + "水".encode() + b"\xff")
    assert ours(samples.LLAMA).decode(ids) == "\n���水�"
    assert samples.reference(samples.LLAMA).decode(ids) == "�" * 8


def test_byte_level_gives_one_replacement_for_a_truncated_character():
    assert ours(samples.BYTE_LEVEL).decode(byte_chars(b"\xf0\x9f\x8da\xff\xff")) == "�a��"


def test_an_added_token_is_plain_text_under_byte_level():
    tokenizer = ours(samples.BYTE_LEVEL).add_tokens([AddedToken("čaj")])
    added = tokenizer.token_to_id("čaj")
    assert tokenizer.decode([*byte_chars(b"\xe6"), added, *ids_of("Ġa")]) == "�čaj a"
    assert tokenizer.token_bytes(added) == "čaj".encode()


def test_a_fused_token_that_was_dropped_stays_dropped():
    decoder = samples.chain(samples.FUSE, samples.ctc(), samples.ctc(delimiter=""))
    ids = ids_of("<pad>")
    assert ours(decoder).decode(ids) == samples.reference(decoder).decode(ids) == ""


def test_strip_may_take_a_whole_token():
    assert ours(samples.strip(2, 2, "a")).decode(ids_of("a", "", "b", "aa")) == "b"


@pytest.mark.parametrize("decoder", samples.STREAMING, ids=str)
def test_no_ids_and_unknown_ids_give_no_text(decoder):
    assert ours(decoder).decode([]) == ours(decoder).decode([-1, 9999, 2**31, -(10**5000)]) == ""


@pytest.mark.parametrize(
    ("decoder", "token", "expected"),
    [
        (samples.LLAMA, "▁a", b" a"),
        (samples.LLAMA, "<0xE6>", b"\xe6"),
        (samples.LLAMA, "<0x20>", b" "),
        (samples.LLAMA, "</s>", b"</s>"),
        (samples.BYTE_LEVEL, "Ġa", b" a"),
        (samples.BYTE_LEVEL, "é", b"\xe9"),
        (samples.metaspace(), "▁a▁b", b" a b"),
        (samples.WORD_PIECE, "a", b" a"),
        (samples.WORD_PIECE, "##a", b"a"),
        (samples.WORD_PIECE, ".", b"."),
        (samples.BPE, "a</w>", b"a "),
        (samples.ctc(), "<pad>", b""),
        (None, "水", " 水".encode()),
    ],
)
def test_token_bytes_are_as_in_mid_text(decoder, token, expected):
    assert ours(decoder).token_bytes(*ids_of(token)) == expected


def test_an_unknown_id_has_no_bytes():
    assert [ours(None).token_bytes(i) for i in (-1, 9999)] == [None, None]


def test_decode_takes_any_integers():
    ids = ids_of("a", "b")
    for form in (np.array(ids, dtype=np.uint16), iter(ids), tuple(map(np.int64, ids))):
        assert ours(None).decode(form) == "a b"


@pytest.mark.parametrize(
    "ids", ["", "12", b"1", 1, [1.0], [None], [[1]], np.ones(2), np.eye(2, dtype=int)]
)
def test_decode_refuses_what_is_not_a_list_of_integers(ids):
    with pytest.raises(InputError, match="integers"):
        ours(None).decode(ids)


@pytest.mark.parametrize(
    "decoder",
    [
        {"type": "Rot13"},
        samples.strip(-1, 0),
        samples.strip(1, 0, "ab"),
        samples.metaspace("sometimes"),
        samples.chain(samples.replace("", Regex="(")),
    ],
)
def test_a_bad_decoder_fails_the_load_with_its_path(decoder):
    with pytest.raises(LoadError, match=r"\$\.decoder"):
        ours(decoder)


def test_a_bad_decoder_cannot_be_built_in_code():
    with pytest.raises(LoadError, match="one character"):
        decoders.Strip("ab", 1, 0)
