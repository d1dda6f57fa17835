"""Speeds as a bar chart in SVG."""

from collections.abc import Mapping
from html import escape

from benchmarks.engine.contenders import OURS, REFERENCE, fastest_peer

_COLOURS = {OURS: "#0969da", "fastest peer": "#8c959f", REFERENCE: "#d4a72c"}
_LEFT, _TOP, _PANEL, _BAR, _GROUP = 130, 74, 290, 12, 48

# Megabytes a second by text, tokenizer and engine.
Speeds = Mapping[str, Mapping[str, Mapping[str, float]]]


def _label(x: float, y: float, text: str, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" {style}>{escape(text)}</text>'


def _bar(x: float, y: float, width: float, colour: str) -> str:
    return f'<rect x="{x}" y="{y}" width="{width:.1f}" height="{_BAR - 1}" fill="{colour}"/>'


def draw(speeds: Speeds) -> str:
    names = list(next(iter(speeds.values())))
    top_speed = max(max(cell.values()) for rows in speeds.values() for cell in rows.values())
    bold = 'font-weight="bold" font-size="13"'
    shapes = [_label(10, 22, "Text to ids: MB a second on one core, on text not seen before", bold)]
    for index, (engine, colour) in enumerate(_COLOURS.items()):
        shapes += _bar(10 + 110 * index, 32, 11, colour), _label(26 + 110 * index, 42, engine)
    shapes += (_label(10, _TOP + _GROUP * row + 22, name) for row, name in enumerate(names))
    for column, (text, rows) in enumerate(speeds.items()):
        x = _LEFT + _PANEL * column
        shapes.append(_label(x, _TOP - 8, text, bold))
        for row, cell in enumerate(rows.values()):
            peer = fastest_peer(cell)
            bars = zip((OURS, peer, REFERENCE), _COLOURS.values(), strict=True)
            for index, (engine, colour) in enumerate(bars):
                y, speed = _TOP + _GROUP * row + _BAR * index, cell.get(engine, 0)
                width = speed / top_speed * (_PANEL - 70)
                caption = f"{speed:.0f} {peer if index == 1 else ''}".strip()
                shapes += _bar(x, y, width, colour), _label(x + width + 4, y + 10, caption)
    size = f'width="{max(_LEFT + _PANEL * len(speeds), 520)}" height="{_TOP + _GROUP * len(names)}"'
    head = (
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="11">'
    )
    return "\n".join([head, '<rect width="100%" height="100%" fill="white"/>', *shapes, "</svg>\n"])
