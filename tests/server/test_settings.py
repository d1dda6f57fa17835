import re
from dataclasses import fields
from pathlib import Path

import tokenwire.server
from tokenwire.server.settings import Settings

FLAGS = {field.name.replace("_", "-") for field in fields(Settings)}
DOCS = Path(__file__).parents[2] / "docs"
MANUAL = "".join((DOCS / page).read_text("utf-8") for page in ("operations.md", "monitoring.md"))
# These are flags of vLLM and of SGLang.
OF_UPSTREAMS = {"enable-scale-out", "incremental-streaming-output"}


def test_every_flag_that_a_message_names_exists():
    sources = Path(tokenwire.server.__file__).parent.rglob("*.py")
    named = {flag for path in sources for flag in re.findall(r"--([a-z][a-z-]+)", path.read_text())}
    assert len(named) > 10
    assert named - OF_UPSTREAMS <= FLAGS


def test_the_manual_has_every_flag():
    assert set(re.findall(r"--([a-z][a-z-]+)", MANUAL)) >= FLAGS


def test_the_manual_gives_each_limit_its_default():
    units = {"": 1, "s": 1, "MiB": 2**20}
    rows = re.findall(r"(?m)^\| `--([a-z-]+)` \| ([\d,]+) ?(\w*) \|", MANUAL)
    stated = {flag: int(number.replace(",", "")) * units[unit] for flag, number, unit in rows}
    assert stated == {flag: getattr(Settings, flag.replace("-", "_")) for flag in stated}
    assert {flag for flag in FLAGS if flag.startswith("max-")} - {*stated} == {"max-connection-age"}
