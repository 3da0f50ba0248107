"""Draws docs/speed.svg from the ratios that the other benchmarks last saved: python -m benchmarks.chart"""

import json
import math
from pathlib import Path
from xml.sax.saxutils import escape

from benchmarks.common import RATIOS_FOLDER

GROUPS = {
    "commands": "Whole commands, compared with FFmpeg",
    "kernels": "One 1080p frame on one thread",
}
WIDTH, LABEL_WIDTH, ROW_HEIGHT = 800, 420, 22
TICKS = (0.5, 1, 2, 4, 8)


def x_of(ratio: float) -> float:
    """Return the x coordinate of a ratio. The scale is logarithmic, so 0.5 is as far from 1 as 2 is."""
    return LABEL_WIDTH + (WIDTH - LABEL_WIDTH - 40) * math.log(ratio / 0.4) / math.log(12 / 0.4)


def text(x: float, y: float, words: str, attributes: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" {attributes}>{escape(words.replace("`", ""))}</text>'


def main() -> None:
    shapes, y = [], 8
    for name, title in GROUPS.items():
        saved = json.loads((RATIOS_FOLDER / f"{name}.json").read_text())
        shapes.append(text(12, y := y + ROW_HEIGHT + 6, title, 'font-weight="bold"'))
        for work, ratio in saved["ratios"].items():
            y += ROW_HEIGHT
            left, right = sorted((x_of(1), x_of(ratio)))
            colour = "#2b7bba" if ratio >= 1 else "#c9722b"
            shapes.append(text(24, y, work))
            shapes.append(f'<rect x="{left:.1f}" y="{y - 12}" width="{right - left:.1f}" height="15" fill="{colour}"/>')
            shapes.append(text(right + 5, y, f"{ratio:.2f}"))
    bottom = y + 12
    grid = [f'<path d="M{x_of(tick):.1f} 40V{bottom}" stroke="{"#555" if tick == 1 else "#ddd"}"/>' for tick in TICKS]
    grid += [text(x_of(tick), bottom + 15, f"{tick:g}", 'text-anchor="middle"') for tick in TICKS]
    grid.append(
        text(WIDTH - 12, bottom + 34, f"times as fast as the peer, on {saved['processor']}", 'text-anchor="end"')
    )
    size = f'width="{WIDTH}" height="{bottom + 46}"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13" fill="#222">'
    lines = [head, f'<rect {size} fill="white"/>', *grid, *shapes, "</svg>\n"]
    (Path(__file__).parents[1] / "docs/speed.svg").write_text("\n".join(lines))


if __name__ == "__main__":
    main()
