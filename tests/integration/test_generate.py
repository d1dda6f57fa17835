"""The session of docs/chat.md, in which a real model generates through the server."""

import re
import shlex
import subprocess
import sys

from tests.integration.checkout import ROOT
from tests.serving import serving


def test_the_model_says_what_the_manual_shows():
    manual = (ROOT / "docs" / "chat.md").read_text("utf-8")
    found = re.search(r"(?s)\$ tokenwire serve (.*?) &\n\$ python (.*?)\n(.*?)```", manual)
    flags, command, expected = found.groups()
    with serving(*flags.split()) as server:
        words = [sys.executable, *shlex.split(command), "--server", server.address]
        done = subprocess.run(words, cwd=ROOT, text=True, capture_output=True, check=True)
    # The finish goes to standard error, after any download's progress.
    assert f"{done.stdout}\n{done.stderr.splitlines()[-1]}\n" == expected
