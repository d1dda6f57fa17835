"""vocab.txt, and vocab.json with merges.txt. A class of `transformers` implies their pipeline."""

import re
from collections.abc import Callable
from typing import Any

from tokenwire.engine import decoders, normalizers, pre_tokenizers, processors
from tokenwire.engine._errors import LoadError
from tokenwire.engine._formats import splits
from tokenwire.engine._formats.files import Files, text_of
from tokenwire.engine._formats.model_config import Folder
from tokenwire.engine._formats.roster import Roster
from tokenwire.engine._options import AddedToken
from tokenwire.engine._spec.spec import Spec
from tokenwire.engine.models import BPE, WordPiece

LIST, MAP, MERGES = "vocab.txt", "vocab.json", "merges.txt"
LIST_OPENING = re.compile(rb"(?:\xef\xbb\xbf)?(?:.*\n)*?\[(?:PAD|UNK|CLS)\]\r?\n")

_END = "<|endoftext|>"
_BERT_ROLES = {
    f"{name}_token": f"[{name.upper()}]" for name in ("unk", "sep", "pad", "cls", "mask")
}
_ROBERTA_ROLES = {
    **{f"{name}_token": f"<{name}>" for name in ("unk", "pad", "mask")},
    "bos_token": "<s>",
    "cls_token": "<s>",
    "eos_token": "</s>",
    "sep_token": "</s>",
}
_CLIP_WORDS = (
    r"<\|startoftext\|>|<\|endoftext\|>|'s|'t|'re|'ve|'m|'ll|'d|\p{L}+|\p{N}|[^\s\p{L}\p{N}]+"
)
_Merges = list[tuple[str, str] | str]


def is_map(document: dict[str, Any]) -> bool:
    return bool(document) and all(type(id) is int for id in document.values())


def read_list(files: Files, folder: Folder) -> Spec:
    build = folder.one_of(_WORD_PIECE_CLASSES, LIST)
    return build(_lines(text_of(files.content)), folder)


def read_map(vocab: dict[str, int], files: Files, folder: Folder) -> Spec:
    build = folder.one_of(_BPE_CLASSES, MAP)
    if MERGES not in files.beside:
        raise LoadError(f"it needs its {MERGES} beside it")
    try:
        merges = list(filter(None, _lines(text_of(files.beside[MERGES]))))
    except LoadError as error:
        raise LoadError(f"{MERGES}: {error}") from None
    tokens = [""] * (2 * len(vocab))
    for text, id in vocab.items():
        if not 0 <= id < len(tokens) or tokens[id]:
            raise LoadError(f"{text!r} has the id {id}, which is taken or out of range")
        tokens[id] = text
    return build(tokens[: max(vocab.values()) + 1], list(merges), folder)


def _lines(text: str) -> list[str]:
    """Not `splitlines`: a token may be U+2028."""
    return text.replace("\r\n", "\n").rstrip("\n").split("\n")


def _bert(tokens: list[str], folder: Folder) -> Spec:
    roster = Roster(tokens, folder, roles=_BERT_ROLES)
    unknown, _ = roster.role("unk")
    if unknown not in roster.vocab:
        raise LoadError(f"it lacks the unknown token {unknown!r}")
    lowercase = folder.setting("do_lower_case", True)
    normalizer = normalizers.BertNormalizer(
        handle_chinese_chars=folder.setting("tokenize_chinese_chars", True),
        strip_accents=folder.setting("strip_accents", lowercase),
        lowercase=lowercase,
    )
    return word_piece_spec(roster, WordPiece(roster.vocab, unknown), normalizer)


def word_piece_spec(roster: Roster, model: WordPiece, normalizer: normalizers.Normalizer) -> Spec:
    frame = roster.frame("cls $A sep", "cls $A sep $B:1 sep:1")
    words = pre_tokenizers.BertPreTokenizer()
    return roster.spec(model, normalizer, words, frame, decoders.WordPiece())


def _gpt2(tokens: list[str], merges: _Merges, folder: Folder) -> Spec:
    roles = dict.fromkeys(("bos_token", "eos_token", "unk_token"), _END)
    roster = Roster(tokens, folder, roles=roles)
    words = pre_tokenizers.ByteLevel(folder.setting("add_prefix_space", False))
    frame = roster.ends(bos=False, eos=False)
    return roster.spec(BPE(roster.vocab, merges), None, words, frame, decoders.ByteLevel())


def _roberta(tokens: list[str], merges: _Merges, folder: Folder) -> Spec:
    # A mask stands for a word, and so for the space before it too.
    mask = folder.config.named_tokens.get("mask_token") or "<mask>"
    added = [AddedToken(mask, special=True, lstrip=True)]
    roster = Roster(tokens, folder, added=added, roles=_ROBERTA_ROLES)
    prefix, trims = folder.setting("add_prefix_space", False), folder.setting("trim_offsets", True)
    frame = processors.RobertaProcessing(roster.role("sep"), roster.role("cls"), trims, prefix)
    words = pre_tokenizers.ByteLevel(prefix)
    return roster.spec(BPE(roster.vocab, merges), None, words, frame, decoders.ByteLevel())


def _qwen2(tokens: list[str], merges: _Merges, folder: Folder) -> Spec:
    roster = Roster(tokens, folder, roles=dict.fromkeys(("eos_token", "pad_token"), _END))
    prefix = folder.setting("add_prefix_space", False)
    words = splits.to_bytes(*splits.isolating(splits.QWEN), add_prefix_space=prefix)
    model, frame = BPE(roster.vocab, merges), roster.ends(bos=False, eos=False)
    return roster.spec(model, normalizers.NFC(), words, frame, decoders.ByteLevel())


def _clip(tokens: list[str], merges: _Merges, folder: Folder) -> Spec:
    roles = dict.fromkeys(("eos_token", "unk_token", "pad_token"), _END)
    roster = Roster(tokens, folder, roles=roles | {"bos_token": "<|startoftext|>"})
    model = BPE(roster.vocab, merges, unk_token=roster.role("unk")[0], end_of_word_suffix="</w>")
    spaces = normalizers.Replace({"Regex": r"\s+"}, " ")
    normalizer = normalizers.Sequence([normalizers.NFC(), spaces, normalizers.Lowercase()])
    words = pre_tokenizers.Sequence([splits.keeping(_CLIP_WORDS), pre_tokenizers.ByteLevel(False)])
    frame = processors.RobertaProcessing(roster.role("eos"), roster.role("bos"), False, False)
    return roster.spec(model, normalizer, words, frame, decoders.ByteLevel())


# By class or model type, as `Folder.one_of` spells them.
_WORD_PIECE_CLASSES = dict.fromkeys(
    ("bert", "distilbert", "electra", "mobilebert", "squeezebert", "convbert", "layoutlm"), _bert
)
_BPE_CLASSES: dict[str, Callable[[list[str], _Merges, Folder], Spec]] = {
    **dict.fromkeys(("gpt2", "gptneo", "gptj", "gptbigcode", "codegen", "opt"), _gpt2),
    **dict.fromkeys(("roberta", "bart", "longformer", "led"), _roberta),
    **dict.fromkeys(("qwen2", "qwen2moe", "qwen3", "qwen3moe"), _qwen2),
    "clip": _clip,
}
