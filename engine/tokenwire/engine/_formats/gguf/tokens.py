"""A GGUF file's tokens: which are added, which have a role, and which end a generation."""

from array import array
from dataclasses import replace
from typing import Any, TypeVar

from tokenwire.engine._errors import LoadError
from tokenwire.engine._formats.model_config import Folder
from tokenwire.engine._formats.pieces import Kind, Pieces
from tokenwire.engine._formats.roster import Roster
from tokenwire.engine._options import AddedToken

_T = TypeVar("_T")

_ROLE_KEYS = {
    "bos": "bos",
    "eos": "eos",
    "unk": "unknown",
    "pad": "padding",
    "mask": "mask",
    "sep": "seperator",  # as the format spells it
}
# Many files name one end token of several, so llama.cpp also knows them by their text.
_END_TOKENS = frozenset(
    {
        *("<|eot_id|>", "<|eom_id|>", "<|eot|>", "<|im_end|>", "<|ifm|im_end|>", "<|end|>"),
        *("<|return|>", "<|call|>", "<|flush|>", "<|calls|>", "<|endoftext|>", "<|end_of_text|>"),
        *("<end_of_turn>", "<end_of_utterance>", "<eos>", "<turn|>", "<|tool_response>", "</s>"),
        *("<EOT>", "_<EOT>", "[EOT]", "[EOS]", "<｜end▁of▁sentence｜>", "[e~["),
    }
)
# Beside any of the others, such a token only ends a message, or is plain text.
_NO_END_BESIDE = {"<|end|>": {"<|return|>", "<|flush|>"}, "</s>": {"<|tool_response>"}}
# The format cannot say that a token takes in white space. llama.cpp tells by these keys.
_STRIPPING_RIGHT = "general.name", ("phi-3", "phi3")
_NEVER_STRIPPING = "<unk>", "<s>", "<|endoftext|>"
_MASK_STRIPS_LEFT = (
    ("tokenizer.ggml.pre", ("jina-v2-de", "jina-v2-es", "jina-v2-code")),
    ("general.architecture", ("nomic-bert-moe", "jina-bert-v3")),
    ("general.name", ("modern-bert",)),
)


class Tokens:
    def __init__(self, metadata: dict[str, Any]) -> None:
        self._metadata = metadata
        texts: list[str] = self.get("tokens", [])
        if not texts:
            raise LoadError("it holds no vocabulary; of a model in parts, give the first")
        scores = self._column("scores", "fi", len(texts), 0)
        self.pieces = Pieces(texts, scores, self._column("token_type", "i", len(texts), 1))
        self.ends = self._end_tokens()

    def get(self, name: str, default: _T) -> _T:
        """The value of `tokenizer.ggml.NAME`, which must be of the default's type."""
        value = self._metadata.get(f"tokenizer.ggml.{name}", default)
        if not isinstance(value, type(default)):
            raise LoadError(f"tokenizer.ggml.{name} must be a {type(default).__name__}")
        return value

    def _column(self, name: str, codes: str, size: int, default: int) -> list[Any]:
        values = self.get(name, array("i", [default]) * size)
        if values.typecode not in codes or len(values) < size:
            raise LoadError(f"tokenizer.ggml.{name} must hold a 32-bit number for each token")
        return values[:size].tolist()

    def _by_key(self, name: str, default: int = -1) -> str:
        id = self.get(f"{name}_token_id", default)
        return self.pieces.texts[id] if 0 <= id < len(self.pieces.texts) else ""

    def _end_tokens(self) -> list[str]:
        found = _END_TOKENS.intersection(self.pieces.texts)
        known = (text for text in found if found.isdisjoint(_NO_END_BESIDE.get(text, ())))
        return sorted({*known, self._by_key("eot"), self._by_key("eom")} - {""})

    def _says(self, key: str, parts: tuple[str, ...]) -> bool:
        return any(part in str(self._metadata.get(key)).lower() for part in parts)

    def roster(self, folder: Folder, **usual_ids: int) -> Roster:
        """`usual_ids` are by role, for a file that does not say."""
        pieces = self.pieces
        named = {
            role: self._by_key(key, usual_ids.get(role, -1)) for role, key in _ROLE_KEYS.items()
        }
        if "cls" in usual_ids:
            named["cls"] = named.pop("bos") or self._by_key("cls", usual_ids["cls"])
        special = {*pieces.named(Kind.UNKNOWN, Kind.CONTROL), *self.ends}
        strips = self._says(*_STRIPPING_RIGHT)
        added = {
            text: AddedToken(
                text,
                special=text in special,
                rstrip=strips and text not in _NEVER_STRIPPING,
                normalized=False,
            )
            for text in (*special, *pieces.named(Kind.USER_DEFINED))
        }
        if any(self._says(*each) for each in _MASK_STRIPS_LEFT):
            for mask in added.keys() & {"<mask>", "[MASK]"}:
                added[mask] = replace(added[mask], lstrip=True)
        # A role makes its token special, and an ordinary one that pads must stay as it is.
        roles = {
            f"{role}_token": text
            for role, text in named.items()
            if text in added or (text and role not in ("pad", "mask", "unk"))
        }
        return Roster(pieces.texts, folder, added=added.values(), roles=roles)
