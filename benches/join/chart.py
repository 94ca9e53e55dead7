"""The bar chart of docs/performance.md."""

from html import escape

from measure import Cost

WIDTH, LABELS, BARS, LINE = 760, 150, 540, 22


def bars(groups: dict[str, dict[str, Cost]]) -> str:
    """An SVG of wall times, all on one scale."""
    longest = max(cost.seconds for costs in groups.values() for cost in costs.values())
    shapes, y = [], 0
    for title, costs in groups.items():
        y += LINE + 8
        shapes.append(f'<text x="8" y="{y}" font-weight="bold">{escape(title)}</text>')
        for name, cost in costs.items():
            y += LINE
            width = cost.seconds / longest * BARS
            colour = "#c2410c" if name.startswith("Flow") else "#94a3b8"
            shapes += [
                f'<text x="{LABELS - 8}" y="{y}" text-anchor="end">{escape(name)}</text>',
                f'<rect x="{LABELS}" y="{y - 13}" width="{width:.1f}" height="16" fill="{colour}"/>',
                f'<text x="{LABELS + width + 6:.1f}" y="{y}">{cost.seconds:.1f} s</text>',
            ]
    size = f'width="{WIDTH}" height="{y + LINE}"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13">'
    return "\n".join([opening, f'<rect {size} fill="white"/>', *shapes, "</svg>\n"])
