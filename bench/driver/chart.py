"""An SVG chart of each workload's ratio to the fastest peer: bars from 1x, on a logarithmic axis."""

import math
from html import escape

from . import targets
from .report import PEERS, on
from .results import Results
from .table import times

WIDTH, LEFT, RIGHT, TOP, BAR, GAP = 820, 130, 170, 70, 12, 9
COLOURS = ["#1f6fb2", "#e08a1e", "#3a9a5c", "#8a5fb0"]


def _text(x: float, y: float, content: str, style: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" {style}>{escape(content)}</text>'


def _box(x: float, y: float, width: float, height: float, colour: str) -> str:
    return f'<rect x="{x:.1f}" y="{y:.1f}" width="{width:.1f}" height="{height:.1f}" fill="{colour}"/>'


def svg(results: Results) -> str | None:
    """None if no peer took part."""
    series = {threads: ratios for threads in results.thread_counts if (ratios := targets.ratios(results, threads))}
    if not series:
        return None
    ratio_of = {name: ratio for ratios in reversed(series.values()) for name, (ratio, _) in ratios.items()}
    names = sorted(ratio_of, key=lambda name: -ratio_of[name])
    powers = [0.0, *(math.log2(ratio) for ratios in series.values() for ratio, _ in ratios.values())]
    low, high = math.floor(min(powers)), max(1, math.ceil(max(powers)))
    pitch = BAR * len(series) + GAP
    bottom = TOP + pitch * len(names)

    def x_of(power: float) -> float:
        return LEFT + (WIDTH - LEFT - RIGHT) * (power - low) / (high - low)

    parts = [
        _box(0, 0, WIDTH, bottom + 30, "white"),
        _text(16, 26, "The fastest peer's time over ebb's: right of 1x, ebb is faster", 'font-size="15"'),
    ]
    for power in range(low, high + 1):
        parts.append(_box(x_of(power) - 0.5, TOP - 4, 1, bottom - TOP + 4, "#444" if power == 0 else "#e2e2e2"))
        parts.append(_text(x_of(power), bottom + 16, f"{2.0**power:g}x", 'text-anchor="middle"'))
    for row, name in enumerate(names):
        parts.append(_text(LEFT - 10, TOP + pitch * row + (pitch - GAP) / 2 + 4, name, 'text-anchor="end"'))
    for position, (threads, ratios) in enumerate(series.items()):
        colour = COLOURS[position % len(COLOURS)]
        parts.append(_box(16 + 140 * position, 39, 12, 12, colour))
        parts.append(_text(34 + 140 * position, 49, on(threads)))
        for name, (ratio, peer) in ratios.items():
            y = TOP + pitch * names.index(name) + BAR * position
            start, end = sorted([x_of(0), x_of(math.log2(ratio))])
            parts.append(_box(start, y, max(end - start, 1), BAR - 1, colour))
            parts.append(_text(end + 5, y + BAR - 3, f"{times(ratio)} {PEERS[peer.label]}", 'font-size="10"'))
    opening = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{bottom + 30}" '
        f'viewBox="0 0 {WIDTH} {bottom + 30}" font-family="sans-serif" font-size="12" fill="#222">'
    )
    return "\n".join([opening, *parts, "</svg>\n"])
