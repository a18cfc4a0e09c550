"""The tables' ratios as an SVG chart, on one logarithmic axis."""

from html import escape
from math import ceil, floor, log10
from statistics import median

from report import Table, quartiles, rounded

WIDTH, LEFT, RIGHT, TOP, LINE = 900, 330, 730, 76, 18
FIGURE, EVEN, GRID = "#1f6fb2", "#777777", "#dddddd"


def text(x: float, y: float, words: str, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y + 4:.0f}" {style}>{escape(words)}</text>'


def line(x1: float, y1: float, x2: float, y2: float, colour: str, width: int = 1) -> str:
    return f'<path d="M{x1:.1f} {y1:.1f}L{x2:.1f} {y2:.1f}" stroke="{colour}" stroke-width="{width}"/>'


def draw(tables: list[Table]) -> str:
    ratios = [ratio for table in tables for row in table.rows for ratio in quartiles(row.ratios())]
    ratios.append(1)
    first, last = floor(log10(min(ratios) / 1.1)), ceil(log10(max(ratios) * 1.1))
    bottom = TOP + LINE * sum(len(table.rows) + 1.5 for table in tables)

    def place(ratio: float) -> float:
        return LEFT + (RIGHT - LEFT) * (log10(ratio) - first) / (last - first)

    shapes = [
        text(
            10, 16, "tirpp's time, as a multiple of the other's. Less is better.", 'font-weight="bold" font-size="14"'
        ),
        text(10, 36, "A dot is the median, and its line joins the quartiles."),
    ]
    for power in range(first, last + 1):
        x = place(10**power)
        shapes.append(line(x, TOP - 6, x, bottom - LINE, EVEN if power == 0 else GRID))
        shapes.append(text(x, TOP - 16, f"{10**power:g}", 'text-anchor="middle"'))
    y = TOP
    for table in tables:
        shapes.append(text(10, y, f"{table.title}, against {table.columns[1]}", 'font-weight="bold"'))
        for row in table.rows:
            y += LINE
            low, middle, high = map(place, quartiles(row.ratios()))
            figure = rounded(median(table.shown(row))) + (" times as fast" if table.times_as_fast else "")
            shapes.append(text(24, y, row.name.replace("`", "")))
            shapes.append(line(low, y, high, y, FIGURE, 2))
            shapes.append(f'<circle cx="{middle:.1f}" cy="{y:.0f}" r="4" fill="{FIGURE}"/>')
            shapes.append(text(RIGHT + 20, y, figure, f'fill="{FIGURE}"'))
        y += 1.5 * LINE
    size = f'width="{WIDTH}" height="{bottom:.0f}"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12">'
    return "\n".join([head, f'<rect {size} fill="white"/>', *shapes, "</svg>\n"])
