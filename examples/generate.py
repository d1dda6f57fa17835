"""SmolLM2-135M-Instruct answers a question, with Tokenwire on both sides of the model.

    pip install numpy safetensors ml_dtypes
    tokenwire serve --tokenizer HuggingFaceTB/SmolLM2-135M-Instruct &
    python examples/generate.py "List the planets in order, as a numbered list." --stop "5."

`main` is the part to copy: it never sees a token's text. The model below it knows only ids, and
stands in for your inference engine.
"""

import argparse
import json
import sys
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import ml_dtypes  # noqa: F401  (It gives NumPy the bfloat16 that the weights are stored in.)
import numpy as np
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file

from tokenwire.client import Client

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def main() -> None:
    """Encode the question, and print the model's reply as it is generated."""
    parser = argparse.ArgumentParser(description=f"Ask {MODEL} a question.")
    parser.add_argument("question")
    parser.add_argument("--stop", action="append", default=[], help="stop before this text")
    parser.add_argument("--max-tokens", type=int, default=200)
    parser.add_argument("--server", default="127.0.0.1:50051")
    args = parser.parse_args()

    with Client(args.server, tokenizer=MODEL) as client:
        messages = [{"role": "user", "content": args.question}]
        prompt = client.encode_chat(messages).ids
        eos_ids = client.get_tokenizer().eos_ids
        with client.decode_stream(
            prompt_ids=prompt, stop_strings=args.stop, stop_ids=eos_ids
        ) as stream:
            for token in islice(Llama(MODEL).generate(prompt), args.max_tokens):
                print(stream.step(token), end="", flush=True)
                if stream.finish:
                    break
            else:
                print(stream.close(), end="", flush=True)
            print(f"\n{stream.finish}", file=sys.stderr)


class Llama:
    """Greedy decoding of a Llama-style model with tied embeddings, in NumPy."""

    def __init__(self, repository: str) -> None:
        self.config = json.loads(Path(hf_hub_download(repository, "config.json")).read_bytes())
        stored = load_file(hf_hub_download(repository, "model.safetensors"))
        self.weights = {
            name.removeprefix("model.").removesuffix(".weight"): weight.astype(np.float32)
            for name, weight in stored.items()
        }
        self.head_size = self.config["hidden_size"] // self.config["num_attention_heads"]

    def generate(self, prompt: list[int]) -> Iterator[int]:
        """Yield the most likely next id, for as long as the caller asks for more."""
        embeddings = self.weights["embed_tokens"]
        cache: dict[str, np.ndarray] = {}
        ids, seen = prompt, 0
        while True:
            x, positions = embeddings[ids], np.arange(seen, seen + len(ids))
            for layer in (f"layers.{n}" for n in range(self.config["num_hidden_layers"])):
                x += self.attend(self.norm(x, f"{layer}.input_layernorm"), layer, positions, cache)
                x += self.feed_forward(self.norm(x, f"{layer}.post_attention_layernorm"), layer)
            seen += len(ids)
            ids = [int(np.argmax(embeddings @ self.norm(x[-1], "norm")))]
            yield ids[0]

    def norm(self, x: np.ndarray, name: str) -> np.ndarray:
        """Apply the RMS normalization with this name."""
        mean_square = np.mean(x * x, axis=-1, keepdims=True)
        return x / np.sqrt(mean_square + self.config["rms_norm_eps"]) * self.weights[name]

    def project(self, x: np.ndarray, name: str) -> np.ndarray:
        """Apply the linear layer with this name."""
        return x @ self.weights[f"{name}_proj"].T

    def feed_forward(self, x: np.ndarray, layer: str) -> np.ndarray:
        """Apply a layer's SwiGLU network."""
        gate, up = self.project(x, f"{layer}.mlp.gate"), self.project(x, f"{layer}.mlp.up")
        return self.project(gate * (1 + np.tanh(gate / 2)) / 2 * up, f"{layer}.mlp.down")

    def attend(
        self, x: np.ndarray, layer: str, positions: np.ndarray, cache: dict[str, np.ndarray]
    ) -> np.ndarray:
        """Apply a layer's causal self-attention, and add the new keys and values to `cache`."""
        # Each is (key-value head, query head that shares it, position, feature).
        shape = len(x), self.config["num_key_value_heads"], -1, self.head_size
        query, key, value = (
            self.project(x, f"{layer}.self_attn.{name}").reshape(shape).transpose(1, 2, 0, 3)
            for name in "qkv"
        )
        new = np.stack([self.rotate(key, positions), value])
        cache[layer] = np.concatenate([cache[layer], new], axis=-2) if layer in cache else new
        keys, values = cache[layer]
        scores = self.rotate(query, positions) @ keys.swapaxes(-1, -2) / self.head_size**0.5
        scores[..., positions[:, None] < np.arange(keys.shape[-2])] = -np.inf
        shares = np.exp(scores - scores.max(axis=-1, keepdims=True))
        mixed = shares / shares.sum(axis=-1, keepdims=True) @ values
        return self.project(mixed.transpose(2, 0, 1, 3).reshape(x.shape), f"{layer}.self_attn.o")

    def rotate(self, x: np.ndarray, positions: np.ndarray) -> np.ndarray:
        """Apply rotary position embeddings."""
        rates = self.config["rope_theta"] ** -(np.arange(0, self.head_size, 2) / self.head_size)
        angles = np.outer(positions, rates).astype(np.float32)
        cos, sin = np.cos(angles), np.sin(angles)
        a, b = np.split(x, 2, axis=-1)
        return np.concatenate([a * cos - b * sin, b * cos + a * sin], axis=-1)


if __name__ == "__main__":
    main()
