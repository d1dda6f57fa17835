import re
from dataclasses import fields
from pathlib import Path

import tokenwire.server
from tokenwire.server.settings import Settings

FLAGS = {field.name.replace("_", "-") for field in fields(Settings)}
# These are flags of vLLM and of SGLang.
OF_UPSTREAMS = {"enable-scale-out", "incremental-streaming-output"}


def test_every_flag_that_a_message_names_exists():
    sources = Path(tokenwire.server.__file__).parent.rglob("*.py")
    named = {flag for path in sources for flag in re.findall(r"--([a-z][a-z-]+)", path.read_text())}
    assert len(named) > 10
    assert named - OF_UPSTREAMS <= FLAGS


def test_the_manual_has_every_flag():
    manual = (Path(__file__).parents[2] / "docs" / "operations.md").read_text()
    assert set(re.findall(r"--([a-z][a-z-]+)", manual)) >= FLAGS
