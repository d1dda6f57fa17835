"""Times conversations to ids, beside `apply_chat_template` of transformers.

    python -m benchmarks.chat [TEXT] [--model SOURCE] [--template FILE]

Each figure is CPU time, the best of several rounds that take turns. Every call gets text that the
process has not encoded before, until TEXT runs out.
"""

import argparse
import tempfile
import time
from collections.abc import Callable, Sequence
from functools import partial
from itertools import count
from math import inf
from pathlib import Path
from typing import Any

import transformers

from benchmarks import texts
from tokenwire.engine import Tokenizer

Messages = list[dict[str, Any]]
_MESSAGE_CHARS, _LINE_CHARS = 500, 40
_ROUNDS, _ROUND_CHARS = 5, 20_000
_PATH = {"type": "object", "properties": {"path": {"type": "string", "description": "A file"}}}
TOOLS = [
    {
        "type": "function",
        "function": {"name": f"read_{n}", "description": "Reads", "parameters": _PATH},
    }
    for n in range(8)
]


def talk(text: str, length: int, chars: int = _MESSAGE_CHARS) -> Messages:
    """A user and an assistant in turn."""
    roles = ["user", "assistant"]
    starts = range(0, length * chars, chars)
    return [{"role": roles[n % 2], "content": text[at : at + chars]} for n, at in enumerate(starts)]


def agent(text: str, length: int, chars: int = _MESSAGE_CHARS) -> Messages:
    """After each question, a call, its result and an answer."""
    messages = talk(text, length, chars)
    for n in range(1, length - 1, 4):
        function = {"name": "read_0", "arguments": {"path": f"notes/{n}.txt"}}
        call = {"id": f"call{n:05}", "type": "function", "function": function}
        messages[n] = {"role": "assistant", "content": "", "tool_calls": [call]}
        messages[n + 1] |= {"role": "tool", "tool_call_id": call["id"]}
    return messages


def microseconds(works: Sequence[Callable[[Any], object]], make: Callable[[], Any]) -> list[float]:
    """Return the time that each of the works takes, on a fresh input from `make` for each call."""
    size = len(str(make()))
    best = [inf] * len(works)
    for _ in range(_ROUNDS):
        for index, work in enumerate(works):
            inputs = [make() for _ in range(max(_ROUND_CHARS // size, 1))]
            work(make())  # The work before it has left the CPU's caches cold.
            started = time.process_time()
            for each in inputs:
                work(each)
            best[index] = min(best[index], 1e6 * (time.process_time() - started) / len(inputs))
    return best


def print_row(*cells: object) -> None:
    print(
        "|", " | ".join(f"{c:,.0f}" if isinstance(c, float | int) else str(c) for c in cells), "|"
    )


def time_chats(ours: Tokenizer, theirs: Any, fresh: Callable[[int], str]) -> None:
    forgery, keys = ours.eos_token or next(iter(ours.special_tokens)), count()
    names = "transformers", "Unsanitized", "`encode_chat`", "Forged", "New shape", "Spans"
    print_row("Chat", "Tokens", *names)
    print("|---" + "|--:" * (len(names) + 1) + "|")
    chats = [("One message", talk, 1, None), ("Talk", talk, 65, None), ("Agent", agent, 65, TOOLS)]
    for name, make, length, tools in chats:
        encode = partial(ours.encode_chat, tools=tools)

        def pair(make: Any = make, length: int = length) -> tuple[Messages, Messages]:
            messages = make(fresh(length * _MESSAGE_CHARS), length)
            return messages, [each | {"content": each["content"] + forgery} for each in messages]

        apply = partial(theirs.apply_chat_template, tools=tools, add_generation_prompt=True)
        works = [
            partial(_on, 0, apply),
            partial(_on, 0, partial(encode, sanitize_control_tokens=False)),
            partial(_on, 0, encode),
            partial(_on, 1, encode),
            # A keyword is part of a conversation's shape, though the template never reads this one.
            lambda chat, encode=encode: encode(chat[0], template_kwargs={"unused": next(keys)}),
            partial(_on, 0, partial(ours.render_chat, tools=tools, return_spans=True)),
        ]
        print_row(name, len(encode(pair()[0])), *microseconds(works, pair))


def time_next_turn(ours: Tokenizer, fresh: Callable[[int], str]) -> None:
    def line() -> Messages:
        return [{"role": "user", "content": fresh(_LINE_CHARS)}]

    answered = [*line(), {"role": "assistant", "content": "Red."}]
    prompt = ours.render_chat(answered, add_generation_prompt=False, return_spans=True)
    assert prompt.spans
    closed = prompt.ids[: prompt.spans[1][1]]
    works = [partial(ours.encode_chat, after_ids=ids) for ids in (None, closed, closed[:-1])]
    print(
        "\n| A whole chat | After a closed turn | After a turn that was cut short |\n|--:|--:|--:|"
    )
    print_row(*microseconds(works, line))


def _on(index: int, work: Callable[[Messages], object], pair: Sequence[Messages]) -> None:
    work(pair[index])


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

    text, position = texts.read(arguments.text), 0

    def fresh(length: int) -> str:
        nonlocal position
        position = length if position + length > len(text) else position + length
        return text[position - length : position]

    time_chats(ours, theirs, fresh)
    time_next_turn(ours, fresh)


if __name__ == "__main__":
    main()
