"""The split patterns and options that llama.cpp uses for each value of `tokenizer.ggml.pre`.

llama.cpp's patterns distinguish case only in ASCII, so some differ from the patterns that the
models were trained with. We follow llama.cpp, because its ids are the ones that a GGUF model gets.
"""

from typing import NamedTuple

from tokenwire.engine._formats.splits import GPT2, LEAD, LINES, SPACES, SYMBOLS, cased_words


class PreType(NamedTuple):
    """How llama.cpp splits text and runs BPE for one value of `tokenizer.ggml.pre`."""

    # Each pattern splits the words that the previous one produced.
    patterns: tuple[str, ...]
    ignore_merges: bool = False
    # Whether to add BOS if the file does not say.
    adds_bos: bool = False
    # BOS is added even if the file says not to, because many files say so by mistake.
    forces_bos: bool = False
    # Spaces are written as "▁", and merging starts from characters instead of bytes.
    marks_spaces: bool = False


_ENDING = r"(?:'[sS]|'[tT]|'[rR][eE]|'[vV][eE]|'[mM]|'[lL][lL]|'[dD])"
_DIGIT, _DIGITS, _THREE = r"\p{N}", r"\p{N}+", r"\p{N}{1,3}"
_THOUSANDS = r"\p{N}{1,3}(?=(?:\p{N}{3})*(?!\p{N}))"
_WORDS = rf"{_ENDING}|{LEAD}\p{{L}}+"
_REST, _REST_OF_PATH = (rf"{SYMBOLS}[\r\n{more}]*|{LINES}" for more in ("", "/"))
_ASCII_CASES = r"\p{L}\p{M}&&[^a-z]", r"\p{L}\p{M}&&[^A-Z]"
_CASED, _CASED_BARE = cased_words(*_ASCII_CASES, f"{_ENDING}?"), cased_words(*_ASCII_CASES, "")
_UPPER_BUT_HAN, _LOWER_BUT_HAN = (rf"{each}&&[^\p{{Han}}]" for each in _ASCII_CASES)
_CASED_BUT_HAN = cased_words(_UPPER_BUT_HAN, _LOWER_BUT_HAN, f"{_ENDING}?")
_UNCASED = rf"{LEAD}[\p{{L}}\p{{M}}]+{_ENDING}?"
_LLAMA3, _QWEN2 = f"{_WORDS}|{_THREE}|{_REST}", f"{_WORDS}|{_DIGIT}|{_REST}"
_GPT4O = f"{_CASED}|{_THREE}|{_REST_OF_PATH}"
_BLOOM = r" ?[^(\s|.,!?…。，、।۔،)]+"
_BY_LINE = r"[^\n]+|\n+"
_CJK, _OLD_CJK = r"[\u4e00-\u9fa5\u3040-\u30ff]+", r"[\u0800-\u9fa5\uac00-\ud7ff]+"
_DEEPSEEK_WORDS = r"[!-/:-@\[-`{-~][A-Za-z]+|[^\r\n\p{L}\p{P}\p{S}]?[\p{L}\p{M}]+| ?[\p{P}\p{S}]+"
_DEEPSEEK3 = rf"{_DEEPSEEK_WORDS}[\r\n]*|{LINES}"
# The letters that have case, except those that are missing from llama.cpp's list.
_DEEPSEEK_LETTERS = (
    r"\s?[\p{Lu}\p{Ll}\p{Lt}&&[^\u0560-\u0588\u10c7-\u10ff\u1c80-\u1c8a\u2d00-\u2d2d\ua790-\uab6f"
    r"\x{10570}-\x{105bc}\x{10d50}-\x{10d85}\x{16e40}-\x{1dfff}]]+"
)
_SPACE_RUNS = "|".join(rf"\s{{{2**power}}}(?!\S)" for power in range(9, 1, -1))
_ASIAN = (
    r"[\u4e00-\u9fff\u3400-\u4dbf\uf900-\ufaff\u3040-\u30ff\uff65-\uff9f\u2f00-\u2fdf\u0e40-\u0eff"
    r"\u1780-\u17ff\u1000-\u109f\uaa60-\uaa7f\ua9e0-\ua9ff\uac00-\ud7af\u1100-\u11ff]+"
)
_YOUTU_ASIAN = (
    r"[\uac00-\ud7a3\u3131-\u318e]+|[！…“”‘’—：；，\u3001-\u303f\ufe30-\ufe4f]+"
    rf"|[\u3105-\u312f]+|{_CJK}"
)


def _named(names: str, *patterns: str, **options: bool) -> dict[str, PreType]:
    """Return the same `PreType` for each of the names, which are separated by spaces."""
    return dict.fromkeys(names.split(), PreType(patterns, **options))


_WHOLE_WITH_BOS = {"ignore_merges": True, "adds_bos": True}

PRE_TYPES = {
    **_named("default", r"[\p{P}$+<=>^~|]+", GPT2, _DIGITS, "[0-9]{3}"),
    **_named("falcon", r"[\p{P}$+<=>^~|`]+", GPT2, "[0-9]{3}"),
    **_named(
        "gpt-2 phi-2 jina-es jina-de gigachat jina-v2-es jina-v2-de a.x-4.0 mellum modern-bert "
        "jina-v1-en jina-v2-code roberta-bpe mpt olmo jais trillion granite-docling exaone4",
        GPT2,
    ),
    **_named("starcoder refact command-r smollm codeshell exaone minerva-7b mellum2", _DIGIT, GPT2),
    **_named(
        "llama3 llama-v3 llama-bpe falcon3 falcon-h1 midm-2.0 jina-v5-nano lfm2",
        _LLAMA3,
        **_WHOLE_WITH_BOS,
    ),
    **_named("dbrx smaug-bpe chatglm-bpe", _LLAMA3),
    **_named("glm4 glm5", _LLAMA3, ignore_merges=True),
    **_named(
        "qwen2 deepseek-r1-qwen kormo f2llmv2 domyn-edge megrez stablelm2 hunyuan solar-open "
        "grok-2 bailingmoe bailingmoe2 llada-moe",
        _QWEN2,
    ),
    **_named(
        "qwen35",
        rf"{_ENDING}|{LEAD}[\p{{L}}\p{{M}}]+|{_DIGIT}| ?[^\s\p{{L}}\p{{M}}\p{{N}}]+[\r\n]*|{LINES}",
    ),
    **_named("laguna", _BY_LINE, _QWEN2),
    **_named("ufakzeka", rf"{LEAD}\p{{L}}+|{_DIGIT}|{_REST}"),
    **_named("seed-coder", f"{_WORDS}|{_DIGIT}|{SYMBOLS}|{LINES}"),
    **_named("minicpm5", _THREE, f"{_WORDS}|{_DIGITS}|{_REST}", ignore_merges=True),
    **_named("k2-horizon", rf"{_ENDING}|{LEAD}[\p{{L}}\p{{M}}\u200c\u200d]+|{_THREE}|{_REST}"),
    **_named(
        "jais-2", rf"{_WORDS}|{_THREE}|{SYMBOLS}[\r\n]*|\s*[\r\n]+|{_SPACE_RUNS}|\s\s?(?!\S)|\s"
    ),
    **_named(
        "exaone-moe",
        rf"{_ENDING}|{LEAD}\p{{L}}(?:\p{{M}}| ?\p{{L}})*|{_DIGIT}|{SYMBOLS}[\r\n/]?|{LINES}",
    ),
    **_named("tekken pixtral", f"{_CASED_BARE}|{_DIGIT}|{_REST_OF_PATH}", **_WHOLE_WITH_BOS),
    **_named("tekken-num3", f"{_CASED_BARE}|{_THOUSANDS}|{_REST_OF_PATH}", **_WHOLE_WITH_BOS),
    **_named("gpt-4o llama4 kanana2 talkie minimax-m2", _GPT4O),
    **_named("inkling2 granite-embed-multi-97m", _GPT4O, ignore_merges=True),
    **_named("tiny_aya cohere2moe", _THOUSANDS, f"{_UNCASED}|{_THREE}|{_REST_OF_PATH}"),
    **_named("youtu", _YOUTU_ASIAN, f"{_UNCASED}|{_DIGIT}|{_REST_OF_PATH}", ignore_merges=True),
    **_named("flint", _THREE, _CJK, rf"{_UNCASED}| ?[\p{{P}}\p{{S}}]+[\r\n]*|{LINES}"),
    **_named("kimi-k2", rf"\p{{Han}}+|{_CASED_BUT_HAN}|{_THREE}|{_REST}"),
    **_named("deepseek-v3 hunyuan-dense joyai-llm hy_v4", _THREE, _CJK, _DEEPSEEK3),
    **_named("spark2_5", _THREE, _CJK, rf"{_DEEPSEEK_WORDS}|[\r\n]|{SPACES}", _DIGIT),
    **_named("afmoe", _THOUSANDS, _ASIAN, _DEEPSEEK3),
    **_named("deepseek-coder", r"[\r\n]", r"\s?\p{L}+", r"\s?\p{P}+", _OLD_CJK, _DIGIT),
    **_named(
        "deepseek-llm",
        *(r"[\r\n]", _DEEPSEEK_LETTERS, r"\s?[!-/:-~！-／：-～‘-‟\u3000-。]+"),
        *(r"\s+\z", _OLD_CJK, _DIGITS),
    ),
    **_named("poro-chat bloom gpt3-finnish", _BLOOM),
    **_named("viking", _BLOOM, _DIGIT),
    **_named("superbpe", _DIGITS, "[0-9]{3}(?=(?:[0-9]{3})*(?![0-9]))"),
    **_named("zonos3", rf"{_THREE}| ?[^\s\p{{L}}\p{{N}}]{{2,}}[\r\n/]*| +(?!\S)"),
    **_named(
        "chameleon",
        *("<sentinel:[0-9]+>", "IMGIMG[A-I]{1,4}Z", r"[\t\n]|    |  ", _DIGIT),
        *(r"[\p{P}!-/:-@\[-`{-~]", GPT2),
        adds_bos=True,
    ),
    **_named("gemma4 granite-embed-multi-311m", _BY_LINE, forces_bos=True, marks_spaces=True),
    **_named("sarvam-moe domyn-small", _BY_LINE, marks_spaces=True),
}
