"""Splitting text into chunks: their sizes, their boundaries, and the cost of finding them."""

import textwrap
from itertools import pairwise
from random import Random

import pytest
import regex

from tests.engine.families import (
    is_left_to_sweeps,
    loaded,
    loaded_in_reference,
    loaded_on_general_path,
)
from tests.engine.texts import PROSE, awkward
from tests.sweeps import sampled, seeds, sweeping
from tokenwire.engine import Chunk, InputError, Tokenizer
from tokenwire.engine._encoding.outline import MarkupOutline
from tokenwire.engine.unstable import Budget, OverBudget, chunks

CODE = "```py\n# Boil. Then wait\nboil()\n\n\npour()\n```"
MARKUP = ["# Tea", "## Pot\n### Cup", "Tea\n===", "```", "~~~~", "- ```sh", CODE, "1. Tea", "🇳🇴🇸🇪"]


def pieces(text, most, tokenizer=None, **options):
    """Return the chunks' texts. By default `most` counts characters, as CANINE's tokens do."""
    found = (tokenizer or Tokenizer.canine()).chunk(text, most + 2 * (not tokenizer), **options)
    return [text[start:end] for start, end, _ in found]


def cost(name, text):
    budget = Budget(1e12)
    with budget:
        loaded(name).chunk(text, 100, overlap=10)
    return 1e12 - budget.left


@pytest.mark.parametrize("seed", seeds(20, quick=2))
@pytest.mark.parametrize(
    "name",
    sweeping(
        ["gpt2", "llama3", "mistral-style", "bert", "t5", "xlm-roberta"], when=is_left_to_sweeps
    ),
)
def test_every_chunk_fits_and_no_text_is_lost(name, seed):
    random, reference = Random(seed), loaded_in_reference(name)
    for _ in range(12):
        parts = [*random.sample(PROSE, 3), *(awkward(random, ["</s>"], 80) for _ in range(5))]
        parts += random.sample(MARKUP, 4)
        text = random.choice(["", " ", "\n\n", "\n", "\r\n"]).join(random.sample(parts, 9))
        most = random.choice([40, 64, 200])
        overlap = random.choice([0, 0, 1, 10, most - 6])
        chunks = loaded(name).chunk(text, most, overlap=overlap)
        kept = [False] * len(text)
        for start, end, count in chunks:
            assert len(reference.encode(text[start:end])) == count <= most
            assert text[start:end] == text[start:end].strip() != ""
            kept[start:end] = [True] * (end - start)
        assert all(is_kept or char.isspace() for char, is_kept in zip(text, kept, strict=True))
        for first, second in pairwise(chunks):
            assert first.start < second.start and first.end < second.end
            shared = text[second.start : first.end]
            assert len(reference.encode(shared, add_special_tokens=False)) <= overlap


@pytest.mark.parametrize(
    ("expected", "gaps", "most"),
    [
        (["One.\nTwo.", "Three.\nFour."], ["\n\n"], 20),
        (["One.\r\nTwo.", "Three.\r\nFour."], ["\r\n \r\n"], 24),
        (["One. Two", "Three. Four."], ["\n"], 18),
        (["It is hot.", "Use e.g. tea now"], [" "], 20),
        (['He said "no."', "Then he left"], [" "], 20),
        (["it is hot.", "so we wait"], [" "], 15),
        (["It is hot.", "Ask Dr. Li or J. Wu"], [" "], 28),
        (["It is hot.", "See No. 5, e.g. This"], [" "], 28),
        (["Boil it.", "2. Pour it out"], [" "], 16),
        (["1. Boil the", "water"], [" "], 12),
        (["So did I.", "Then we all left"], [" "], 20),
        (["Use plan B.", "Then we all left"], [" "], 20),
        (["Total: 42.", "Then we all left"], [" "], 20),
        (["(Use plan B.)", "Then we all left"], [" "], 22),
        (["In the U.S.", "Then we all left"], [" "], 20),
        (["it is hot.", "ask for J. Wu"], [" "], 22),
        (["Ask Dr. Li or", "me"], [" "], 14),
        (["Use e.g. Assam", "tea"], [" "], 15),
        (["It has E. coli", "too"], [" "], 15),
        (["By J. R. Wu or", "me"], [" "], 15),
        (["A. Boil the", "water"], [" "], 12),
        (["It was 1990.", "Then we left"], [" "], 20),
        (["**It is hot.**", "So we wait"], [" "], 20),
        (["Il dit « Non. »", "Puis il part"], [" "], 22),
        (["Er sagt „Nein.“", "Dann geht er"], [" "], 22),
        (["Τι θες;", "Θέλω ένα τσάι"], [" "], 16),
        (["Τι θες\u037e", "Θέλω ένα τσάι"], [" "], 16),
        (["Go on.", "Tea; Milk too"], [" "], 16),
        (["လှေ ထွက်သည်။", "လှေ၊ မနက် ထွက်"], [" "], 24),
        (["ខ្ញុំផឹកតែ។", "អ្នកផឹកទឹក"], [""], 18),
        (["ཇ་འཐུང་།", "ཆུ་བསྐོལ་བ"], [""], 15),
        (["ཇ་འཐུང་", "བསྐོལ་བ"], [""], 10),
        (["Tea‼\ufe0f", "Yes it is"], [" "], 10),
        (["好。", "（对吗？），是的"], [""], 9),
        (["green tea", "and black"], [" "], 9),
        (["请把茶叶放进壶里。", "用热水，泡三分钟"], [""], 14),
        (["彼は「はい。」", "と言って、帰った"], [""], 13),
        (["请把茶叶，", "放进壶里用热水"], [""], 8),
        (["很好的问题.", "再做,决定吧"], [""], 10),
        (["ペンです．", "あれは１．５本"], [""], 11),
        (["a", "100\xa0000"], [" "], 7),
        (["私は", "緑茶が", "大好き"], ["", ""], 4),
        (["abcd", "efgh", "i"], ["", ""], 4),
        (["abc", "e\u0301", "👩\u200d🔬x"], ["", ""], 4),
    ],
)
def test_a_chunk_ends_at_the_best_boundary_in_reach(expected, gaps, most):
    text = "".join(map(str.__add__, expected, [*gaps, ""]))
    assert pieces(f" \n{text}\n", most) == expected


def test_every_sentence_terminator_beats_a_word():
    terminators = regex.findall(r"\p{Sentence_Terminal}", "".join(map(chr, range(0x20000))))
    assert len(terminators) >= 170
    for stop in terminators:
        assert pieces(f"Hot tea{stop} We wait here", 17) == [f"Hot tea{stop}", "We wait here"]


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("gap", ["\n", "\n\n"])
@pytest.mark.parametrize(
    "heading",
    [
        "# Tea",
        "  ## Tea. Pot ##",
        "# Tea\n## Pot\n\n### Cup",
        "Green tea\n===",
        "Tea\n---",
        "Green tea\n~~~~~~~~~",
        "Parameters:\n~~~~~~~~~~~",
        "New in 2.\n`````````",
        "Green tea\n~~~~~",
        "~~~~~\nTea:\n~~~~~",
        "*****\n Tea\n*****",
        "~~~~~\nTea\n~~~~~",
    ],
)
def test_a_heading_stays_with_the_text_under_it(heading, gap, newline):
    section = f"{heading}{gap}Boil".replace("\n", newline).strip()
    text = f"It is hot.\n\n{heading}{gap}Boil the water. Warm the pot.".replace("\n", newline)
    for most in range(max(len(section), 10), len(text)):
        assert any(section in piece for piece in pieces(text, most)), most
        assert any(section in piece for piece in pieces(text, most, overlap=6)), most


@pytest.mark.parametrize(
    ("text", "most", "expected"),
    [
        ("# Tea\n\nSteeping", 10, ["# Tea", "Steeping"]),
        ("## Tea\n## Pot\n## Cup\nBoil", 14, ["## Tea\n## Pot", "## Cup\nBoil"]),
        ("# Green tea pot\nBoil", 11, ["# Green tea", "pot\nBoil"]),
        ("# 茶\n\n请把茶叶放进壶里", 8, ["# 茶\n\n请把茶", "叶放进壶里"]),
        (f"# Tea\n\n{CODE}", len(CODE), ["# Tea", CODE]),
    ],
)
def test_a_heading_gives_way_only_to_what_cannot_fit_beside_it(text, most, expected):
    assert pieces(text, most) == expected


@pytest.mark.parametrize(
    "line",
    ["#tea", "Tea\n\n---", "x\n    # Tea", "# a\n# b\n# c", "```\n# Tea\n```", "a\nb: c\n--"],
)
def test_what_only_looks_like_a_heading_may_end_a_chunk(line):
    assert pieces(f"{line}\n\nBoil the water", len(line) + 13)[0] == line


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("gap", ["\n", "\n\n"])
@pytest.mark.parametrize(
    "block",
    [
        CODE,
        f"## Tea\n\n{CODE}",
        CODE.replace("```", "~~~"),
        f"````md\n{CODE}\n\n~~~~\n\ntea\n`````",
        "```\nboil()\n\n    ```\n\npour()\n```",
        textwrap.indent(CODE, "    "),
        textwrap.indent(CODE, "> ", bool),
        "1. " + textwrap.indent(CODE, "   ").lstrip(),
    ],
)
def test_a_fenced_block_stays_whole_if_it_fits(block, gap, newline):
    text = gap.join(["It is ```hot```.", block, "So wait. Or", block, "Done."])
    text, block = text.replace("\n", newline), block.replace("\n", newline).strip()
    for most in range(len(block), len(text), 3):
        for overlap in 0, 12:
            found = pieces(text, most, overlap=overlap)
            assert sum(piece.count(block) for piece in found) == 2, (most, overlap)


@pytest.mark.parametrize("name", ["gpt2", "llama3", "bert"])
def test_a_fenced_block_that_fits_exactly_stays_whole(name):
    most = len(loaded(name).encode_ids(CODE))
    assert pieces(f"Tea.\n\n{CODE}\n\n\nDone.", most, loaded(name)) == ["Tea.", CODE, "Done."]


def fenced(text):
    outline = MarkupOutline(text)
    blocks = sorted({outline.around(at) for at in range(len(text))} - {None})
    return [text[block.start : block.end] for block in blocks if block.is_fenced]


@pytest.mark.parametrize("mark", ["~~~", "~~~~", "```", "````"])
@pytest.mark.parametrize("above", ["Or", "Code", "Run:", "Run it like this."])
@pytest.mark.parametrize("code", ["a = 1\n\nb = 2", "a", "{\n\n}", "a = 1\n"])
def test_a_closed_fence_under_text_opens_a_block(above, mark, code):
    block = f"{mark}\n{code}\n{mark}"
    assert fenced(f"{above}\n{block}\n\n# Next\n\nTea.\n\n" * 3) == [block] * 3


@pytest.mark.parametrize("mark", ["~~~", "```"])
def test_a_short_fence_may_have_a_blank_line_under_it(mark):
    block = f"{mark}\n\na = 1\n{mark}"
    assert fenced(f"Or\n{block}\n\nTea.") == [block]


@pytest.mark.parametrize("count", [1, 2, 3])
@pytest.mark.parametrize(
    "section",
    [
        "Parameters:\n~~~~~~~~~~~\n\nTea.",
        "Parameters:\n~~~~~~~~~~~\nTea.",
        "New in 2.\n`````````\n\nTea.",
        "API\n~~~\n\nTea.",
        "API\n```\n\nTea.",
        "Usage\n~~~~~\nTea.\n\nMore usage\n~~~~~~~~~~\nTea.",
        "~~~ Tea ~~~\n\nTea.",
    ],
)
def test_an_underline_or_a_banner_opens_no_block(section, count):
    assert fenced(f"{section}\n\n" * count + CODE) == [CODE]


@pytest.mark.parametrize(
    "before", ["A long title\n~~~~~\n", "Tea.\nA pot.\n~~~", "Tea.\n\n~~~~~\n"]
)
def test_bare_tildes_that_are_never_closed_open_no_block(before):
    assert fenced(f"{before}\nTea.\n\n{CODE}") == [CODE]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Setup\n~~~~~\nRun make.\n\nUsage\n~~~~~", []),
        ("Usage\n~~~~~\nmake\nmake test\n~~~~~", ["~~~~~\nmake\nmake test\n~~~~~"]),
    ],
)
def test_the_line_above_the_closer_tells_an_underline_from_a_fence(text, expected):
    assert fenced(text) == expected


def test_an_unclosed_fence_runs_to_the_end():
    block = CODE.removesuffix("\n```")
    assert pieces(f"Tea.\n\n{block}\n", len(block)) == ["Tea.", block]


def test_a_fenced_block_that_cannot_fit_is_cut_at_blank_lines_and_lines():
    assert pieces(f"# Tea\n{CODE}", 38) == [
        "# Tea\n```py\n# Boil. Then wait\nboil()",
        "pour()\n```",
    ]
    assert pieces(CODE, 25) == ["```py\n# Boil. Then wait", "boil()\n\n\npour()\n```"]
    assert pieces("```\nboil()\npour()\n```", 18) == ["```\nboil()", "pour()\n```"]
    assert pieces("```\nA b. Then c d\n```", 15) == ["```\nA b. Then c", "d\n```"]


def test_an_overlap_starts_after_a_block_or_at_a_line_of_code():
    text = f"{CODE}\nSo.\n\nWait a while"
    assert pieces(text, len(CODE) + 4, overlap=16) == [f"{CODE}\nSo.", "So.\n\nWait a while"]
    text = "```\na = 1 + 2\nb = 3\nc = 4 + 5\n```"
    assert pieces(text, 20, overlap=9) == ["```\na = 1 + 2\nb = 3", "b = 3\nc = 4 + 5\n```"]


@pytest.mark.parametrize("seed", seeds(20, quick=2))
@pytest.mark.parametrize(("indent", "newline"), [("", "\n"), ("   ", "\r\n"), ("> ", "\r")])
@pytest.mark.parametrize("case", [str, str.upper])
def test_hard_wrapped_text_is_cut_at_sentences(case, indent, newline, seed):
    random = Random(seed)
    model = "we pour the hot water over green leaves, and wait for `steep()` in Kyoto"
    words = model.split()
    sentences = (" ".join(random.choices(words, k=random.randint(3, 12))) for _ in range(40))
    prose = " ".join(f"Then {each} again." for each in sentences)
    lines = textwrap.wrap(case(prose), random.choice([40, 60, 72, 100]))
    text = newline.join(indent + line for line in lines)
    for most in 50, 80, 200:
        assert {piece[-6:] for piece in pieces(text, most, loaded("gpt2"))} == {case("again.")}


def test_hard_wrapped_chinese_is_cut_at_sentences():
    text = textwrap.fill("请把茶叶放进壶里，再用热水泡三分钟。" * 20, 31)
    assert {piece[-1] for piece in pieces(text, 100)} == {"。"}


def test_a_list_of_wrapped_items_is_cut_between_them():
    item = textwrap.fill("- Boil it. " + "Then we pour the water and wait " * 3, 40)
    assert pieces("\n".join([item] * 3), 2 * len(item) - 5) == [item] * 3


@pytest.mark.parametrize(
    "lines",
    [
        ["pot = fill(kettle)  # It is hot. Take care", "cup = pour(pot, 2)  # Not all. Keep some"],
        ["for cup in cups:", "    assert cup, 'No cup. Get one'", "    pour(cup)", "return cups"],
        ["- Boil the water. Then let it cool a bit", "- warm the pot. Then add the green tea"],
        ["| green | It is mild. Steep it briefly |", "| black | It is dark. Steep it longer |"],
        ["12:00:01 INFO Kettle on. Heating the water", "12:00:09 WARN Too hot. Cooling the water"],
        ["12:00:01 INFO KETTLE ON. HEATING THE WATER", "12:00:09 WARN TOO HOT. COOLING THE WATER"],
        ["INFO Kettle on. Heating the water to 80 C", "WARN Too hot. Cooling the water to 80 C"],
        ["kettle: Switched on. Heating the water", "kettle: Far too hot. Cooling the water"],
        ["The kettle sings. The morning light is thin", "And steam goes up. We let the day begin"],
        ["the kettle sings. I wait", "and steam goes up. It is late in the long day", "so. Tea"],
    ],
    ids=[
        "comments",
        "code",
        "list",
        "table",
        "log",
        "capitals",
        "levels",
        "syslog",
        "verse",
        "free verse",
    ],
)
def test_lines_of_their_own_beat_sentences(lines):
    text = "\n".join(lines * 8)
    for most in range(50, 200, 7):
        assert {text[end : end + 1] for _, end, _ in Tokenizer.canine().chunk(text, most)} == {
            "\n",
            "",
        }


@pytest.mark.parametrize("overlap", [0, 3])
@pytest.mark.parametrize("before", ["", "a", "a🇽 ", "🇽b"])
def test_flags_are_never_cut_in_half(before, overlap):
    text = before + "🇳🇴🇸🇪" * 60
    for most in 4, 5, 33, 50, 67:
        chunks = Tokenizer.canine().chunk(text, most + 2, overlap=overlap)
        cuts = {at - len(before) for chunk in chunks for at in chunk[:2] if at > len(before)}
        assert {at % 2 for at in cuts} == {0}


def test_an_overlap_gives_way_to_a_grapheme():
    assert pieces("ab👩\u200d🔬", 3, overlap=1) == ["ab", "👩\u200d🔬"]
    assert pieces("👩\u200d🔬", 2) == ["👩\u200d", "🔬"]


def test_an_overlap_starts_at_a_word_where_there_is_one():
    assert pieces("aa bb cc dd ee", 8, overlap=3) == ["aa bb cc", "cc dd ee"]
    assert pieces("abe\u0301cde", 5, overlap=2) == ["abe\u0301c", "cde"]
    assert pieces("A b\n\nbb cc dd", 6, overlap=3) == ["A b", "bb cc", "cc dd"]
    assert pieces("# A\n\nbb cc dd", 7, overlap=3) == ["# A\n\nbb", "bb cc", "cc dd"]
    assert pieces("abcdefg", 4, overlap=1) == ["abcd", "defg"]


def test_stored_truncation_and_the_general_path_change_nothing():
    text = "tea " * 300
    assert loaded("minilm").chunk(text, 512) == [Chunk(0, len(text) - 1, 302)]
    assert loaded_on_general_path("bert").chunk(text, 50) == loaded("bert").chunk(text, 50)


@pytest.mark.parametrize(
    "unit",
    sampled(["a", " ", "\x01", "a\n\n", "。", "\u0301", ". ", "\n"], every=4)
    + sampled(["🇳", "👩\u200d", "\u1100", "”", "#", "`", "~", ">", "\r"], every=9),
)
def test_a_million_repeats_are_cut_in_linear_time(unit):
    """Quadratic work here would take hours, so finishing at all shows that it is not done."""
    text = "x" + unit * 1_000_000 + "x"
    for name in "gpt2", "bert":
        chunks = loaded(name).chunk(text, 500, overlap=20)
        assert (chunks[0].start, chunks[-1].end) == (0, len(text))


@pytest.mark.parametrize(
    "unit",
    [
        "## a\n",
        "a\n==\n",
        "```\n",
        "```a\n",
        "a\n- ~~~\n",
        "a\n",
        "🇳🇴",
        ".”",
        "Dr. ",
        "we wait for tea " * 3 + "\n",
    ],
)
def test_the_work_that_is_charged_grows_in_proportion(unit):
    cost("gpt2", unit * 1000)  # the first call may pay for what is then remembered
    assert 8 < cost("gpt2", unit * 10_000) / cost("gpt2", unit * 1000) < 12


@pytest.mark.parametrize("name", ["gpt2", "bert"])
@pytest.mark.parametrize(("first", "filler"), [("", "\n"), ("\nx", " "), ("\n", "x")])
def test_a_fenced_block_is_not_measured_again_for_each_heading_above_it(name, first, filler):
    few, many = ("## a b c\n\n" * n + f"```{first}{filler * 10 * n}y\n```" for n in (400, 4000))
    cost(name, few)
    assert cost(name, many) / cost(name, few) < 12


def test_a_budget_stops_the_search_for_headings():
    with pytest.raises(OverBudget), Budget(10_000):
        chunks(loaded("gpt2"), "## a\n" * 10_000, 100, 0, "char", None)


@pytest.mark.parametrize(
    ("name", "text", "most", "overlap", "cause"),
    [
        ("bert", "tea", 2, 0, "no room beside 2 special tokens"),
        ("gpt2", "tea", 5, 5, "an overlap of 5"),
        ("gpt2", "tea", 5, -1, "overlap must be"),
        ("gpt2", "tea", 1.5, 0, "max_tokens must be"),
        ("gpt2", b"tea", 5, 0, "must be a str"),
        ("gpt2", "tea \ud800", 5, 0, "surrogate at index 4"),
        ("gpt2", "a 🍵", 1, 0, "character at index 2"),
    ],
)
def test_what_cannot_be_cut_says_why(name, text, most, overlap, cause):
    with pytest.raises(InputError, match=cause):
        loaded(name).chunk(text, most, overlap=overlap)


def test_white_space_has_no_chunks():
    assert loaded("gpt2").chunk("", 5) == loaded("gpt2").chunk(" \n\u3000", 5) == []
