"""Small tokenizer.json files, put together at random from every kind of stage."""

import json
from functools import cache

from tests.engine.families import SPLITS, byte_level, family_json, split
from tokenwire.engine.pre_tokenizers import ByteLevel

BEHAVIORS = ["Removed", "Isolated", "MergedWithPrevious", "MergedWithNext", "Contiguous"]
ADDED = ["<s>", "<s>x", "[MASK]", "tea", "Pot", "é", " at", "茶の", "\n\n", "ﬁ"]
_ALPHABET = list("teapotTEAP ▁#.,'s=27\n茶の湯чайé\u0301")
_ATOMS = [r"\s", r"\S", r"\p{L}", r"\p{Lu}", r"\d", r"\w", "[a-e]", "[^a\n]", "a", "t", " ", "茶"]
_UNCOMPILED = ["(?<=te)a|(?<![茶é].) ", r"(?>a|at)e?", r"(?<=\S)(?=[ 茶])", r"(?<=.)t*"]


def random_pattern(random, depth=2):
    """A pattern that cannot match nothing."""

    def item():
        if depth and random.random() < 0.25:
            return f"(?:{random_pattern(random, depth - 1)})"
        return random.choice(_ATOMS) + random.choice(["", "", "+", "+", "+?", "++", "{1,3}", "{2}"])

    def option():
        atom = random.choice(_ATOMS)
        anchor = random.choice([r"\A", "^", r"\b", r"\B", f"(?<={atom})", f"(?<!{atom})"])
        before = random.choice(["", "", "", anchor, *(random.choice(_ATOMS) + q for q in "?*")])
        looks = f"(?!{atom})", f"(?={atom}{atom})", f"(?={atom}*{anchor})", anchor
        after = random.choice(["", "", "", "", item(), item(), "$", *looks])
        return before + item() + after

    return "|".join(option() for _ in range(random.randint(1, 3)))


@cache
def _precompiled():
    return json.loads(family_json("t5"))["normalizer"]


def _coin(random):
    return random.random() < 0.5


def _normalizer(random):
    plain = ["NFC", "NFD", "NFKC", "NFKD", "Lowercase", "StripAccents", "Nmt", "ByteLevel"]
    flags = "clean_text", "handle_chinese_chars", "strip_accents", "lowercase"
    patterns = random_pattern(random), random.choice(_UNCOMPILED)
    pattern = random.choice([{"String": " "}, {"String": "ea"}, *({"Regex": p} for p in patterns)])
    return random.choice(
        [
            *({"type": name} for name in random.sample(plain, 3)),
            {"type": "BertNormalizer", **dict.fromkeys(flags, True), flags[3]: _coin(random)},
            {"type": "Strip", "strip_left": _coin(random), "strip_right": _coin(random)},
            {"type": "Replace", "pattern": pattern, "content": random.choice(["", "▁", "a t"])},
            {"type": "Prepend", "prepend": random.choice(["▁", "t "])},
            _precompiled(),
        ]
    )


def _pre_tokenizer(random):
    plain = ["BertPreTokenizer", "Whitespace", "WhitespaceSplit", "UnicodeScripts"]
    scheme = random.choice(["always", "first", "never"])
    metaspace = {"replacement": "▁", "prepend_scheme": scheme, "split": _coin(random)}
    return random.choice(
        [
            *({"type": name} for name in random.sample(plain, 2)),
            {"type": "Metaspace", **metaspace},
            {"type": "Metaspace", **metaspace},
            {"type": "Punctuation", "behavior": random.choice(BEHAVIORS)},
            {"type": "Digits", "individual_digits": _coin(random)},
            {"type": "CharDelimiterSplit", "delimiter": random.choice(" a")},
            {"type": "FixedLength", "length": random.randint(1, 5)},
            split(random_pattern(random), random.choice(BEHAVIORS), _coin(random)),
            split(random.choice(_UNCOMPILED), random.choice(BEHAVIORS), _coin(random)),
            split(random.choice(list(SPLITS.values()))[-1]),
        ]
    )


def _numbered(tokens):
    return {token: id for id, token in enumerate(dict.fromkeys(tokens))}


def _bpe(random, alphabet, common, byte_tokens):
    prefix, suffix = random.choice([("", "")] * 5 + [("##", ""), ("", "</w>"), ("##", "</w>")])
    tokens = [a + char + b for char in alphabet for a in {"": 0, prefix: 0} for b in ("", suffix)]
    pool = [token for token in tokens if token.removeprefix(prefix)[:1] in common]
    merges = []
    for _ in range(150):
        left, right = random.choice(pool), random.choice([t for t in pool if t.startswith(prefix)])
        if len(merged := left + right[len(prefix) :]) < 9:
            merges.append([left, right])
            pool.append(merged)
    if _coin(random):  # a merge may then come before those that make its parts
        random.shuffle(merges)
    byte_tokens = [] if prefix or suffix else byte_tokens
    return {
        "type": "BPE",
        "vocab": _numbered(["<unk>", *byte_tokens, *tokens, *pool, "pot", "TEAPot"]),
        "merges": merges,
        "unk_token": random.choice([None, "<unk>"]),
        "continuing_subword_prefix": prefix,
        "end_of_word_suffix": suffix,
        "fuse_unk": _coin(random),
        "byte_fallback": bool(byte_tokens),
        "ignore_merges": _coin(random),
    }


def _model(random, by_byte):
    alphabet = common = random.sample(_ALPHABET, len(_ALPHABET) - 2)
    if by_byte:
        alphabet = sorted(ByteLevel.alphabet())[random.choice([0, 0, 3]) :]
        common = "teapotĠĊ=èĮ¶ãģ®Ñĩ"
    byte_tokens = [f"<0x{byte:02X}>" for byte in range(random.choice([0, 0, 256, 256, 200]))]
    words = ["".join(random.choices("teap▁=", k=random.randint(1, 4))) for _ in range(80)]
    words = ["<unk>", *alphabet, *words]
    kind = random.choice(["BPE"] * (9 if by_byte else 2) + ["WordPiece", "WordLevel", "Unigram"])
    if kind == "BPE":
        return _bpe(random, alphabet, common, byte_tokens)
    if kind == "Unigram":
        scores = [-1.0, -2.0, -3.0, *(-9 * random.random() for _ in range(4))]
        vocab = [[piece, random.choice(scores)] for piece in _numbered(words + byte_tokens)]
        return {"type": kind, "vocab": vocab, "unk_id": 0, "byte_fallback": bool(byte_tokens)}
    prefix = random.choice(["##", ""])
    return {
        "type": kind,
        "vocab": _numbered([*words, *(prefix + word for word in random.sample(words, 90))]),
        "unk_token": "<unk>",
        "continuing_subword_prefix": prefix,
        "max_input_chars_per_word": random.choice([5, 100]),
    }


def _post_processor(random):
    trims = {"trim_offsets": _coin(random), "add_prefix_space": _coin(random)}
    brackets = {"sep": ["</s>", 2], "cls": ["<s>", 1]}

    def template(names):
        names = random.sample(names, len(names))
        kinds = ["Sequence" if name in "AB" else "SpecialToken" for name in names]
        pieces = zip(kinds, names, strict=True)
        return [{kind: {"id": name, "type_id": random.randrange(3)}} for kind, name in pieces]

    templates = {
        "type": "TemplateProcessing",
        "single": template("Ax"),
        "pair": template("ABxx"),
        "special_tokens": {"x": {"id": "x", "ids": [1, 2], "tokens": ["<s>", "</s>"]}},
    }
    return random.choice(
        [
            None,
            templates,
            byte_level() | trims,
            {"type": "BertProcessing", **brackets},
            {"type": "RobertaProcessing", **brackets, **trims},
            {"type": "Sequence", "processors": [byte_level() | trims, templates]},
        ]
    )


def _added_token(random, content):
    strips = ("lstrip", "rstrip") if content.strip() == content else ()
    flags = dict.fromkeys(("lstrip", "rstrip"), False)
    flags |= {flag: random.random() < 0.3 for flag in ("single_word", "special", *strips)}
    return {"id": 0, "content": content, "normalized": _coin(random), **flags}


def random_spec(random):
    by_byte = random.random() < 0.35
    normalizers = [_normalizer(random) for _ in range(random.choice([0, 1, 1, 2, 3]))]
    pre_tokenizers = [_pre_tokenizer(random) for _ in range(random.choice([0, 1, 1, 2, 3]))]
    if by_byte:
        place = random.choice([len(pre_tokenizers), random.randint(0, len(pre_tokenizers))])
        pre_tokenizers.insert(place, byte_level(_coin(random), _coin(random)))
    return {
        "version": "1.0",
        "added_tokens": [_added_token(random, text) for text in random.sample(ADDED, 3)],
        "normalizer": {"type": "Sequence", "normalizers": normalizers},
        "pre_tokenizer": {"type": "Sequence", "pretokenizers": pre_tokenizers},
        "model": _model(random, by_byte),
        "post_processor": _post_processor(random),
        "decoder": random.choice(
            [
                None,
                {"type": "WordPiece", "prefix": "##", "cleanup": True},
                {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "always"},
            ]
        ),
    }
