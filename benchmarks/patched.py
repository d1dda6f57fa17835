"""Times `transformers` with and without `patch_transformers`.

python -m benchmarks.patched
"""

import os
import time
from itertools import cycle

from transformers import AutoTokenizer, logging

import tokenwire
from benchmarks import material, texts
from tests.hub import REPOSITORIES

_MODELS = "smollm2", "roberta", "bert", "t5", "xlm-roberta"
_ROUNDS = 5
_TEMPLATE = "{% for m in messages %}{{ m.role }}: {{ m.content }}{{ pad_token }}{% endfor %}"


def _sentences(documents: list[str]) -> list[str]:
    return [each[at : at + 80] for each in documents for at in range(0, len(each), 80)]


def _chat(documents: list[str]) -> list[dict[str, str]]:
    turns = zip(cycle(("user", "assistant")), documents)
    return [{"role": role, "content": content} for role, content in turns]


def _word_ids(batch) -> list:
    return [batch.word_ids(row) for row in range(len(batch["input_ids"]))]


def _uses(tok) -> dict:
    """For each use, what makes its input from documents, and the call that is timed."""
    return {
        "Batch of 4,000-character documents": (list, tok),
        "Long chat": (_chat, lambda chat: tok.apply_chat_template(chat)),
        "Documents with offsets": (list, lambda batch: tok(batch, return_offsets_mapping=True)),
        "Documents with `word_ids`": (list, lambda batch: _word_ids(tok(batch))),
        "Batch of 80-character texts": (_sentences, tok),
        "The same, truncated and padded": (
            _sentences,
            lambda batch: tok(batch, truncation=True, max_length=128, padding=True),
        ),
        "The same, one call each": (_sentences, lambda batch: list(map(tok, batch))),
        "The same, split into words": (
            lambda documents: [each.split() for each in _sentences(documents)],
            lambda batch: _word_ids(tok(batch, is_split_into_words=True)),
        ),
        "Decoding documents": (
            lambda documents: tok(documents)["input_ids"],
            lambda ids: tok.batch_decode(ids),
        ),
    }


def _seconds(work, given) -> float:
    start = time.process_time()
    work(given)
    return time.process_time() - start


def _load(name: str):
    tok = AutoTokenizer.from_pretrained(REPOSITORIES[name])
    tok.chat_template = tok.chat_template or _TEMPLATE
    return tok


def _times(name: str, rounds: list[list[str]]) -> dict[str, float]:
    """Each use gets a new tokenizer and each round new text, so no text is seen twice."""
    times = {}
    for use in _uses(None):
        times["First call"] = _seconds(tok := _load(name), "tea")
        prepare, work = _uses(tok)[use]
        times[use] = min(_seconds(work, prepare(documents)) for documents in rounds)
    return times


def main() -> None:
    documents = texts.documents(texts.read(material.FOLDER / "English.txt"))
    rounds = [documents[first::_ROUNDS][:50] for first in range(_ROUNDS)]
    original = [_times(name, rounds) for name in _MODELS]
    tokenwire.patch_transformers()
    patched = [_times(name, rounds) for name in _MODELS]
    print("| Times as fast, in CPU time |", *(f"{name} |" for name in _MODELS))
    print("|---|" + "--:|" * len(_MODELS))
    for use in _uses(None):
        ratios = (before[use] / after[use] for before, after in zip(original, patched, strict=True))
        print(f"| {use} |", *(f"{ratio:.1f} |" for ratio in ratios))
    print("| Building the engine, ms |", *(f"{each['First call'] * 1e3:.0f} |" for each in patched))


if __name__ == "__main__":
    os.environ["TOKENIZERS_PARALLELISM"] = "false"
    logging.set_verbosity_error()
    material.build()
    main()
