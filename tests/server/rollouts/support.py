"""An agent that talks to a rollout in any of the three APIs."""

import secrets
import time

from tests.episodes import Sampled
from tests.server.frontend.support import CHAT, EOS, HI, MESSAGES, OFFERED, THINK, answer
from tests.web import ask

# The vocabulary has "Tea" as one token, which the model never samples.
TEA = [THINK, "T", "ea 🍵", EOS]
RETRY = {"x-stainless-retry-count": "1"}


class Agent:
    def __init__(self, server, path=CHAT, id=None, **fields):
        self.server, self.path, self.messages = server, path, [*HI]
        self.url = f"/rollouts/{id or secrets.token_hex(4)}"
        self.fields = {"under": self.url, "tools": OFFERED[path]} | fields

    def ask(self, **fields):
        """Return the response, and leave the conversation as it is."""
        return answer(self.server, self.path, self.messages, **self.fields | fields)

    def turn(self, **fields):
        """Add the reply without its reasoning, and then each call's result or another question."""
        response = self.ask(**fields)
        if self.path == CHAT:
            message = response["choices"][0]["message"]
            ids = [call["id"] for call in message.get("tool_calls", ())]
            echo = [message | {"role": "assistant", "reasoning_content": None}]
            results = [{"role": "tool", "tool_call_id": id, "content": "Done"} for id in ids]
        elif self.path == MESSAGES:
            blocks = [block for block in response["content"] if block["type"] != "thinking"]
            echo = [{"role": "assistant", "content": blocks}]
            ids = [block["id"] for block in blocks if "id" in block]
            listed = [{"type": "tool_result", "tool_use_id": id, "content": "Done"} for id in ids]
            results = [{"role": "user", "content": listed}] * bool(ids)
        else:
            echo = [item for item in response["output"] if item["type"] != "reasoning"]
            ids = [item["call_id"] for item in echo if "call_id" in item]
            results = [
                {"type": "function_call_output", "call_id": id, "output": "Done"} for id in ids
            ]
        self.messages = [*self.messages, *echo, *(results or [{"role": "user", "content": "More"}])]
        return response

    def rollout(self):
        status, body, _ = ask(self.server.address, self.url)
        assert status == 200, body
        return body


def generation(run, tokenizer):
    """Return what the scripted upstream sampled, with the logprobs that it gave."""
    logprobs = []
    for count in range(1, len(run.sent) + 1):
        is_inside = tokenizer.decode(run.sent[:count]).endswith("\ufffd")
        logprobs.append(None if is_inside and run.api == "llama.cpp" else -count)
    return Sampled(run.prompt_ids, run.sent, logprobs)


def marked(sample, tokenizer):
    """Return a sample's text from its first reply on, with « and » around what is trained."""
    text, was_trained = "", 0
    for id, is_trained in zip(sample["input_ids"], sample["loss_mask"], strict=True):
        text += "»«"[is_trained] * (is_trained != was_trained)
        text += tokenizer.decode([id], skip_special_tokens=False)
        was_trained = is_trained
    return (text + "»" * was_trained).partition("Hi<|im_end|>\n<|im_start|>assistant\n")[2]


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)
