"""The manual's Python examples run as written, and print what the page says they print.

A page's ```python blocks run in order, as one program in an empty folder. A ```text block directly
after one is its exact output. A block fenced ```py is not run.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.serving import serving

ROOT = Path(__file__).parent.parent
EXAMPLE = re.compile(r"^```python\n(.*?)^```\n(?:\s*^```text\n(.*?)^```$)?", re.M | re.S)
PAGES = {
    str(path.relative_to(ROOT)): path.read_text("utf-8")
    for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
}
END_OF_BLOCK = "\x1e"


@pytest.fixture(scope="module")
def address():
    with serving() as server:
        yield server.address


@pytest.mark.parametrize("page", [name for name, text in PAGES.items() if EXAMPLE.search(text)])
def test_examples_print_what_the_page_says(page, address, tmp_path):
    blocks, outputs = zip(*EXAMPLE.findall(PAGES[page]), strict=True)
    program = f"print(end={END_OF_BLOCK!r})\n".join(blocks).replace("127.0.0.1:50051", address)
    done = subprocess.run(
        [sys.executable, "-c", program],
        cwd=tmp_path,
        env={**os.environ, "PYTHONUTF8": "1"},
        capture_output=True,
        encoding="utf-8",
        timeout=300,
    )
    assert done.returncode == 0, done.stderr
    printed = done.stdout.split(END_OF_BLOCK)
    assert [text.rstrip("\n") for text in printed] == [text.rstrip("\n") for text in outputs]


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_to_files(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", PAGES[page], flags=re.S)
    targets = re.findall(r"\]\((?!\w+:|#)([^)#]+)", prose)
    assert [target for target in targets if not ((ROOT / page).parent / target).exists()] == []
