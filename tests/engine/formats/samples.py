"""Files of each format: real ones from their makers' packages, and small ones made here."""

import base64
import importlib.metadata
import io
import json
from functools import cache
from pathlib import Path
from random import Random

import gguf
import sentencepiece
import tokenizers

from tests.engine.texts import PROSE, awkward

CORPUS = [*PROSE, *Path(json.decoder.__file__).read_text().split("\n")]
MISTRAL = "mistral-common", "mistral_common/data/"


def packaged(package, *path):
    return Path(importlib.metadata.distribution(package).locate_file("".join(path)))


def texts(seed, count=150):
    random = Random(seed)
    return [*PROSE, "", " ", "  two  spaces ", *(awkward(random, most=40) for _ in range(count))]


def trained_pieces(**options):
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(CORPUS),
        model_writer=model,
        **{"vocab_size": 700, "hard_vocab_limit": False, "minloglevel": 2} | options,
    )
    return model.getvalue()


@cache
def small_bpe(size=400):
    """Train a BPE whose merges ignore word boundaries, so its ids show where a text was split."""
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE())
    by_byte = tokenizers.pre_tokenizers.ByteLevel
    tokenizer.pre_tokenizer = by_byte(add_prefix_space=False, use_regex=False)
    trainer = tokenizers.trainers.BpeTrainer(
        vocab_size=size, initial_alphabet=by_byte.alphabet(), show_progress=False
    )
    tokenizer.train_from_iterator([*CORPUS, *texts(0)], trainer)
    model = json.loads(tokenizer.to_str())["model"]
    return list(model["vocab"]), [" ".join(pair) for pair in model["merges"]]


def small_ranks():
    words = [bytes([byte]) for byte in range(256)] + [b"te", b"ea", b"tea", b" tea", b"pot"]
    return [base64.b64encode(word).decode() for word in words]


def tiktoken_file():
    return "".join(f"{token} {rank}\n" for rank, token in enumerate(small_ranks())).encode()


def tekken_file(**changes):
    config = {
        "pattern": r" ?\S+|\s+",
        "default_vocab_size": 290,
        "default_num_special_tokens": 30,
        "version": "v7",
    }
    vocab = [{"rank": rank, "token_bytes": token} for rank, token in enumerate(small_ranks())]
    return json.dumps({"config": config, "vocab": vocab} | changes).encode()


def write_gguf(path, model, tokens, other=None, **values):
    """Write a GGUF file with no weights. `values` are the keys under `tokenizer.ggml`."""
    writer = gguf.GGUFWriter(path, "llama")
    sizes = {"context_length": 512, "embedding_length": 8, "block_count": 1}
    keys = {f"llama.{name}": size for name, size in sizes.items()} | (other or {})
    values |= {"model": model, "tokens": tokens}
    keys |= {f"tokenizer.ggml.{name}": value for name, value in values.items()}
    adders = {str: writer.add_string, bool: writer.add_bool, int: writer.add_uint32}
    for key, value in keys.items():
        adders.get(type(value), writer.add_array)(key, value)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.close()
    with path.open("ab") as file:
        file.write(bytes(-path.stat().st_size % gguf.GGUF_DEFAULT_ALIGNMENT))
    return path


def bpe_gguf(path, pre="qwen2", size=400, other=None, **values):
    tokens, merges = small_bpe(size)
    added = {"<|im_start|>": 3, "<|im_end|>": 3, "<think>": 4}
    ends = {"bos_token_id": len(tokens), "eos_token_id": len(tokens) + 1}
    types = [1] * len(tokens) + list(added.values())
    values = {"pre": pre, "merges": merges, "token_type": types} | ends | values
    return write_gguf(path, "gpt2", [*tokens, *added], other, **values)


def pieces_gguf(path, model, content, **values):
    reference = sentencepiece.SentencePieceProcessor(model_proto=content)
    ids = range(len(reference))
    tests = {2: reference.is_unknown, 3: reference.is_control, 6: reference.is_byte}
    types = [next((kind for kind, test in tests.items() if test(id)), 1) for id in ids]
    tokens, scores = reference.id_to_piece(list(ids)), reference.get_score(list(ids))
    return write_gguf(path, model, tokens, scores=scores, token_type=types, **values)
