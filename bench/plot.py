"""Line charts against message size, as SVG."""

import math
from html import escape
from typing import NamedTuple

WIDTH, HEIGHT = 440, 300
LEFT, RIGHT, TOP, BOTTOM = 48, 20, 34, 30
OURS = "#d55e00"
PEERS = ("#0072b2", "#009e73", "#56b4e9", "#8c8c00", "#cc79a7", "#555555")


class Panel(NamedTuple):
    title: str
    series: dict[str, list[tuple[int, float]]]
    is_logarithmic: bool


def text(x: float, y: float, words: str, anchor: str) -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}">{escape(words)}</text>'


def line(points: list[tuple[float, float]], colour: str, width: float) -> str:
    path = " ".join(f"{x:.1f},{y:.1f}" for x, y in points)
    return f'<polyline points="{path}" fill="none" stroke="{colour}" stroke-width="{width}"/>'


def size_label(bits: int) -> str:
    return f"{1 << bits % 10} {('B', 'KiB', 'MiB')[bits // 10]}"


def value_ticks(values: list[float], is_logarithmic: bool) -> list[float]:
    if is_logarithmic:
        return [10.0**power for power in range(math.floor(math.log10(min(values))), math.ceil(math.log10(max(values))) + 1)]
    step = next(step for power in range(-3, 9) for digit in (1, 2, 5) if 6 * (step := digit * 10.0**power) >= max(values))
    return [step * index for index in range(math.ceil(max(values) / step) + 1)]


def draw_panel(panel: Panel, left: float, pens: dict[str, tuple[str, float]]) -> list[str]:
    points = [point for series in panel.series.values() for point in series]
    first, last = (round(math.log2(pick(size for size, _ in points))) for pick in (min, max))
    ticks = value_ticks([value for _, value in points], panel.is_logarithmic)

    def scaled(value: float) -> float:
        return math.log10(value) if panel.is_logarithmic else value

    def x(bits: float) -> float:
        return left + LEFT + (WIDTH - LEFT - RIGHT) * (bits - first) / (last - first)

    def y(value: float) -> float:
        return HEIGHT - BOTTOM - (HEIGHT - TOP - BOTTOM) * (scaled(value) - scaled(ticks[0])) / (scaled(ticks[-1]) - scaled(ticks[0]))

    parts = [text(left + WIDTH / 2, 20, panel.title, "middle")]
    for tick in ticks:
        parts += [line([(x(first), y(tick)), (x(last), y(tick))], "#dddddd", 1), text(x(first) - 6, y(tick) + 4, f"{tick:g}", "end")]
    parts += [text(x(bits), HEIGHT - BOTTOM + 18, size_label(bits), "middle") for bits in range(first, last + 1, 4)]
    return parts + [line([(x(math.log2(size)), y(value)) for size, value in series], *pens[name]) for name, series in panel.series.items()]


def draw(panels: list[Panel], caption: str) -> str:
    """The panels side by side, over one legend."""
    peers = [name for name in panels[0].series if name != "rucx"]
    pens = {"rucx": (OURS, 3.0)} | {name: (PEERS[index % len(PEERS)], 1.5) for index, name in enumerate(peers)}
    width = WIDTH * len(panels)
    parts = [part for index, panel in enumerate(panels) for part in draw_panel(panel, WIDTH * index, pens)]
    for index, (name, pen) in enumerate(pens.items()):
        left = LEFT + index * (width - LEFT) / len(pens)
        parts += [line([(left, HEIGHT + 12), (left + 20, HEIGHT + 12)], *pen), text(left + 26, HEIGHT + 16, name, "start")]
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {HEIGHT + 50}" font-family="sans-serif" font-size="12">'
    return "\n".join(
        [opening, '<rect width="100%" height="100%" fill="white"/>', *parts, text(width / 2, HEIGHT + 40, caption, "middle"), "</svg>\n"]
    )
