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

_MODELS = "smollm2", "roberta", "bert", "t5"
_ROUNDS = 5
# A short call would go to the original backend, and build no engine.
_WARM_UP = ["tea " * 100]
_TEMPLATE = "{% for m in messages %}{{ m.role }}: {{ m.content }}{{ pad_token }}{% endfor %}"


def _documents(tok, documents: list[str]) -> list[str]:
    return documents


def _short_texts(tok, documents: list[str]) -> list[str]:
    return [each[at : at + 80] for each in documents for at in range(0, len(each), 80)]


def _chat(tok, documents: list[str]) -> list[dict[str, str]]:
    turns = zip(cycle(("user", "assistant")), documents)
    return [{"role": role, "content": content} for role, content in turns]


def _ids(tok, documents: list[str]) -> list[list[int]]:
    return tok(documents)["input_ids"]


def _word_ids(tok, batch: list[str]) -> list:
    return list(map(tok(batch).word_ids, range(len(batch))))


# For each use, what makes its input from documents, and the call that is timed.
_USES = {
    "Batch of 4,000-character documents": (_documents, _ids),
    "The same, with offsets": (_documents, lambda tok, x: tok(x, return_offsets_mapping=True)),
    "The same, with `word_ids`": (_documents, _word_ids),
    "Long chat": (_chat, lambda tok, chat: tok.apply_chat_template(chat)),
    "Batch of 80-character texts": (_short_texts, _ids),
    "The same, truncated and padded": (
        _short_texts,
        lambda tok, batch: tok(batch, truncation=True, max_length=128, padding=True),
    ),
    "The same, with `word_ids` for each": (_short_texts, _word_ids),
    "The same, one call for each": (_short_texts, lambda tok, batch: list(map(tok, batch))),
    "Decoding documents": (_ids, lambda tok, ids: tok.batch_decode(ids)),
}


def _seconds(work, *given) -> float:
    start = time.process_time()
    work(*given)
    return time.process_time() - start


def _load(name: str):
    tok = AutoTokenizer.from_pretrained(REPOSITORIES[name])
    tok.chat_template = tok.chat_template or _TEMPLATE
    return tok


def _times(name: str, rounds: list[list[str]]) -> dict[str, float]:
    """Each use gets a new tokenizer and each round new text, so no text is seen twice."""
    times = {"First call": _seconds(_load(name), _WARM_UP)}
    for use, (prepare, work) in _USES.items():
        tok = _load(name)
        tok(_WARM_UP)
        times[use] = min(_seconds(work, tok, prepare(tok, documents)) for documents in rounds)
    return times


def main() -> None:
    documents = texts.documents(texts.read(material.FOLDER / "English.txt"))
    rounds = [documents[first::_ROUNDS][:50] for first in range(_ROUNDS)]
    original = [_times(name, rounds) for name in _MODELS]
    tokenwire.patch_transformers()
    patched = [_times(name, rounds) for name in _MODELS]
    print("| Times as fast, in CPU time |", *(f"{name} |" for name in _MODELS))
    print("|---|" + "--:|" * len(_MODELS))
    for use in _USES:
        ratios = (before[use] / after[use] for before, after in zip(original, patched, strict=True))
        print(f"| {use} |", *(f"{ratio:.1f} |" for ratio in ratios))
    print("| Building the engine, ms |", *(f"{each['First call'] * 1e3:.0f} |" for each in patched))


if __name__ == "__main__":
    os.environ["TOKENIZERS_PARALLELISM"] = "false"
    logging.set_verbosity_error()
    material.build()
    main()
