"""Small tokenizers around a decoder, and random decoders and ids to try them with."""

import json

import tokenizers

from tokenwire.engine import Tokenizer
from tokenwire.engine._text.byte_level import BYTE_CHARS


def chain(*decoders):
    return {"type": "Sequence", "decoders": list(decoders)}


def replace(content, **pattern):
    return {"type": "Replace", "pattern": pattern, "content": content}


def strip(start, stop, content=" "):
    return {"type": "Strip", "content": content, "start": start, "stop": stop}


def ctc(pad="<pad>", delimiter="|", cleanup=True):
    return {"type": "CTC", "pad_token": pad, "word_delimiter_token": delimiter, "cleanup": cleanup}


def metaspace(scheme="always"):
    return {"type": "Metaspace", "replacement": "▁", "prepend_scheme": scheme}


FUSE = {"type": "Fuse"}
FALLBACK = {"type": "ByteFallback"}
BYTE_LEVEL = {"type": "ByteLevel", "add_prefix_space": True, "trim_offsets": True}
WORD_PIECE = {"type": "WordPiece", "prefix": "##", "cleanup": True}
BPE = {"type": "BPEDecoder", "suffix": "</w>"}
LLAMA = chain(replace(" ", String="▁"), FALLBACK, FUSE, strip(1, 0))

PARTS = [
    *(BYTE_LEVEL, FALLBACK, FUSE, WORD_PIECE, BPE),
    *(WORD_PIECE | {"prefix": prefix, "cleanup": False} for prefix in ("", "ab", "é")),
    *(BPE | {"suffix": suffix} for suffix in ("", "aa")),
    *map(metaspace, ("always", "first", "never")),
    *(ctc(), ctc(cleanup=False), ctc("a", "b"), ctc("", "")),
    *(strip(1, 0), strip(2, 0, "a"), strip(0, 1), strip(1, 2, "a")),
    *(replace(" ", String="▁"), replace("", String="aab"), replace("a", String="aa")),
    *(replace("-", String=""), replace("\\1", Regex="(a|é)b?"), replace("", Regex="(?<!\\n)^ ")),
    *(replace("_", Regex=" +"), replace("<", Regex="\\b"), replace("!", Regex="a$")),
]
STREAMING = [
    *(None, chain(), LLAMA, *PARTS),
    *(chain(FALLBACK, last) for last in (metaspace(), WORD_PIECE, replace("e", Regex="é"))),
    *(chain(FUSE, last) for last in (BPE, ctc(), WORD_PIECE, strip(2, 2, "a"))),
    chain(FALLBACK, replace(" ", Regex="▁"), FUSE, replace("", Regex="(?<!\\n)^ ")),
    chain(BYTE_LEVEL, replace(" ", String="</w>")),
    chain(BPE, BYTE_LEVEL),
]

WORDS = [
    *("", "a", "b", "aa", "ab", "aab", " ", "  a ", "\n", "é", "水", "#", "##", "##a", "##'s", "."),
    *("▁", "▁a", "▁a▁b", "a</w>", "</w>", "a</w>b", "</", "w>", "<pad>", "|", "a|b", "'", "n't"),
    *("do not", " ' ", "Ġa", "<0x", "<0xZZ>", "<0x41>>", "</s>"),
]
BYTE_TOKENS = [f"<0x{byte:02X}>" for byte in range(256)]
VOCABULARY = list(dict.fromkeys([*WORDS, *BYTE_TOKENS, "<0x+A>", "<0x6a>", *BYTE_CHARS]))
_IDS = {token: index for index, token in enumerate(VOCABULARY)}


def ids_of(*tokens):
    return [_IDS[token] for token in tokens]


def byte_tokens(data):
    return ids_of(*(BYTE_TOKENS[byte] for byte in data))


def byte_chars(data):
    return ids_of(*(BYTE_CHARS[byte] for byte in data))


def file_text(decoder, vocabulary=VOCABULARY):
    """Return a tokenizer.json with this decoder. `</s>` is special, if the vocabulary has it."""
    vocab = {token: index for index, token in enumerate(vocabulary)}
    flags = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False)
    added = [{"id": vocab[t], "content": t, "special": True} | flags for t in vocab if t == "</s>"]
    model = {"type": "WordLevel", "vocab": vocab, "unk_token": vocabulary[0]}
    return json.dumps({"version": "1.0", "added_tokens": added, "decoder": decoder, "model": model})


def ours(decoder, vocabulary=VOCABULARY):
    return Tokenizer.from_json(file_text(decoder, vocabulary))


def reference(decoder):
    return tokenizers.Tokenizer.from_str(file_text(decoder))


def random_chain(rng):
    return chain(*rng.choices(PARTS, k=rng.randint(2, 4)))


def random_ids(rng, *, invalid):
    """Return random ids. Without `invalid`, every run of `<0xNN>` tokens is valid UTF-8."""
    ids = []
    for _ in range(rng.randint(1, 8)):
        data = rng.choice(["a", " ", "\n", "é", "▁", "🍵", "\ufffd"]).encode()
        broken = rng.choice([data[:-1], data[1:], b"\xff", b"\xed\xa0", b"\xc0\x80"])
        kinds = [
            *(ids_of(word) for word in rng.choices(WORDS, k=6)),
            *(byte_tokens(data), byte_chars(data), byte_chars(broken)),
            *(ids_of(rng.choice(["<0x+A>", "<0x6a>"])), [len(VOCABULARY) + 5], ids[-1:] * invalid),
            byte_tokens(broken if invalid else data),
        ]
        ids += rng.choice(kinds)
    return ids


def groups(rng, ids):
    at = 0
    while at < len(ids):
        size = rng.choice([0, 1, 1, 1, 2, 5])
        yield ids[at : at + size]
        at += size


def streamed(stream, steps):
    """Return the text of each step, and then the text from closing the stream."""
    return [*map(stream.step, steps), stream.close()]
