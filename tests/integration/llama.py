"""A real llama-server, which runs SmolLM2 with its real weights."""

import asyncio
import json
import subprocess
from contextlib import contextmanager, suppress

from tests.integration.frontend import smollm2_gguf, unanswered_chat, user
from tests.serving import free_address, until
from tests.web import ask

SLOTS, SLOT_LENGTH = 2, 2048
# With both end ids banned, only a limit or a hang-up ends a reply.
ENDLESS = {"logit_bias": {"0": -100, "2": -100}}


@contextmanager
def llama_serving():
    """Run llama-server so that a request always gets the same reply, and yield its address."""
    address = free_address()
    host, port = address.split(":")
    command = ["llama-server", "--model", smollm2_gguf(), "--host", host, "--port", port]
    command += ["--parallel", str(SLOTS), "--ctx-size", str(SLOTS * SLOT_LENGTH)]
    command += ["--threads", "1", "--slots", "--offline"]
    # Logprobs change in their second decimal place with how much of the prompt was in the cache.
    command += ["--seed", "0", "--no-cache-prompt"]

    def is_ready():
        assert process.poll() is None, "llama-server did not start"
        with suppress(OSError):
            return ask(address, "/health").status == 200
        return False

    with subprocess.Popen(command) as process:
        try:
            asyncio.run(until(is_ready))
            yield address
        finally:
            process.kill()


def direct(llama, path, body=None):
    """Ask llama-server itself, and return the JSON of its response."""
    return json.loads(ask(llama, path, body).body)


def generated(slot):
    """Return how many ids a slot has generated for its latest request."""
    return slot["next_token"][0]["n_decoded"]


async def assert_a_hang_up_stops_it(llama, client, streamed, pause=0.02):
    """Hang up on the client's server during a long reply, which llama-server must not finish.

    After the hang-up, llama-server is asked for its slots with `pause` seconds between requests.
    """

    def busy_slots():
        return [slot for slot in direct(llama, "/slots") if slot["is_processing"]]

    await until(lambda: not busy_slots())
    request = {"messages": user("Tell a story."), "stream": streamed, "max_tokens": 1500}
    with unanswered_chat(client, **request, **ENDLESS):
        await until(lambda: any(generated(slot) > 20 for slot in busy_slots()))
        [slot] = busy_slots()
    async with asyncio.timeout(60):
        while busy_slots():  # noqa: ASYNC110
            await asyncio.sleep(pause)
    assert generated(slot) <= generated(direct(llama, "/slots")[slot["id"]]) < 1500
