"""vLLM's own Rust renderer, `vllm-rs render`, on loopback."""

import contextlib
import os
import subprocess
import time

from tests.serving import Server, free_address
from tests.web import ask


def as_model(folder):
    """Give a folder of a tokenizer's files the config.json that vLLM needs."""
    (folder / "config.json").write_text('{"model_type": "llama", "vocab_size": 1000000}')
    return folder


@contextlib.contextmanager
def rendering(folder, *flags):
    """Serve a folder under the name `m`."""
    address = free_address()
    host, port = address.split(":")
    command = ["vllm-rs", "render", folder, "--served-model-name", "m", "--language-model-only"]
    command += ["--tool-call-parser", "hermes", "--reasoning-parser", "none"]
    command += ["--host", host, "--port", port, *flags]
    env = {"VLLM_NO_USAGE_STATS": "1", "HF_HUB_OFFLINE": "1", "VLLM_LOGGING_LEVEL": "ERROR"}
    with subprocess.Popen(command, env=os.environ | env, stdout=subprocess.DEVNULL) as process:
        try:
            while not _is_up(address):
                assert process.poll() is None, "vllm-rs did not start"
                time.sleep(0.05)
            yield Server(address, process)
        finally:
            process.kill()


def _is_up(address):
    with contextlib.suppress(OSError):
        return ask(address, "/health").status == 200
    return False
