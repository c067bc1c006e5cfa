"""The chart in the docs."""

_LABELS, _BARS, _ROW = 260, 380, 28


def bars(rates):
    """An SVG with a bar for each rate, in records per second."""
    rows = []
    for index, (name, rate) in enumerate(rates.items()):
        y, width = 44 + _ROW * index, round(_BARS * rate / max(rates.values()))
        colour = "#1f5fbf" if name == "streamwatch" else "#8a8f98"
        rows += [
            f'<text x="{_LABELS - 10}" y="{y + 15}" text-anchor="end">{name}</text>',
            f'<rect x="{_LABELS}" y="{y}" width="{width}" height="20" fill="{colour}"/>',
            f'<text x="{_LABELS + width + 8}" y="{y + 15}">{round(rate, -3):,.0f}</text>',
        ]
    size = f'width="{_LABELS + _BARS + 100}" height="{56 + _ROW * len(rates)}"'
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13" fill="#1c2430">',
            f'<rect {size} fill="white"/>',
            '<text x="16" y="26" font-weight="bold">Records per second, from a backlog in Kafka (simulated)</text>',
            *rows,
            "</svg>\n",
        ]
    )
