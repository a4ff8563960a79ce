"""Draws rows of `wgpu-optim bench --json` as an SVG: each step's time beside its floor.

wgpu-optim bench --bare --json | grep -v '"muon"' | python tools/chart.py > chart.svg
"""

import json
import sys
from html import escape
from typing import Any

LEFT, WIDTH, TOP, ROW = 170, 430, 62, 22
STEP_COLOUR, FLOOR_COLOUR = "#2a6fb0", "#c4c9cf"


def text(x: float, y: float, content: str, anchor: str = "start") -> str:
    return f'<text x="{x:.0f}" y="{y}" text-anchor="{anchor}">{escape(content)}</text>'


def bar(x: float, y: float, width: float, height: int, colour: str) -> str:
    return f'<rect x="{x}" y="{y}" width="{width:.0f}" height="{height}" fill="{colour}"/>'


def chart(rows: list[dict[str, Any]]) -> str:
    scale, height = WIDTH / max(row["step_ms"] for row in rows), TOP + ROW * len(rows) + 10
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 720 {height}" width="720"'
        ' font-family="sans-serif" font-size="13" fill="#222">',
        bar(0, 0, 720, height, "#fff"),
        text(12, 22, f"{rows[0]['shapes']} on {rows[0]['adapter']}"),
        bar(LEFT, 37, 14, 9, STEP_COLOUR) + text(LEFT + 20, 46, "step"),
        bar(LEFT + 70, 37, 14, 9, FLOOR_COLOUR) + text(LEFT + 90, 46, "only moving its bytes"),
    ]
    for index, row in enumerate(sorted(rows, key=lambda row: row["step_ms"])):
        y, step, floor = TOP + ROW * index, row["step_ms"], row["floor_ms"]
        parts += [
            text(LEFT - 8, y + 12, row["rule"], "end"),
            bar(LEFT, y, step * scale, 9, STEP_COLOUR),
            bar(LEFT, y + 9, floor * scale, 6, FLOOR_COLOUR),
            text(LEFT + step * scale + 6, y + 12, f"{step:.1f} ms, {step / floor:.2f}×"),
        ]
    return "\n".join([*parts, "</svg>"])


if __name__ == "__main__":
    print(chart([json.loads(line) for line in sys.stdin]))
