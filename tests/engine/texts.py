"""Text to encode: some real, and some made to be awkward."""

import inspect
import textwrap

PROSE = [
    "It's 4 o'clock: we'll brew 2,500 ml at 85°C, then—if THEY'RE late—drink it ourselves.\r\n",
    "请把茶叶放进壶里，用热水冲泡三分钟。お茶を一杯いかがですか？ありがとうございます。",
    "Заварите чай кипятком и подождите. Καλημέρα, ΟΔΟΣ. Trà xanh rất tốt cho sức khỏe.",
    "الشَّايُ سَاخِنٌ جِدًّا ١٢٣ चाय बहुत गरम है। ชาร้อนมาก 차 한 잔 주세요 🫖👩‍🔬🇯🇵",
    inspect.getsource(textwrap)[:6000],
]

_FRAGMENTS = [
    *" \t\n\r\x0b\x1c\x85\xa0\u2028\u3000\u200b\u200d\ufeff\ufffd\x00\x04\x7f",
    *"▁Ġ_-/.,!?#²½ſİßΣǅﬁ™ªﾊﾟ¨éabt茶",
    *["  ", "   ", " ", " ", "\r\n", "\n\n", " \n ", "'s", "'LL", "’t", "##", "<0x41>"],
    *["tea", "Tea", "TEAPot", " pot", "at", "eat", "7", "2026", "1234567", "٣٤", "..."],
    *["e\u0301", "\u0301", "\u0323\u0307", "\u1106\u116e\u11af", "물", "茶の湯", "чай", "चाय"],
    *["🍵", "👩\u200d🔬", "𠀋", "a" * 130, "=" * 70, " " * 70],
]


def awkward(random, extra=(), most=14):
    """A few fragments, each of which some stage treats specially."""

    def fragment():
        draw = random.random()
        if extra and draw < 0.15:
            return random.choice(extra)[: random.choice([2, 99, 99, 99])]
        if draw > 0.95:
            return chr(random.choice([random.randrange(0xD800), random.randrange(0xE000, 0x20000)]))
        return random.choice(_FRAGMENTS)

    return "".join(fragment() for _ in range(random.randrange(most)))
