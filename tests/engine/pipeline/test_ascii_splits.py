"""The kernel's shortcut for common split patterns gives the same pieces as the patterns do."""

import json
from random import Random

import pytest

from tests.engine.families import SPLITS, split
from tests.engine.paths import on_general_path
from tests.sweeps import seeds
from tokenwire.engine import Tokenizer, _kernel
from tokenwire.engine._formats import splits
from tokenwire.engine._pipeline.tables.ops import op_tables

UNENDED = splits.O200K.replace(f"{splits.CONTRACTIONS}?", "").replace("{1,3}", "")
WITH_MARKS = splits.QWEN.replace(r"?\p{L}+", r"?[\p{L}\p{M}]+")
KNOWN = [
    *([split(each)] for each in (splits.GPT2, splits.LLAMA3, splits.QWEN, splits.O200K)),
    *([split(each)] for each in (splits.KIMI, UNENDED, WITH_MARKS)),
    [split(splits.LLAMA3, "Removed", invert=True)],
    [*map(split, SPLITS["deepseek-split"])],
]
OTHERS = [
    [split(splits.CL100K)],
    [split(splits.GPT2, "Contiguous")],
    [split(splits.GPT2, "Removed")],
    [split(f"é[a-z ]+|{splits.GPT2}")],
    [split("é*"), split(splits.GPT2)],
    [split("[0-9]"), split(splits.GPT2)],
    [split(splits.LLAMA3.replace("{1,3}", "{1,2}"))],
]
PIECES = [*"aaZsStdmlLrve''  \t\n\n\r/.07", "'re", "'LL", "'ve", "it's", "    ", "1234", ";\n"]
PIECES += ["\n ", "a ", "Tea", "x" * 60, " " * 70, "\n" * 65, "/" * 64, "9" * 66]
OTHER_CHARS = [*"é茶ſ\x00\x0b\x1f\x7f\x85\xa0\u3000٣“", "e\u0301"]


def file_text(stages):
    words = {"type": "Sequence", "pretokenizers": stages}
    return json.dumps({"model": {"type": "WordLevel"}, "pre_tokenizer": words})


def has_shortcut(tokenizer):
    last = op_tables(tokenizer._pipeline.pre_tokenizer)[-1]
    return last.kind == _kernel.SPLIT and bool(last.details[1])


@pytest.mark.parametrize("stages", KNOWN, ids=range(len(KNOWN)))
@pytest.mark.parametrize("seed", seeds(8, quick=1))
def test_the_shortcut_splits_where_the_pattern_does(stages, seed):
    compiled, general = Tokenizer.from_json(file_text(stages)), on_general_path(file_text(stages))
    assert has_shortcut(compiled)
    random = Random(seed)
    for _ in range(300):
        # Drawing from only a few pieces makes each combination of them far more likely.
        pieces = random.sample(PIECES, random.choice([3, 6, len(PIECES)]))
        parts = random.choices(pieces, k=random.choice([1, 3, 40, 150, 400]))
        for _ in range(random.choice([0, 0, 1, 3])):
            parts.insert(random.randint(0, len(parts)), random.choice(OTHER_CHARS))
        text = "".join(parts)
        assert compiled._pipeline.words(text) == general._pipeline.words(text), text


@pytest.mark.parametrize("stages", OTHERS, ids=range(len(OTHERS)))
def test_a_pattern_that_differs_on_ascii_has_no_shortcut(stages):
    assert not has_shortcut(Tokenizer.from_json(file_text(stages)))
