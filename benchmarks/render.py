"""Times the chat render route beside `vllm-rs render`, over HTTP/1.1 on loopback.

    python -m benchmarks.render [TEXT] [--model SOURCE] [--template FILE]

Each figure is the CPU time of a whole server for one request, the best of several rounds that the
two take in turn. No new conversation shares a message with another. The growing one gains four
messages with each request.
"""

import argparse
import contextlib
import itertools
import json
import tempfile
from http.client import HTTPConnection
from pathlib import Path

import transformers

from benchmarks import texts
from benchmarks.chat import TOOLS, agent
from benchmarks.usage import cpu_seconds
from tests.serving import Server, serving
from tests.vllm_renderer import as_model, rendering
from tests.web import RENDER

_ROUNDS = 4
# For each row: its name, the messages in a conversation, and the requests in a round.
_ROWS = ("Tiny", 0, 1000), ("New", 65, 100), ("New", 641, 20), ("Growing", 601, 20)
_MOST_MESSAGES = 700


def body(text: str, count: int, number: int) -> bytes:
    """Return a request. With the same number, more messages only add to the conversation."""
    if not count:
        return json.dumps(
            {"messages": [{"role": "user", "content": f"Count to {number}"}]}
        ).encode()
    start = number * 7919 % (len(text) - 500 * _MOST_MESSAGES)
    messages = agent(text[start : start + 500 * count], count)
    for message in messages:
        # The stretches of text overlap, and a message that came twice would be found in a cache.
        message["content"] = message["content"] and f"{number} {message['content']}"
    for function in (call["function"] for each in messages for call in each.get("tool_calls", ())):
        function["arguments"] = json.dumps(function["arguments"])
    return json.dumps({"messages": messages, "tools": TOOLS}).encode()


def cost(server: Server, bodies: list[bytes]) -> tuple[float, list[int]]:
    """Microseconds for each, and the last one's ids."""
    with contextlib.closing(HTTPConnection(server.address)) as link:
        before = cpu_seconds(server.process.pid)
        for each in bodies:
            link.request("POST", RENDER, each, {"content-type": "application/json"})
            ids = json.loads(link.getresponse().read())["token_ids"]
        return (cpu_seconds(server.process.pid) - before) / len(bodies) * 1e6, ids


def compare(text: str, servers: tuple[Server, Server]) -> None:
    print("| Chat | Tokens | Tokenwire | `vllm-rs` | Ratio | Same ids |\n|---|--:|--:|--:|--:|---|")
    numbers = itertools.count()
    for name, count, many in _ROWS:
        rounds = []
        for _ in range(_ROUNDS):
            if name == "Growing":
                number = next(numbers)
                bodies = [body(text, count + 4 * step, number) for step in range(many)]
            else:
                bodies = [body(text, count, next(numbers)) for _ in range(many)]
            rounds.append([cost(server, bodies) for server in servers])
        ours, theirs = (min(figure for figure, _ in each) for each in zip(*rounds, strict=True))
        same = "yes" if all(a == b for (_, a), (_, b) in rounds) else "no"
        tokens = len(rounds[-1][0][1])
        figures = f"{tokens:,} | {ours:,.0f} | {theirs:,.0f} | {ours / theirs:.2f}"
        print(f"| {name} | {figures} | {same} |")


def main() -> None:
    parser = argparse.ArgumentParser(prog="make bench-render ARGS=", description=__doc__)
    parser.add_argument("text", nargs="?", type=Path, help="default: Python's library source")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--template", type=Path, help="default: the model's own")
    arguments = parser.parse_args()
    tokenizer = transformers.PreTrainedTokenizerFast.from_pretrained(arguments.model)
    if arguments.template:
        tokenizer.chat_template = arguments.template.read_text("utf-8-sig")
    with tempfile.TemporaryDirectory() as name:
        tokenizer.save_pretrained(name)
        folder = as_model(Path(name))
        with serving("--tokenizer", folder, http=True) as ours, rendering(folder) as theirs:
            compare(texts.read(arguments.text), (ours, theirs))


if __name__ == "__main__":
    main()
