"""Times conversations to ids, beside `apply_chat_template` of transformers.

    python -m benchmarks.chat [TEXT] [--model SOURCE] [--template FILE]

Each figure is CPU time, the best of several rounds, with a warm cache of words.
"""

import argparse
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import transformers

from benchmarks import texts
from tokenwire.engine import Tokenizer

Messages = list[dict[str, Any]]
_MESSAGE_CHARS = 500
_ROUNDS, _ROUND_SECONDS = 7, 0.05
_PATH = {"type": "object", "properties": {"path": {"type": "string", "description": "A file"}}}
TOOLS = [
    {
        "type": "function",
        "function": {"name": f"read_{n}", "description": "Reads", "parameters": _PATH},
    }
    for n in range(8)
]


def talk(text: str, count: int) -> Messages:
    """A user and an assistant in turn."""
    roles = ["user", "assistant"]
    starts = range(0, count * _MESSAGE_CHARS, _MESSAGE_CHARS)
    return [
        {"role": roles[n % 2], "content": text[at : at + _MESSAGE_CHARS]}
        for n, at in enumerate(starts)
    ]


def agent(text: str, count: int) -> Messages:
    """After each question, a call, its result and an answer."""
    messages = talk(text, count)
    for n in range(1, count - 1, 4):
        function = {"name": "read_0", "arguments": {"path": f"notes/{n}.txt"}}
        call = {"id": f"call{n:05}", "type": "function", "function": function}
        messages[n] = {"role": "assistant", "content": "", "tool_calls": [call]}
        messages[n + 1] |= {"role": "tool", "tool_call_id": call["id"]}
    return messages


def microseconds(work: Callable[[], object]) -> float:
    def one_round() -> float:
        started, calls = time.process_time(), 0
        while (spent := time.process_time() - started) < _ROUND_SECONDS:
            work()
            calls += 1
        return 1e6 * spent / calls

    return min(one_round() for _ in range(_ROUNDS))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.chat", description=__doc__)
    parser.add_argument("text", nargs="?", type=Path, help="default: Python's library source")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--template", type=Path, help="default: the model's own")
    arguments = parser.parse_args()
    theirs = transformers.PreTrainedTokenizerFast.from_pretrained(arguments.model)
    theirs.model_max_length = 2**30
    if arguments.template:
        theirs.chat_template = arguments.template.read_text("utf-8-sig")
    with tempfile.TemporaryDirectory() as folder:
        theirs.save_pretrained(folder)
        ours = Tokenizer.from_pretrained(folder)

    text, forgery = texts.read(arguments.text), next(iter(ours.special_tokens))
    chats = [("One line", [{"role": "user", "content": "Name a colour."}], None)]
    chats += [("Talk", talk(text, count), None) for count in (65, 641)]
    chats += [("Agent", agent(text, count), TOOLS) for count in (65, 641)]
    columns = (
        "Chat",
        "Tokens",
        "transformers",
        "`encode_chat`",
        "`render_chat`",
        "Sanitized",
        "Spans",
    )
    print("|", " | ".join(columns), "|\n|---" + "|--:" * (len(columns) - 1) + "|")
    for name, messages, tools in chats:
        forged = [*messages[:-1], {"role": "user", "content": messages[-1]["content"] + forgery}]
        works = [
            partial(theirs.apply_chat_template, messages, tools, add_generation_prompt=True),
            partial(ours.encode_chat, messages, tools=tools),
            partial(ours.render_chat, messages, tools=tools),
            partial(ours.encode_chat, forged, tools=tools, sanitize_control_tokens=True),
            partial(ours.render_chat, messages, tools=tools, return_spans=True),
        ]
        figures = len(ours.encode_chat(messages, tools=tools)), *map(microseconds, works)
        print("|", " | ".join([name, *(f"{each:,.0f}" for each in figures)]), "|", flush=True)


if __name__ == "__main__":
    main()
