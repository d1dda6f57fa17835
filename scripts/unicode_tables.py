"""Write the engine's Unicode tables by asking `tokenizers` 0.23.3 about every code point.

`tokenizers` mixes several versions of Unicode, so no single release of the Unicode database
describes it. Run `python scripts/unicode_tables.py` with the development tools installed.
"""

import json
import struct
from collections.abc import Callable, Iterable
from itertools import pairwise
from pathlib import Path

import numpy as np
from tokenizers import Regex, decoders, normalizers, pre_tokenizers

TABLES = Path(__file__).parent.parent / "engine/tokenwire/engine/_text/unicode.json"
EVERY = "".join(map(chr, [*range(0xD800), *range(0xE000, 0x110000)]))

CATEGORIES = """
    L=Letter LC=Cased_Letter Lu=Uppercase_Letter Ll=Lowercase_Letter Lt=Titlecase_Letter
    Lm=Modifier_Letter Lo=Other_Letter M=Mark Mn=Nonspacing_Mark Mc=Spacing_Mark Me=Enclosing_Mark
    N=Number Nd=Decimal_Number Nl=Letter_Number No=Other_Number P=Punctuation
    Pc=Connector_Punctuation Pd=Dash_Punctuation Ps=Open_Punctuation Pe=Close_Punctuation
    Pi=Initial_Punctuation Pf=Final_Punctuation Po=Other_Punctuation S=Symbol Sm=Math_Symbol
    Sc=Currency_Symbol Sk=Modifier_Symbol So=Other_Symbol Z=Separator Zs=Space_Separator
    Zl=Line_Separator Zp=Paragraph_Separator C=Other Cc=Control Cf=Format Co=Private_Use
    Cs=Surrogate Cn=Unassigned
"""
SCRIPTS = """
    Adlam Ahom Anatolian_Hieroglyphs Arabic Armenian Avestan Balinese Bamum Bassa_Vah Batak Bengali
    Bhaiksuki Bopomofo Brahmi Braille Buginese Buhid Canadian_Aboriginal Carian Caucasian_Albanian
    Chakma Cham Cherokee Chorasmian Common Coptic Cuneiform Cypriot Cypro_Minoan Cyrillic Deseret
    Devanagari Dives_Akuru Dogra Duployan Egyptian_Hieroglyphs Elbasan Elymaic Ethiopic Garay
    Georgian Glagolitic Gothic Grantha Greek Gujarati Gunjala_Gondi Gurmukhi Gurung_Khema Han Hangul
    Hanifi_Rohingya Hanunoo Hatran Hebrew Hiragana Imperial_Aramaic Inherited Inscriptional_Pahlavi
    Inscriptional_Parthian Javanese Kaithi Kannada Katakana Kawi Kayah_Li Kharoshthi
    Khitan_Small_Script Khmer Khojki Khudawadi Kirat_Rai Lao Latin Lepcha Limbu Linear_A Linear_B
    Lisu Lycian Lydian Mahajani Makasar Malayalam Mandaic Manichaean Marchen Masaram_Gondi
    Medefaidrin Meetei_Mayek Mende_Kikakui Meroitic_Cursive Meroitic_Hieroglyphs Miao Modi Mongolian
    Mro Multani Myanmar Nabataean Nag_Mundari Nandinagari New_Tai_Lue Newa Nko Nushu
    Nyiakeng_Puachue_Hmong Ogham Ol_Chiki Ol_Onal Old_Hungarian Old_Italic Old_North_Arabian
    Old_Permic Old_Persian Old_Sogdian Old_South_Arabian Old_Turkic Old_Uyghur Oriya Osage Osmanya
    Pahawh_Hmong Palmyrene Pau_Cin_Hau Phags_Pa Phoenician Psalter_Pahlavi Rejang Runic Samaritan
    Saurashtra Sharada Shavian Siddham SignWriting Sinhala Sogdian Sora_Sompeng Soyombo Sundanese
    Sunuwar Syloti_Nagri Syriac Tagalog Tagbanwa Tai_Le Tai_Tham Tai_Viet Takri Tamil Tangsa Tangut
    Telugu Thaana Thai Tibetan Tifinagh Tirhuta Todhri Toto Tulu_Tigalari Ugaritic Unknown Vai
    Vithkuqi Wancho Warang_Citi Yezidi Yi Zanabazar_Square
"""
PROPERTIES = """
    Any Assigned Alphabetic Cased Lowercase Uppercase White_Space Dash Diacritic Hex_Digit Math
    Ideographic Unified_Ideograph Quotation_Mark Terminal_Punctuation Default_Ignorable_Code_Point
    Emoji Emoji_Component Emoji_Modifier Emoji_Modifier_Base Emoji_Presentation
    Extended_Pictographic Regional_Indicator Variation_Selector
"""
POSIX = "alnum alpha ascii blank cntrl digit graph lower print punct space upper word xdigit"


def where(test: Callable[[str], object], among: Iterable[str] = EVERY) -> set[str]:
    """Return the characters that pass a test."""
    return set(filter(test, among))


def mask(chars: Iterable[str]) -> np.ndarray:
    """Return an array that says, for each code point, whether it is in one of the strings."""
    members = np.zeros(0x110000, dtype=bool)
    members[np.frombuffer("".join(chars).encode("utf-32-le"), dtype="<u4")] = True
    return members


def pack(members: np.ndarray) -> str:
    """Write a set as alternating lengths of gaps and runs: "a" to "c" is "97 3"."""
    edges = np.flatnonzero(np.diff(members, prepend=False, append=False)).tolist()
    return " ".join(str(end - start) for start, end in pairwise([0, *edges]))


def without(pattern: str, text: str) -> str:
    """Return the text with the matches of an Oniguruma pattern removed."""
    return decoders.Replace(Regex(pattern), "").decode([text])


def pattern_classes() -> dict[str, str]:
    """Return Oniguruma's character classes, packed, by the name that each has in a pattern."""
    properties = " ".join([CATEGORIES.replace("=", " "), SCRIPTS, PROPERTIES, POSIX]).split()
    sources = {rf"\p{{{name.replace('_', '').lower()}}}" for name in properties}
    patterns = {source: f"[{source}]" for source in sorted(sources)}
    patterns |= {f"[:{name}:]": f"[[:{name}:]]" for name in POSIX.split()}
    patterns[r"\w"] = r"\w"
    every = mask([EVERY])
    return {
        name: pack(every & ~mask([without(f"{pattern}+", EVERY)]))
        for name, pattern in patterns.items()
    }


def case_folds() -> dict[str, object]:
    """Return the characters that match each other under `(?i)`, and those that match several."""
    cased = without(r"[^\p{Cased}\p{Changes_When_Casemapped}\p{Changes_When_Casefolded}]+", EVERY)
    spaced = " ".join(cased)
    groups = {
        "".join(sorted(set(spaced) - set(without(rf"(?i)\x{{{ord(char):x}}}", spaced))))
        for char in cased
    }
    long = where(lambda c: len(c.casefold()) > 1 and not without(f"(?i){c}", c.casefold()), cased)
    return {
        "folds": " ".join(sorted(group for group in groups if len(group) > 1)),
        "long_folds": {char: char.casefold() for char in sorted(long)},
    }


def normalizer_classes() -> dict[str, set[str]]:
    """Return the sets of characters that the normalizers change, drop or reorder."""

    def changed_by(normalizer: normalizers.Normalizer) -> set[str]:
        return where(lambda c: normalizer.normalize_str(c) != c)

    def dropped_by(normalizer: normalizers.Normalizer) -> set[str]:
        return where(lambda c: not normalizer.normalize_str(c))

    def bert(option: str) -> normalizers.Normalizer:
        off = ["clean_text", "handle_chinese_chars", "strip_accents", "lowercase"]
        return normalizers.BertNormalizer(**dict.fromkeys(off, False) | {option: True})

    forms = {
        form: changed_by(getattr(normalizers, form)()) for form in ("NFC", "NFD", "NFKC", "NFKD")
    }
    nfd = normalizers.NFD().normalize_str
    # These two marks are out of order, and only a character that does not combine keeps them so.
    moves = where(lambda c: nfd(f"\u0345{c}\u0334")[0] != "\u0345") - forms["NFD"]
    return {f"changed by {form}": chars for form, chars in forms.items()} | {
        "combining": moves,
        "mark": dropped_by(normalizers.StripAccents()),
        "nonspacing mark": dropped_by(bert("strip_accents")),
        "control": dropped_by(bert("clean_text")),
        "chinese": changed_by(bert("handle_chinese_chars")),
    }


def pre_tokenizer_classes() -> dict[str, set[str]]:
    """Return the sets of characters that the pre-tokenizers split by."""

    def pieces(pre_tokenizer: pre_tokenizers.PreTokenizer, count: int, before: str) -> set[str]:
        return where(lambda c: len(pre_tokenizer.pre_tokenize_str(before + c)) == count)

    whitespace = pieces(pre_tokenizers.WhitespaceSplit(), 0, "")
    return {
        "whitespace": whitespace,
        "word": pieces(pre_tokenizers.Whitespace(), 1, "a") - whitespace,
        "punctuation": pieces(pre_tokenizers.Punctuation("removed"), 0, ""),
        "numeric": pieces(pre_tokenizers.Digits(), 1, "1"),
    }


def scripts() -> list[list[str]]:
    """Return the groups of characters that UnicodeScripts keeps together.

    Characters that have no script are left out. They are recognised because UnicodeScripts drops
    them when they are alone.
    """
    split = pre_tokenizers.UnicodeScripts().pre_tokenize_str
    groups: list[list[str]] = []
    for run, _ in split("".join(filter(split, EVERY))):
        same = next((group for group in groups if len(split(group[0][0] + run[0])) == 1), None)
        if same is None:
            groups.append([run])
        else:
            same.append(run)
    return groups


def charsmap(rules: dict[str, str]) -> bytes:
    """Build a SentencePiece charsmap, in which each node of the trie has a block of its own."""
    units, values = [256 << 10, *[0] * 511], b""
    blocks = {b"": 256}
    for text, replacement in rules.items():
        key = text.encode()
        for end, byte in enumerate(key, 1):
            slot = blocks[key[: end - 1]] ^ byte
            if key[:end] not in blocks:
                blocks[key[:end]] = len(units)
                units[slot] = (slot ^ len(units)) << 10 | byte
                units += [0] * 256
        units[slot] |= 1 << 8
        units[blocks[key]] = 1 << 31 | len(values)
        values += replacement.encode() + b"\0"
    return struct.pack(f"<{len(units) + 1}I", 4 * len(units), *units) + values


def grapheme_classes() -> dict[str, set[str]]:
    """Return the character classes of UAX #29, as far as the Precompiled normalizer reveals them.

    A rule for a grapheme's first character replaces the whole grapheme, but only if the grapheme is
    under six bytes long. So if the marks after a character survive, the character has joined the
    text before it.
    """

    def joins(before: str, last: str) -> set[str]:
        normalize = normalizers.Precompiled(charsmap({last: "#"})).normalize_str
        tail = last + "\u0301" * ((5 - len(last.encode())) // 2)
        return where(lambda c: normalize(before.format(c) + tail)[-1] != "#")

    swallow = normalizers.Precompiled(charsmap({"a": "#"})).normalize_str
    attached = where(lambda c: swallow("a" + c) == "#")
    count = normalizers.Precompiled(charsmap({"\u0301": "#"})).normalize_str
    prepend = joins("{}", "a")
    leading = joins("{}", "가") - prepend
    before_vowel = joins("{}", "\u1161") - prepend - leading
    before_trailing = joins("{}", "\u11a8") - prepend
    classes = {
        "control": where(lambda c: not count(c + "\u0301\u0301").endswith("##")) - {"\u0301"},
        "prepend": prepend,
        "attached": attached,
        "leading jamo": leading,
        "before vowel jamo": before_vowel,
        "before trailing jamo": before_trailing,
        "pictograph": joins("{}\u200d", "©"),
        "pictograph extender": joins("©{}\u200d", "©") & attached,
        "consonant": joins("{}\u094d", "क"),
        "linker": joins("क{}", "क") & attached,
        "consonant extender": joins("क\u094d{}", "क") & attached,
    }
    return {f"grapheme {name}": chars for name, chars in classes.items()}


def main() -> None:
    """Write unicode.json."""
    classes = normalizer_classes() | pre_tokenizer_classes() | grapheme_classes()
    lower = normalizers.Lowercase().normalize_str
    tables = {
        "classes": {name: pack(mask(chars)) for name, chars in classes.items()} | pattern_classes(),
        "scripts": [pack(mask(runs)) for runs in scripts()],
        "lowercase": " ".join(char + lower(char) for char in EVERY if lower(char) != char),
        **case_folds(),
    }
    TABLES.write_text(json.dumps(tables, indent=1, ensure_ascii=False) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
