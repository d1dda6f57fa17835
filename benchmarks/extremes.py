"""Times the library on two threads, on awkward text and on huge text.

python -m benchmarks.extremes
"""

import signal
import statistics
import string
import time
from collections.abc import Callable
from functools import partial
from itertools import pairwise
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


def _deafness(work: Callable[[str], object], texts: list[str]) -> str:
    """The longest time in which no signal is handled, while one comes every millisecond."""
    heard, longest = [], 0.0
    signal.signal(signal.SIGALRM, lambda *_: heard.append(time.perf_counter()))
    for text in texts:
        heard[:] = [time.perf_counter()]
        signal.setitimer(signal.ITIMER_REAL, 0.001, 0.001)
        result = work(text)
        signal.setitimer(signal.ITIMER_REAL, 0)
        longest = max(longest, *(b - a for a, b in pairwise([*heard, time.perf_counter()])))
        del result  # freeing it is not the call's work
    return f"{longest * 1e3:.0f} ms"


def _column(tokenizer: Tokenizer, prose: str, documents: list[str]) -> dict[str, str]:
    random = Random(0)
    digits = "".join(random.choices(string.digits, k=1_000_000))
    huge = [prose * 20, "a" * 20_000_000, digits * 20, "中" * 6_666_666]
    stacks = "".join("a" + "".join(random.choices(_MARKS, k=10)) for _ in range(50_000))
    word = "".join(random.choices(string.ascii_lowercase, k=1_000_000))
    return {
        "`encode_batch` on two threads": _gain(tokenizer.encode_batch, documents),
        "`encode_flat` on two threads": _gain(tokenizer.encode_flat, documents),
        "A megabyte of stacked marks": _per_megabyte(tokenizer, stacks),
        "A megabyte that is one word": _per_megabyte(tokenizer, word),
        "Ten times 2 MB of prose": _growth(tokenizer, prose * 2),
        "Ten times 1 MB of one letter": _growth(tokenizer, "a" * 1_000_000),
        "Longest wait for Ctrl-C in 20 MB": _deafness(tokenizer.encode_ids, huge),
        "The same with offsets": _deafness(lambda text: tokenizer.encode(text).offsets, huge),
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
