"""vLLM's own Rust server, `vllm-rs serve`, on loopback in front of a scripted engine."""

import contextlib
import os
import shutil
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

from tests.serving import Server, free_address
from tests.vllm_renderer import as_model
from tests.web import ask
from tokenwire.engine import Tokenizer

_TOOLS = Path(__file__).parents[2] / ".tools" / "bin"
_ENV = {
    "VLLM_NO_USAGE_STATS": "1",
    "DO_NOT_TRACK": "1",
    "HF_HUB_OFFLINE": "1",
    "VLLM_LOGGING_LEVEL": "ERROR",
}
_QWEN3_TAGS = "think", "tool_call", "tool_response"


def qwen3_model(source: Path, folder: Path) -> Path:
    """Copy a folder with Qwen3's template to `folder`, and add what `vllm-rs serve` needs.

    Tags such as `<think>` become single tokens, as they are in Qwen3's own vocabulary. vLLM's
    reasoning parser refuses a vocabulary without them.
    """
    shutil.copytree(source, folder, dirs_exist_ok=True)
    tags = [f"<{slash}{name}>" for name in _QWEN3_TAGS for slash in ("", "/")]
    path = folder / "tokenizer.json"
    path.write_text(Tokenizer.from_file(path).add_tokens(tags).to_json(), "utf-8")
    return as_model(folder)


@contextlib.contextmanager
def vllm_serving(
    folder: Path, engine_url: str, *flags: str, max_model_len: int = 131_072
) -> Iterator[Server]:
    """Serve a folder under the name `m`, in front of the gRPC service at `engine_url`.

    The folder needs a config.json, such as `tests.vllm_renderer.as_model` writes.
    """
    address = free_address()
    host, port = address.split(":")
    command = [shutil.which("vllm-rs") or _TOOLS / "vllm-rs", "serve", folder]
    command += ["--host", host, "--port", port, "--served-model-name", "m", "--language-model-only"]
    command += ["--remote-generation-url", engine_url, "--enable-scale-out"]
    command += ["--max-model-len", str(max_model_len), *flags]
    with subprocess.Popen(command, env=os.environ | _ENV, stdout=subprocess.DEVNULL) as process:
        try:
            deadline = time.monotonic() + 120
            while not _is_listening(address):
                if process.poll() is not None or time.monotonic() > deadline:
                    raise RuntimeError("vllm-rs did not start")
                time.sleep(0.05)
            yield Server(address, process)
        finally:
            process.kill()


def _is_listening(address: str) -> bool:
    with contextlib.suppress(OSError):
        return ask(address, "/v1/models").status == 200
    return False
