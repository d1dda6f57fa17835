"""The patterns and special tokens of the published tiktoken vocabularies.

A tiktoken file holds neither, so they are recorded here as each publisher's code defines them.
"""

from collections.abc import Mapping
from typing import NamedTuple

from tokenwire.engine._formats import splits


class PublishedSettings(NamedTuple):
    """The settings that belong to one tiktoken vocabulary."""

    pattern: str
    special_tokens: Mapping[str, int]
    bos: str | None = None
    # The tokens that end a generation. The first is the `eos_token`.
    ends: tuple[str, ...] = ("<|endoftext|>",)

    def roles(self) -> dict[str, str]:
        """Return the `eos_token`, and the `bos_token` if there is one, by role."""
        return {"eos_token": self.ends[0]} | ({"bos_token": self.bos} if self.bos else {})


def _from(first: int, *names: str) -> dict[str, int]:
    """Number tokens from `first` on: `_from(5, "a", "b")` is `{"<|a|>": 5, "<|b|>": 6}`."""
    return {f"<|{name}|>": id for id, name in enumerate(names, first)}


def _reserved(use: str, start: int, end: int) -> list[str]:
    return [f"{use}reserved_special_token_{number}" for number in range(start, end)]


_R50K = PublishedSettings(splits.GPT2, _from(50256, "endoftext"))
_CL100K = _from(100257, "endoftext", "fim_prefix", "fim_middle", "fim_suffix")
_LLAMA3 = _from(
    128000,
    *("begin_of_text", "end_of_text", *_reserved("", 0, 2), "finetune_right_pad_id", "step_id"),
    *("start_header_id", "end_header_id", "eom_id", "eot_id", "python_tag", "image"),
    *_reserved("", 2, 246),
)
_LLAMA4 = _from(
    200000,
    *("begin_of_text", "end_of_text", "fim_prefix", "fim_middle", "fim_suffix"),
    *("header_start", "header_end", "eom", "eot", "step", *_reserved("text_post_train_", 0, 6)),
    *("python_start", "python_end", "finetune_right_pad", *_reserved("text_post_train_", 8, 69)),
    *("image_start", "image_end", *_reserved("vision_", 0, 2)),
    *("tile_x_separator", "tile_y_separator", *_reserved("vision_", 2, 6)),
    *("image", *_reserved("vision_", 6, 7), "patch", *_reserved("vision_", 7, 1048)),
    *(*_reserved("reasoning_", 0, 8), "reasoning_thinking_start", "reasoning_thinking_end"),
    *_reserved("", 0, 904),
)
_QWEN = _from(151643, "endoftext", "im_start", "im_end", *(f"extra_{n}" for n in range(205)))
# Each Kimi model renames some of these tokens in its own config.
_KIMI = _from(163584, *(f"reserved_token_{id}" for id in range(163584, 163840)))

# Each key is the first half of a file's SHA-256. The first two files are r50k and p50k.
PUBLISHED = {
    "306cd27f03c1a714eca7108e03d66b7d": _R50K,
    "94b5ca7dff4d00767bc256fdd1b27e5b": _R50K,
    "223921b76ee99bde995b7ff738513eef": PublishedSettings(
        splits.CL100K, _CL100K | _from(100276, "endofprompt")
    ),
    "446a9538cb6c348e3516120d7c08b09f": PublishedSettings(
        splits.O200K, _from(199999, "endoftext") | _from(200018, "endofprompt")
    ),
    "82e9d31979e92ab929cd544440f129d9": PublishedSettings(
        splits.LLAMA3, _LLAMA3, "<|begin_of_text|>", ("<|end_of_text|>", "<|eom_id|>", "<|eot_id|>")
    ),
    "d0bdbaf59b0762c8c807617e2d8ea514": PublishedSettings(
        splits.O200K, _LLAMA4, "<|begin_of_text|>", ("<|end_of_text|>", "<|eom|>", "<|eot|>")
    ),
    "b2b1b8dfb5cc5f024bafc373121c6aba": PublishedSettings(
        splits.QWEN, _QWEN, ends=("<|endoftext|>", "<|im_end|>")
    ),
    "b6c497a7469b33ced9c38afb1ad6e47f": PublishedSettings(splits.KIMI, _KIMI),
}
