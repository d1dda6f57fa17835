"""Runs `tokenwire` as its users do: in a pipe, or on a terminal."""

import contextlib
import os
import pty
import subprocess
from pathlib import Path

import pytest

from tests.serving import TOKENWIRE


@pytest.fixture
def tokenwire(tmp_path):
    def run(*arguments, stdin=b"", status=0):
        done = subprocess.run(
            [TOKENWIRE, *map(str, arguments)], input=stdin, capture_output=True, cwd=tmp_path
        )
        done.stdout, done.stderr = done.stdout.decode(), done.stderr.decode()
        assert done.returncode == status, done.stderr
        assert status != 1 or done.stderr.count("\n") == 1, done.stderr
        return done

    return run


@pytest.fixture
def on_terminal(tmp_path):
    def run(*arguments, **variables):
        screen, device = pty.openpty()
        process = subprocess.Popen(
            [TOKENWIRE, *map(str, arguments)],
            stdout=device,
            stderr=device,
            cwd=tmp_path,
            env=os.environ | {"TERM": "xterm-256color", "NO_COLOR": ""} | variables,
        )
        os.close(device)
        shown = b""
        with contextlib.suppress(OSError):  # how Linux ends a terminal's output
            while chunk := os.read(screen, 4096):
                shown += chunk
        os.close(screen)
        process.wait()
        return shown.decode().replace("\r\n", "\n")

    return run


@pytest.fixture
def shell(tmp_path):
    path = os.pathsep.join([str(Path(TOKENWIRE).parent), os.environ["PATH"]])
    return lambda script: subprocess.check_output(
        ["sh", "-ec", script], cwd=tmp_path, env=os.environ | {"PATH": path}, text=True
    )
