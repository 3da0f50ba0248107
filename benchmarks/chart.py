"""Draws docs/speed.svg from the ratios that the other benchmarks last kept: python -m benchmarks.chart"""

import json
import math
from pathlib import Path
from xml.sax.saxutils import escape

from benchmarks.common import KEPT

GROUPS = {
    "commands": "Whole commands, beside FFmpeg",
    "kernels": "One 1080p frame on one thread",
}
WIDTH, LABELS, ROW = 800, 420, 22
TICKS = (0.5, 1, 2, 4, 8)


def across(ratio: float) -> float:
    """On a logarithmic scale, so that half as fast is as far from even as twice."""
    return LABELS + (WIDTH - LABELS - 40) * math.log(ratio / 0.4) / math.log(12 / 0.4)


def text(x: float, y: float, words: str, more: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" {more}>{escape(words.replace("`", ""))}</text>'


def main() -> None:
    shapes, y = [], 8
    for name, title in GROUPS.items():
        kept = json.loads((KEPT / f"{name}.json").read_text())
        shapes.append(text(12, y := y + ROW + 6, title, 'font-weight="bold"'))
        for work, ratio in kept["ratios"].items():
            y += ROW
            left, right = sorted((across(1), across(ratio)))
            colour = "#2b7bba" if ratio >= 1 else "#c9722b"
            shapes.append(text(24, y, work))
            shapes.append(f'<rect x="{left:.1f}" y="{y - 12}" width="{right - left:.1f}" height="15" fill="{colour}"/>')
            shapes.append(text(right + 5, y, f"{ratio:.2f}"))
    bottom = y + 12
    grid = [f'<path d="M{across(tick):.1f} 40V{bottom}" stroke="{"#555" if tick == 1 else "#ddd"}"/>' for tick in TICKS]
    grid += [text(across(tick), bottom + 15, f"{tick:g}", 'text-anchor="middle"') for tick in TICKS]
    grid.append(
        text(WIDTH - 12, bottom + 34, f"times as fast as the peer, on {kept['processor']}", 'text-anchor="end"')
    )
    size = f'width="{WIDTH}" height="{bottom + 46}"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13" fill="#222">'
    lines = [head, f'<rect {size} fill="white"/>', *grid, *shapes, "</svg>\n"]
    (Path(__file__).parents[1] / "docs/speed.svg").write_text("\n".join(lines))


if __name__ == "__main__":
    main()
