#!/usr/bin/env python3
"""Draws the first table of docs/figures.md as docs/figures.svg."""

import math
import re
from pathlib import Path

DOCS = Path(__file__).resolve().parent.parent / "docs"
ENGINES = {"axml": "#0b6bcb", "BaseX": "#d9730d", "Saxon": "#6b7280"}
# The powers of ten that the axis spans, in milliseconds.
LEAST, MOST = -2, 4.5
LEFT, WIDTH, TOP, ROW = 60, 680, 56, 20


def rows() -> list[tuple[str, list[float]]]:
    """Each row's name, and each engine's time."""
    table = (DOCS / "figures.md").read_text(encoding="utf-8").split("\n| ms |")[1].split("\n\n")[0]
    cells = [line.strip("| ").split(" | ") for line in table.splitlines()[2:]]
    return [(row[0], [float(re.sub(r"[^\d.]", "", cell)) for cell in row[1:4]]) for row in cells]


def x(milliseconds: float) -> int:
    return round(LEFT + WIDTH * (math.log10(milliseconds) - LEAST) / (MOST - LEAST))


def main() -> None:
    table = rows()
    bottom = TOP + ROW * len(table)
    shapes = [f'<text x="{LEFT}" y="22" font-weight="bold">XMark, 113 MB: milliseconds, less is better</text>']
    for number, (name, colour) in enumerate(ENGINES.items()):
        left = LEFT + 460 + 75 * number
        shapes.append(f'<circle cx="{left}" cy="18" r="5" fill="{colour}"/><text x="{left + 9}" y="22">{name}</text>')
    for tick in (0.01, 0.1, 1, 10, 100, 1000, 10000):
        shapes.append(f'<path d="M{x(tick)} {TOP - ROW}V{bottom - 8}" stroke="#e5e7eb"/>')
        shapes.append(f'<text x="{x(tick)}" y="{bottom + 8}" text-anchor="middle">{tick:,}</text>')
    for number, (name, times) in enumerate(table):
        y = TOP + ROW * number
        shapes.append(f'<text x="{LEFT - 12}" y="{y + 4}" text-anchor="end">{name}</text>')
        shapes.append(f'<path d="M{x(min(times))} {y}H{x(max(times))}" stroke="#cbd5e1"/>')
        shapes += [
            f'<circle cx="{x(t)}" cy="{y}" r="5" fill="{c}"/>' for t, c in zip(times, ENGINES.values(), strict=True)
        ]
    size = f'viewBox="0 0 {LEFT + WIDTH + 20} {bottom + 20}" font-family="sans-serif" font-size="12"'
    lines = [f'<svg xmlns="http://www.w3.org/2000/svg" {size}>', '<rect width="100%" height="100%" fill="#fff"/>']
    (DOCS / "figures.svg").write_text("\n".join([*lines, *shapes, "</svg>\n"]), encoding="utf-8")


if __name__ == "__main__":
    main()
