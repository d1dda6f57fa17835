"""What the README tells a newcomer to type works, on a fresh copy and with a real model."""

import asyncio
import os
import re
import shlex
import signal
import subprocess

from tests.integration.checkout import ROOT, copy_of_checkout
from tests.serving import free_address, is_serving, serving, until
from tests.test_docs import PAGES, assert_examples_print_what_it_says, replacing
from tests.web import ask

FIRST_COMMANDS, SERVE = re.findall(r"(?ms)^```sh\n(.*?)^```", PAGES["README.md"])
RUN, TEST = (shlex.split(line, comments=True) for line in FIRST_COMMANDS.splitlines())


def test_the_first_command_installs_and_serves_the_playground(tmp_path):
    address, web = free_address(), free_address()
    env = {name: value for name, value in os.environ.items() if name not in ("VENV", "MAKEFLAGS")}
    env |= {"TOKENWIRE_LISTEN": address, "TOKENWIRE_HTTP_LISTEN": web}
    folder = copy_of_checkout(tmp_path)

    def is_ready():
        assert make.poll() is None, "it exited"
        return is_serving(address)

    subprocess.run(["make", ".venv/has-tokenwire"], cwd=folder, env=env, check=True)
    with subprocess.Popen(RUN, cwd=folder, env=env, start_new_session=True) as make:
        try:
            asyncio.run(until(is_ready))
            assert b"playground" in ask(web, "/").body
        finally:
            os.killpg(make.pid, signal.SIGINT)


def test_the_second_command_is_one_that_ci_runs():
    assert shlex.join(TEST) in (ROOT / ".ci/run").read_text().splitlines()


def test_the_examples_print_what_it_says(llama, tmp_path, monkeypatch):
    addressed = replacing({"127.0.0.1:8000": free_address(), "127.0.0.1:8080": llama})
    _, _, *flags = shlex.split(addressed(SERVE).replace("\\\n", ""))
    monkeypatch.chdir(tmp_path)
    with serving(*flags, http=False):
        assert_examples_print_what_it_says("README.md", addressed, tmp_path)
