"""Times the library on two threads, on awkward text and on huge text.

python -m benchmarks.extremes
"""

import signal
import statistics
import string
import time
from collections.abc import Callable
from functools import partial
from random import Random

from benchmarks import material, texts
from tokenwire.engine import Tokenizer

_NAMES = "llama3", "qwen", "gemma-style", "bert", "xlm-roberta"
_MARKS = [chr(code) for code in range(0x300, 0x370)]


def _seconds(work: Callable[[], object], clock: Callable[[], float] = time.process_time) -> float:
    start = clock()
    work()
    return clock() - start


def _gain(encode: Callable[..., object], documents: list[str]) -> str:
    """One thread and two take turns, and the middle ratio counts."""
    one, two = (partial(_seconds, partial(encode, documents, threads=n), time.time) for n in (1, 2))
    return f"{statistics.median(one() / two() for _ in range(25)):.2f}x"


def _per_megabyte(tokenizer: Tokenizer, text: str) -> str:
    return f"{_seconds(partial(tokenizer.encode_ids, text)) * 1e9 / len(text.encode()):.0f} ms"


def _growth(tokenizer: Tokenizer, text: str) -> str:
    small, large = (partial(_seconds, partial(tokenizer.encode_ids, text * n)) for n in (1, 10))
    return f"{statistics.median(large() / small() for _ in range(7)):.1f}x"


def _lateness(tokenizer: Tokenizer, text: str, after: float) -> float:
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    start = time.perf_counter()
    try:
        signal.setitimer(signal.ITIMER_REAL, after)
        tokenizer.encode_ids(text)
        signal.pause()
    except KeyboardInterrupt:
        pass
    return time.perf_counter() - start - after


def _column(tokenizer: Tokenizer, prose: str, documents: list[str]) -> dict[str, str]:
    random, huge = Random(0), (prose * 20, "a" * 20_000_000)
    stacks = "".join("a" + "".join(random.choices(_MARKS, k=10)) for _ in range(50_000))
    word = "".join(random.choices(string.ascii_lowercase, k=1_000_000))
    late = max(_lateness(tokenizer, text, after) for text in huge for after in (0.01, 0.03, 0.09))
    return {
        "`encode_batch` on two threads": _gain(tokenizer.encode_batch, documents),
        "`encode_flat` on two threads": _gain(tokenizer.encode_flat, documents),
        "A megabyte of stacked marks": _per_megabyte(tokenizer, stacks),
        "A megabyte that is one word": _per_megabyte(tokenizer, word),
        "Ten times 2 MB of prose": _growth(tokenizer, prose * 2),
        "Ten times 1 MB of one letter": _growth(tokenizer, "a" * 1_000_000),
        "Longest wait for Ctrl-C in 20 MB": f"{late * 1e3:.0f} ms",
    }


def main() -> None:
    material.build()
    every = list(map(texts.read, material.TEXTS))
    prose, documents = every[0][:1_000_000], texts.documents("".join(every))
    tokenizers = (Tokenizer.from_file(material.FOLDER / f"{name}.json") for name in _NAMES)
    columns = [_column(tokenizer, prose, documents) for tokenizer in tokenizers]
    print("| |", " | ".join(_NAMES), "|\n|---|" + "--:|" * len(_NAMES))
    for row in columns[0]:
        print("|", row, "|", " | ".join(column[row] for column in columns), "|")


if __name__ == "__main__":
    main()
