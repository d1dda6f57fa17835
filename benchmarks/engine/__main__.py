"""Times text to ids beside the peers, prints tables, and draws a chart.

Each figure is the best of three fresh processes. A dash is an engine that refuses the tokenizer or
gives ids other than those of tokenizers 0.23.3.
"""

import argparse
from collections import defaultdict
from pathlib import Path

from huggingface_hub import hf_hub_download

from benchmarks.engine import chart, trial
from benchmarks.engine.contenders import ALL, OURS, REFERENCE

_ROUNDS = 3
_DEFAULT_TOKENIZERS = [
    "openai-community/gpt2",
    "HuggingFaceTB/SmolLM2-135M-Instruct",
    "google-bert/bert-base-uncased",
    "google-t5/t5-small",
]


def _row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def _heading(*cells: str) -> None:
    print()
    _row(*cells)
    _row(*("---" for _ in cells))


def _trials(tokenizer: Path, files: list[Path | None]) -> dict[str, list[trial.Trial]]:
    """The engines take turns, so that a slow spell of the machine falls on them all."""
    trials: dict[str, list[trial.Trial]] = {engine: [] for engine in ALL}
    for _ in range(_ROUNDS):
        for engine in list(trials):
            if result := trial.run(engine, tokenizer, files):
                trials[engine].append(result)
            else:
                del trials[engine]
    return trials


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.engine", description=__doc__)
    parser.add_argument("text", nargs="*", type=Path, help="default: Python's library source")
    parser.add_argument("--tokenizer", action="append", help="a tokenizer.json or a Hub id")
    parser.add_argument("--chart", type=Path, default=Path("build/speed.svg"))
    arguments = parser.parse_args()
    files = arguments.text or [None]

    speeds: dict[str, dict[str, dict[str, float]]] = defaultdict(dict)
    loads = []
    _heading("Tokenizer", "Text", *ALL)
    for source in arguments.tokenizer or _DEFAULT_TOKENIZERS:
        is_file, name = Path(source).is_file(), Path(source).name.removesuffix(".json")
        trials = _trials(
            Path(source if is_file else hf_hub_download(source, "tokenizer.json")), files
        )
        for index, file in enumerate(files):
            _, right_ids = trials[REFERENCE][0].passes[index]
            text = file.stem if file else "Python source"
            cell = speeds[text][name] = {
                engine: max(each.passes[index][0] for each in results)
                for engine, results in trials.items()
                if all(each.passes[index][1] == right_ids for each in results)
            }
            figures = (cell.get(engine) for engine in ALL)
            _row(name, text, *(f"{x:.{int(x < 10)}f}" if x else "-" for x in figures))
        best = (min(trials[engine]) for engine in (REFERENCE, OURS))
        loads.append([name, *(f"{b.load_seconds:.2f} s, {b.megabytes_held:.0f} MB" for b in best)])

    _heading("Loading", REFERENCE, OURS)
    for cells in loads:
        _row(*cells)
    arguments.chart.parent.mkdir(parents=True, exist_ok=True)
    arguments.chart.write_text(chart.draw(speeds))
    print(f"\nThe chart is in {arguments.chart}")


if __name__ == "__main__":
    main()
