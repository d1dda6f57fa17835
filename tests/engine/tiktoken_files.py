"""The real vocabularies that Meta and Qwen publish as tiktoken files, as BPE models."""

import base64
import fcntl
import hashlib
import importlib.metadata
import json
from pathlib import Path

import tokenizers

CACHE = Path(__file__).parents[2] / ".tools" / "vocabularies"
FILES = {
    "llama3": ("llama-models", "llama_models/llama3/tokenizer.model"),
    "llama4": ("llama-models", "llama_models/llama4/tokenizer.model"),
    "qwen": ("qwen-agent", "qwen_agent/utils/qwen.tiktoken"),
}


def vocab_and_merges(name):
    """Finding the merges takes seconds, so one process does it and leaves them for all others."""
    package, path = FILES[name]
    # The packages' dependencies are not installed, so they cannot be imported.
    ranks = importlib.metadata.distribution(package).locate_file(path).read_bytes()
    key = hashlib.sha256(ranks + Path(__file__).read_bytes()).hexdigest()[:16]
    built, draft = CACHE / f"{name}-{key}.json", CACHE / f"{name}.draft"
    CACHE.mkdir(parents=True, exist_ok=True)
    with (CACHE / f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not built.exists():
            draft.write_text(json.dumps(_convert(ranks)))
            draft.replace(built)
    return json.loads(built.read_bytes())


def _convert(ranks):
    # A byte that prints is spelt as itself, and the others take the letters from U+0100 in order.
    letters = set(tokenizers.pre_tokenizers.ByteLevel.alphabet())
    hidden = [byte for byte in range(256) if chr(byte) not in letters]
    spelling = {byte: 0x100 + n for n, byte in enumerate(hidden)}
    vocab = {
        base64.b64decode(token).decode("latin-1").translate(spelling): int(rank)
        for token, rank in map(bytes.split, ranks.splitlines())
    }
    # tiktoken joins any two tokens that make a third, and the third's rank is the priority.
    merges = sorted(
        (rank, vocab[left], vocab[right], f"{left} {right}")
        for token, rank in vocab.items()
        for at in range(1, len(token))
        if (left := token[:at]) in vocab and (right := token[at:]) in vocab
    )
    return {"vocab": vocab, "merges": [pair for *_, pair in merges]}
