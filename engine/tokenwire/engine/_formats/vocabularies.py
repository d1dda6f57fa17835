"""Reads vocab.txt, and vocab.json with merges.txt.

These files hold only a vocabulary. The other stages are those that the model's tokenizer class has
in `transformers`.
"""

import re
from collections.abc import Callable
from typing import Any

from tokenwire.engine import decoders, normalizers, pre_tokenizers, processors
from tokenwire.engine._errors import LoadError
from tokenwire.engine._formats import classes, splits
from tokenwire.engine._formats.files import Files, text_of
from tokenwire.engine._formats.model_config import FolderConfig, SiblingFileError
from tokenwire.engine._formats.spec_builder import SpecBuilder
from tokenwire.engine._options import AddedToken
from tokenwire.engine._spec.spec import Spec
from tokenwire.engine.models import BPE, WordPiece

VOCAB_TXT, VOCAB_JSON, MERGES_TXT = "vocab.txt", "vocab.json", "merges.txt"
# A vocab.txt starts with four lines of one word each, or has one of BERT's special tokens on a
# line.
VOCAB_TXT_OPENING = re.compile(
    rb"(?:[^\0 \r\n]++ *+[\r\n]++){4}|(?:\xef\xbb\xbf)?(?:.*\n)*?\[(?:PAD|UNK|CLS)\]\s"
)

# Even a complete vocabulary may have a few tokens that were added by hand, and so have no merge.
_TOO_MANY_LOST_MERGES = 32
# Tokens such as `<extra_id_7>` and `[PAD]`, of which any number may have been added by hand.
_MARKER = re.compile(r"<.+>|\[.+\]")
_WORD_END = "</w>"
_CLIP_WORDS = (
    r"<\|startoftext\|>|<\|endoftext\|>|'s|'t|'re|'ve|'m|'ll|'d|\p{L}+|\p{N}|[^\s\p{L}\p{N}]+"
)
_Merges = list[tuple[str, str] | str]


def is_vocab_json(document: dict[str, Any]) -> bool:
    """Return whether a JSON document is a vocab.json, which only maps tokens to ids."""
    return bool(document) and all(type(id) is int for id in document.values())


def read_vocab_txt(files: Files, folder: FolderConfig) -> Spec:
    """Return the spec of a vocab.txt, which has one token on each line, in order of id."""
    build = folder.for_family(_WORD_PIECE_CLASSES, f"a list of tokens, as in {VOCAB_TXT},")
    tokens = _lines(text_of(files.content))
    # A model's `vocab_size` is often rounded up beyond its tokens, but seldom by as much as a
    # tenth.
    if 10 * (size := len({*tokens, *folder.ids})) < 9 * folder.model_size:
        raise LoadError(
            f"it is truncated: it gives {size:,} tokens, and config.json's vocab_size is "
            f"{folder.model_size:,}. Download or copy it again. If it is whole, load it from a "
            "folder whose config.json has no vocab_size"
        )
    return build(tokens, folder)


def read_vocab_json(vocab: dict[str, int], files: Files, folder: FolderConfig) -> Spec:
    """Return the spec of a vocab.json and the merges.txt beside it."""
    build = folder.for_family(_BPE_CLASSES, VOCAB_JSON)
    if MERGES_TXT not in files.siblings:
        raise LoadError(f"it needs its {MERGES_TXT} beside it")
    tokens = [""] * (2 * len(vocab))
    for text, id in vocab.items():
        if not 0 <= id < len(tokens) or tokens[id]:
            raise LoadError(f"{text!r} has the id {id}, which is taken or out of range")
        tokens[id] = text
    try:
        merges = _merges(text_of(files.siblings[MERGES_TXT]), vocab, folder)
    except LoadError as error:
        raise SiblingFileError(f"{files.name_of(MERGES_TXT)}: {error}") from None
    return build(tokens[: max(vocab.values()) + 1], merges, folder)


def _lines(text: str) -> list[str]:
    """Split a text into lines, and remove spaces and tabs from their ends.

    `splitlines` and a bare `rstrip` would damage a token such as U+2028.
    """
    lines = text.rstrip(" \t\r\n")
    return [line.rstrip(" \t\r") for line in lines.split("\n" if "\n" in lines else "\r")]


def _merges(text: str, vocab: dict[str, int], folder: FolderConfig) -> _Merges:
    """Return the merges in merges.txt. Raise LoadError if one is invalid or many are missing."""
    lines = _lines(text)
    merges: _Merges = [line for line in lines if line and not line.startswith("#version")]
    try:
        made = set(BPE(vocab, merges)._merge_ids[2::3])
    except LoadError:
        number = next(n for n, line in enumerate(lines, 1) if not _is_valid_line(line, vocab))
        raise LoadError(
            f"line {number} is not two tokens of {VOCAB_JSON} that make a third"
        ) from None
    unmade = {token for token, id in vocab.items() if id not in made}.difference(folder.ids)
    if (lost := _count_lost_merges(unmade, vocab)) >= _TOO_MANY_LOST_MERGES:
        raise LoadError(
            f"it is empty or truncated: {lost:,} tokens of {VOCAB_JSON} lack their merge. "
            "Download or copy it again. "
            "If those tokens were added by hand, list them in added_tokens.json"
        )
    return merges


def _is_valid_line(line: str, vocab: dict[str, int]) -> bool:
    parts = line.split(" ")
    is_merge = len(parts) == 2 and all(each in vocab for each in (*parts, "".join(parts)))
    return is_merge or not line or line.startswith("#version")


def _count_lost_merges(unmade: set[str], vocab: dict[str, int]) -> int:
    """Count the tokens in `unmade` that further merges could make out of other tokens.

    Many such tokens suggest that merges.txt is truncated. If a list of words was added by hand
    instead, merges could make a few of them by chance, but not most. So the count is 0 if merges
    cannot explain over a fifth of the words.
    """
    wanted = {token for token in unmade if len(token.removesuffix(_WORD_END)) > 1}
    left = set(wanted)
    for token in sorted(wanted, key=len):
        # The bound keeps a huge token from taking quadratic time.
        halves = ((token[:cut], token[cut:]) for cut in range(1, min(len(token), 256)))
        if any(a in vocab and b in vocab and left.isdisjoint((a, b)) for a, b in halves):
            left.remove(token)
    lost = len(wanted) - len(left)
    unexplained = sum(not _MARKER.fullmatch(token) for token in left)
    return lost if 4 * unexplained <= lost else 0


def _bert(tokens: list[str], folder: FolderConfig) -> Spec:
    builder = SpecBuilder(tokens, folder, roles=folder.notes.implied_tokens)
    unknown, _ = builder.role("unk")
    if unknown not in builder.vocab:
        raise LoadError(f"it lacks the unknown token {unknown!r}")
    lowercase = folder.setting("do_lower_case", True)
    normalizer = normalizers.BertNormalizer(
        handle_chinese_chars=folder.setting("tokenize_chinese_chars", True),
        strip_accents=folder.setting("strip_accents", lowercase),
        lowercase=lowercase,
    )
    return word_piece_spec(builder, WordPiece(builder.vocab, unknown), normalizer)


def word_piece_spec(
    builder: SpecBuilder, model: WordPiece, normalizer: normalizers.Normalizer
) -> Spec:
    """Return a spec with BERT's pre-tokenizer, post-processor and decoder around the model."""
    processor = builder.template_processor("cls $A sep", "cls $A sep $B:1 sep:1")
    words = pre_tokenizers.BertPreTokenizer()
    return builder.spec(model, normalizer, words, processor, decoders.WordPiece())


def _gpt2(tokens: list[str], merges: _Merges, folder: FolderConfig) -> Spec:
    builder = SpecBuilder(tokens, folder, roles=folder.notes.implied_tokens)
    words = pre_tokenizers.ByteLevel(folder.setting("add_prefix_space", False))
    processor = builder.bos_eos_processor(bos=False, eos=False)
    return builder.spec(BPE(builder.vocab, merges), None, words, processor, decoders.ByteLevel())


def _roberta(tokens: list[str], merges: _Merges, folder: FolderConfig) -> Spec:
    # A mask replaces a word, and so it also absorbs the space before the word.
    mask = folder.config.named_tokens.get("mask_token") or "<mask>"
    added = [AddedToken(mask, special=True, lstrip=True)]
    builder = SpecBuilder(tokens, folder, added=added, roles=folder.notes.implied_tokens)
    prefix, trims = folder.setting("add_prefix_space", False), folder.setting("trim_offsets", True)
    processor = processors.RobertaProcessing(
        builder.role("sep"), builder.role("cls"), trims, prefix
    )
    words = pre_tokenizers.ByteLevel(prefix)
    return builder.spec(BPE(builder.vocab, merges), None, words, processor, decoders.ByteLevel())


def _qwen2(tokens: list[str], merges: _Merges, folder: FolderConfig) -> Spec:
    builder = SpecBuilder(tokens, folder, roles=folder.notes.implied_tokens)
    prefix = folder.setting("add_prefix_space", False)
    words = splits.to_bytes(*splits.isolating(splits.QWEN), add_prefix_space=prefix)
    model, processor = BPE(builder.vocab, merges), builder.bos_eos_processor(bos=False, eos=False)
    return builder.spec(model, normalizers.NFC(), words, processor, decoders.ByteLevel())


def _clip(tokens: list[str], merges: _Merges, folder: FolderConfig) -> Spec:
    builder = SpecBuilder(tokens, folder, roles=folder.notes.implied_tokens)
    model = BPE(
        builder.vocab, merges, unk_token=builder.role("unk")[0], end_of_word_suffix=_WORD_END
    )
    spaces = normalizers.Replace({"Regex": r"\s+"}, " ")
    normalizer = normalizers.Sequence([normalizers.NFC(), spaces, normalizers.Lowercase()])
    words = pre_tokenizers.Sequence([splits.keeping(_CLIP_WORDS), pre_tokenizers.ByteLevel(False)])
    processor = processors.RobertaProcessing(builder.role("eos"), builder.role("bos"), False, False)
    # "Ġ" is the byte-level character for a space. The last space is removed with Replace, because
    # Strip fails on an empty text in `tokenizers`.
    unmark, trim = (
        decoders.Replace({"String": _WORD_END}, "Ġ"),
        decoders.Replace({"Regex": r" \z"}, ""),
    )
    decoder = decoders.Sequence([unmark, decoders.ByteLevel(), trim])
    return builder.spec(model, normalizer, words, processor, decoder)


_WORD_PIECE_CLASSES = dict.fromkeys(classes.BERT, _bert)
_BPE_CLASSES: dict[str, Callable[[list[str], _Merges, FolderConfig], Spec]] = {
    **dict.fromkeys(classes.GPT2, _gpt2),
    **dict.fromkeys(classes.ROBERTA, _roberta),
    **dict.fromkeys(classes.QWEN2, _qwen2),
    "clip": _clip,
}
