"""Times loading a file of each format.

    python -m benchmarks.formats [FILE...]

Each figure is CPU time, as the best of three fresh processes.
"""

import argparse
import json
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

from huggingface_hub import snapshot_download

from tests.engine.families import family_json
from tests.engine.formats.samples import MISTRAL, packaged, write_gguf
from tests.engine.tiktoken_files import FILES
from tests.hub import REPOSITORIES
from tokenwire.engine import Tokenizer

_ROUNDS = 3


def _from_hub(name: str, *files: str) -> Path:
    return Path(
        snapshot_download(REPOSITORIES[name], allow_patterns=[*files, "*config.json"]), files[0]
    )


def _usual_files(scratch: Path) -> dict[str, Path]:
    qwen = json.loads(family_json("qwen"))["model"]
    values = {"pre": "qwen2", "merges": qwen["merges"]}
    return {
        "GGUF, Qwen": write_gguf(scratch / "qwen.gguf", "gpt2", list(qwen["vocab"]), **values),
        "SentencePiece BPE, Mistral": packaged(*MISTRAL, "tokenizer.model.v1"),
        "SentencePiece Unigram, T5": _from_hub("t5", "spiece.model"),
        "tiktoken, Llama 3": packaged(*FILES["llama3"]),
        "tekken": packaged(*MISTRAL, "tekken_240911.json"),
        "vocab.txt, BERT": _from_hub("bert", "vocab.txt"),
        "vocab.json, GPT-2": _from_hub("gpt2", "vocab.json", "merges.txt"),
    }


def _load(path: Path) -> float:
    start = time.process_time()
    Tokenizer.from_file(path).encode_ids("tea")
    return time.process_time() - start


def _seconds(path: Path) -> float:
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as process:
        return min(process.map(_load, [path] * _ROUNDS))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.formats", description=__doc__)
    parser.add_argument("file", nargs="*", type=Path, help="default: a real one of each format")
    given = {path.name: path for path in parser.parse_args().file}
    print("| File | Seconds |\n|---|--:|")
    with tempfile.TemporaryDirectory() as scratch:
        for name, path in (given or _usual_files(Path(scratch))).items():
            print(f"| {name} | {_seconds(path):.2f} |", flush=True)


if __name__ == "__main__":
    main()
