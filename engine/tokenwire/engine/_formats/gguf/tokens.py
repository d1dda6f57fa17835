"""Finds a GGUF file's added tokens, its tokens with roles, and those that end a generation."""

from array import array
from dataclasses import replace
from typing import Any, TypeVar

from tokenwire.engine._errors import LoadError
from tokenwire.engine._formats.model_config import FolderConfig
from tokenwire.engine._formats.pieces import Pieces, PieceType
from tokenwire.engine._formats.spec_builder import SpecBuilder
from tokenwire.engine._options import AddedToken

_T = TypeVar("_T")

_ROLE_KEYS = {
    "bos": "bos",
    "eos": "eos",
    "unk": "unknown",
    "pad": "padding",
    "mask": "mask",
    "sep": "seperator",  # The format has this misspelling.
}
# Many files name only one of their end tokens, so llama.cpp also recognises these texts.
_END_TOKENS = frozenset(
    {
        *("<|eot_id|>", "<|eom_id|>", "<|eot|>", "<|im_end|>", "<|ifm|im_end|>", "<|end|>"),
        *("<|return|>", "<|call|>", "<|flush|>", "<|calls|>", "<|endoftext|>", "<|end_of_text|>"),
        *("<end_of_turn>", "<end_of_utterance>", "<eos>", "<turn|>", "<|tool_response>", "</s>"),
        *("<EOT>", "_<EOT>", "[EOT]", "[EOS]", "<｜end▁of▁sentence｜>", "[e~["),
    }
)
# These end a generation too, in a file with this `tokenizer.ggml.pre`.
_END_TOKENS_BY_SPLIT = {"flint": ("<|user|>", "<|observation|>")}
# If the vocabulary also has one of the tokens on the right, the token on the left does not end a
# generation. It then only ends a message, or is plain text.
_NOT_AN_END_WITH = {
    "<|end|>": {"<|return|>", "<|flush|>"},
    "</s>": {"<|tool_response>", '<rfl:parameter name="'},
}
# The tokens for filling in the middle of a text, by role. Where a file gives no id for a role,
# llama.cpp looks for one of these texts, and makes the token special.
_FILL_TOKENS = {
    "fim_pre": (
        *("<|fim_prefix|>", "<fim-prefix>", "<fim_prefix>", "<｜fim▁begin｜>", "<PRE>", "▁<PRE>"),
        *("<|code_prefix|>", "<|prefix|>", "<|plamo:fim_prefix|>"),
    ),
    "fim_suf": (
        *("<|fim_suffix|>", "<fim-suffix>", "<fim_suffix>", "<｜fim▁hole｜>", "<SUF>", "▁<SUF>"),
        *("<|code_suffix|>", "<|suffix|>", "<|plamo:fim_suffix|>"),
    ),
    "fim_mid": (
        *("<|fim_middle|>", "<fim-middle>", "<fim_middle>", "<｜fim▁end｜>", "<MID>", "▁<MID>"),
        *("<|code_middle|>", "<|middle|>", "<|plamo:fim_middle|>"),
    ),
    "fim_pad": ("<|fim_pad|>", "<fim-pad>", "<fim_pad>", "<PAD>", "[PAD]"),
    "fim_rep": ("<|fim_repo|>", "<|repo_name|>", "<fim-repo>", "<REPO>", "<reponame>"),
    "fim_sep": ("<|file_sep|>", "<|plamo:file_separator|>"),
}
_OLD_FILL_KEYS = {"fim_pre": "prefix", "fim_suf": "suffix", "fim_mid": "middle"}
# A model that writes one of these has finished filling in.
_FILL_ENDS = "fim_pad", "fim_rep", "fim_sep"
# GGUF cannot say that a token absorbs the whitespace beside it. llama.cpp decides that by whether
# these keys contain these texts.
_STRIPPING_RIGHT = "general.name", ("phi-3", "phi3")
_NEVER_STRIPPING = "<unk>", "<s>", "<|endoftext|>"
_MASK_STRIPS_LEFT = (
    ("tokenizer.ggml.pre", ("jina-v2-de", "jina-v2-es", "jina-v2-code")),
    ("general.architecture", ("nomic-bert-moe", "jina-bert-v3")),
    ("general.name", ("modern-bert",)),
)


class GgufTokens:
    """The vocabulary of a GGUF file, and its other settings under `tokenizer.ggml`."""

    def __init__(self, metadata: dict[str, Any]) -> None:
        self._metadata = metadata
        texts: list[str] = self.get("tokens", [])
        if not texts:
            raise LoadError("it holds no vocabulary; if the model is in parts, give the first")
        scores = self._column("scores", "fi", len(texts), 0)
        self.pieces = Pieces(texts, scores, self._column("token_type", "i", len(texts), 1))
        present = set(texts)
        known_ends, known_fills = self._ends_by_text(present), self._fills_by_text(present)
        turn_ends = {*known_ends, self._by_key("eot"), self._by_key("eom")} - {""}
        fill_ends = (known_fills.get(role) or self._by_key(role) for role in _FILL_ENDS)
        # The tokens that end a generation, and those that are special whatever their type is.
        self.ends = sorted(turn_ends.union(fill_ends) - {""})
        self._special = turn_ends.union(known_fills.values())

    def get(self, name: str, default: _T) -> _T:
        """Return the value of `tokenizer.ggml.NAME`, which must have the type of `default`."""
        value = self._metadata.get(f"tokenizer.ggml.{name}", default)
        if not isinstance(value, type(default)):
            raise LoadError(f"tokenizer.ggml.{name} must be a {type(default).__name__}")
        return value

    def _column(self, name: str, codes: str, size: int, default: int) -> list[Any]:
        """Return an array with a number for each token. `codes` lists the allowed type codes."""
        values = self.get(name, array("i", [default]) * size)
        if values.typecode not in codes or len(values) < size:
            raise LoadError(f"tokenizer.ggml.{name} must hold a 32-bit number for each token")
        return values[:size].tolist()

    def _by_key(self, name: str, default: int = -1) -> str:
        """Return the token whose id is in `tokenizer.ggml.NAME_token_id`, or else ""."""
        id = self.get(f"{name}_token_id", default)
        return self.pieces.texts[id] if 0 <= id < len(self.pieces.texts) else ""

    def _ends_by_text(self, present: set[str]) -> list[str]:
        found = present & _END_TOKENS.union(_END_TOKENS_BY_SPLIT.get(self.get("pre", ""), ()))
        return [text for text in found if present.isdisjoint(_NOT_AN_END_WITH.get(text, ()))]

    def _fills_by_text(self, present: set[str]) -> dict[str, str]:
        """Find the token for each role in `_FILL_TOKENS` that the file gives no id for."""
        return {
            role: found
            for role, texts in _FILL_TOKENS.items()
            if not (self._by_key(role) or self._by_key(_OLD_FILL_KEYS.get(role, role)))
            and (found := next((text for text in texts if text in present), ""))
        }

    def _contains(self, key: str, parts: tuple[str, ...]) -> bool:
        """Return whether the value of a key, in lowercase, contains one of `parts`."""
        return any(part in str(self._metadata.get(key)).lower() for part in parts)

    def spec_builder(self, folder: FolderConfig, **usual_ids: int) -> SpecBuilder:
        """Return a builder that has the file's tokens, added tokens and roles.

        `usual_ids` gives the default id for a role, such as `bos=1`, in case the file has none.
        """
        pieces = self.pieces
        named = {
            role: self._by_key(key, usual_ids.get(role, -1)) for role, key in _ROLE_KEYS.items()
        }
        if "cls" in usual_ids:
            named["cls"] = named.pop("bos") or self._by_key("cls", usual_ids["cls"])
        special = {*pieces.texts_of(PieceType.UNKNOWN, PieceType.CONTROL), *self._special}
        strips = self._contains(*_STRIPPING_RIGHT)
        added = {
            text: AddedToken(
                text,
                special=text in special,
                rstrip=strips and text not in _NEVER_STRIPPING,
                normalized=False,
            )
            for text in (*special, *pieces.texts_of(PieceType.USER_DEFINED))
        }
        if any(self._contains(*each) for each in _MASK_STRIPS_LEFT):
            for mask in added.keys() & {"<mask>", "[MASK]"}:
                added[mask] = replace(added[mask], lstrip=True)
        # A role makes its token special. So an ordinary token does not get the role of padding,
        # mask or unknown, which would change how text is encoded.
        roles = {
            f"{role}_token": text
            for role, text in named.items()
            if text in added or (text and role not in ("pad", "mask", "unk"))
        }
        return SpecBuilder(pieces.texts, folder, added=added.values(), roles=roles)
