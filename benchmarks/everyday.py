"""Times chunking beside its peers, and counting a dataset at two sizes.

python -m benchmarks.everyday
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from itertools import cycle, islice
from pathlib import Path

import tokenizers

from benchmarks import material, texts
from benchmarks.engine.contenders import PEER_FOLDER
from tests.serving import TOKENWIRE
from tokenwire.engine import Tokenizer

_MAX_TOKENS = 512


def _speed(cut, text: str) -> float:
    start = time.process_time()
    cut(text)
    return len(text.encode()) / 1e6 / (time.process_time() - start)


def _speeds(name: str, text: str) -> list[float]:
    """Each is new, so that nothing is remembered from an earlier round."""
    import semchunk
    from semantic_text_splitter import TextSplitter

    path = str(material.FOLDER / f"{name}.json")
    ours, reference = Tokenizer.from_file(path), tokenizers.Tokenizer.from_file(path)
    ours.chunk("tea", _MAX_TOKENS)
    cutters = (
        lambda text: ours.chunk(text, _MAX_TOKENS),
        TextSplitter.from_huggingface_tokenizer_file(path, _MAX_TOKENS).chunks,
        semchunk.chunkerify(lambda text: len(reference.encode(text)), _MAX_TOKENS),
    )
    return [_speed(cut, text) for cut in cutters]


def chunking() -> None:
    print(
        "\n| Tokenizer | Text | Tokenwire | semantic-text-splitter | semchunk |"
        "\n|---|---|--:|--:|--:|"
    )
    for name in "llama3", "bert", "xlm-roberta":
        for language in "English", "Chinese":
            text = texts.read(material.FOLDER / f"{language}.txt")
            best = map(max, zip(*(_speeds(name, text) for _ in range(2)), strict=True))
            print(f"| {name} | {language} |", *(f"{speed:.1f} |" for speed in best), flush=True)


def _count(path: Path) -> tuple[float, float, float]:
    """Seconds by the clock and of CPU, and the megabytes of its largest process."""
    command = [TOKENWIRE, "count", path, "--jsonl", "-t", material.FOLDER / "llama3.json"]
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        _, _, usage = os.wait4(process.pid, 0)
    return time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1e3


def counting() -> None:
    paragraphs = "\n\n".join(map(texts.read, material.TEXTS)).split("\n\n")
    lines = [json.dumps({"id": n, "text": text}) + "\n" for n, text in enumerate(paragraphs)]
    print("\n| Records | MB | Seconds | CPU seconds | Largest process, MB |\n|--:|--:|--:|--:|--:|")
    for count in 0, 300_000, 3_000_000:
        with tempfile.NamedTemporaryFile("w") as file:
            file.writelines(islice(cycle(lines), count))
            file.flush()
            clock, cpu, memory = min(_count(Path(file.name)) for _ in range(3))
            size = Path(file.name).stat().st_size / 1e6
        print(f"| {count:,} | {size:.0f} | {clock:.2f} | {cpu:.2f} | {memory:.0f} |", flush=True)


if __name__ == "__main__":
    sys.path.append(PEER_FOLDER)  # last, as it holds another `tokenizers`
    material.build()
    counting()
    chunking()
