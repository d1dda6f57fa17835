"""Fetches or builds the texts and tokenizers that the benchmarks run on, once.

    python -m benchmarks.material

The prose comes from a package of Debian's, so this needs `apt-get` and `dpkg-deb`.
"""

import html
import json
import re
import shutil
import subprocess
import tempfile
from functools import cache
from pathlib import Path

from benchmarks import texts
from tests.engine.chat.support import TRL
from tests.engine.families import SPLITS, byte_level, family_json, split
from tests.engine.formats.samples import MISTRAL, packaged
from tokenwire.engine import Tokenizer

FOLDER = Path(__file__).parents[1] / ".tools" / "material"
_LANGUAGES = {
    "English": "en-US",
    "Chinese": "zh-CN",
    "Japanese": "ja-JP",
    "Russian": "ru-RU",
    "Arabic": "ar-MA",
    "German": "de-DE",
    "Vietnamese": "vi-VN",
    "Spanish": "es-ES",
}
TEXTS = [FOLDER / f"{name}.txt" for name in ("English", "code", *list(_LANGUAGES)[1:])]
_FAMILIES = "gpt2", "llama3", "llama4", "qwen", "deepseek-style", "smollm2", "gemma-style"
TOKENIZERS = [
    FOLDER / f"{name}.json" for name in (*_FAMILIES, "mistral", "bert", "t5", "xlm-roberta")
]
# For each model folder, its vocabulary, its template and its config.
CHAT_MODELS = {
    "qwen3": ("qwen", "qwen3", {"eos_token": "<|im_end|>"}),
    "mistral-chat": ("mistral", "mistral_large_4", {"bos_token": "<s>", "eos_token": "</s>"}),
}


def _handbook() -> dict[str, str]:
    """The Debian Administrator's Handbook, without what a translation has left in English."""
    with tempfile.TemporaryDirectory() as scratch:
        # Lists of its own, which a new machine lacks and only root may fetch to the usual place.
        apt = ["apt-get", "-qq", "-o", f"Dir::State::Lists={scratch}", "-o", "Dir::Cache=."]
        for command in ["update"], ["download", "debian-handbook"]:
            subprocess.run([*apt, *command], cwd=scratch, check=True)
        subprocess.run(["dpkg-deb", "-x", *Path(scratch).glob("*.deb"), scratch], check=True)
        root = Path(scratch, "usr/share/doc/debian-handbook/html")
        books = {name: _paragraphs(root / code) for name, code in _LANGUAGES.items()}
    english = set(books["English"])
    return {
        name: "\n\n".join(each for each in book if name == "English" or each not in english)
        for name, book in books.items()
    }


def _paragraphs(folder: Path) -> list[str]:
    pages = "".join(page.read_text("utf-8") for page in sorted(folder.glob("*.html")))
    found = re.findall(r'(?s)<div class="para">(.*?)</div>', pages)
    return [" ".join(html.unescape(re.sub(r"<[^>]*>", "", each)).split()) for each in found]


@cache
def _mistral() -> str:
    """Laid out as the Hub's file is."""
    spec = json.loads(Tokenizer.from_file(packaged(*MISTRAL, "tokenizer.model.v1")).to_json())
    words = {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "first", "split": False}
    return json.dumps(spec | {"normalizer": None, "pre_tokenizer": words})


def _gemma_style() -> str:
    """No split into words, and thousands of added tokens, among them every run of white space."""
    runs = [char * count for char in "\n\t▁" for count in range(1 + (char == "▁"), 32)]
    base = Tokenizer.from_json(_mistral())
    spec = json.loads(base.add_tokens([*runs, *(f"<unused{n}>" for n in range(6000))]).to_json())
    spaces = {"pattern": {"String": " "}}
    return json.dumps(
        spec
        | {
            "added_tokens": [token | {"normalized": False} for token in spec["added_tokens"]],
            "normalizer": {"type": "Replace", **spaces, "content": "▁"},
            "pre_tokenizer": split("", "MergedWithPrevious") | spaces,
        }
    )


def _deepseek_style() -> str:
    """Three splits in a row, on Qwen's vocabulary."""
    stages = [*map(split, SPLITS["deepseek-split"]), byte_level()]
    words = {"type": "Sequence", "pretokenizers": stages}
    return json.dumps(
        json.loads(family_json("qwen")) | {"normalizer": None, "pre_tokenizer": words}
    )


def build() -> None:
    FOLDER.mkdir(parents=True, exist_ok=True)
    if not all(map(Path.exists, TEXTS)):
        for name, text in (_handbook() | {"code": texts.read(None)}).items():
            (FOLDER / f"{name}.txt").write_text(text, "utf-8")
    makers = {"mistral": _mistral, "gemma-style": _gemma_style, "deepseek-style": _deepseek_style}
    for path in TOKENIZERS:
        if not path.exists():
            text = makers[path.stem]() if path.stem in makers else family_json(path.stem)
            # As `tokenizers` saves it, since a file's layout counts in the time to load it.
            path.write_text(json.dumps(json.loads(text), ensure_ascii=False, indent=2), "utf-8")
    for name, (vocabulary, template, config) in CHAT_MODELS.items():
        (folder := FOLDER / name).mkdir(exist_ok=True)
        shutil.copy(FOLDER / f"{vocabulary}.json", folder / "tokenizer.json")
        shutil.copy(TRL[template], folder / "chat_template.jinja")
        (folder / "tokenizer_config.json").write_text(json.dumps(config))


if __name__ == "__main__":
    build()
    print(f"The texts and tokenizers are in {FOLDER}")
