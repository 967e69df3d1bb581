"""Where things go in a chart, in percent of its width and height, from the top left.

Lines and bands are an SVG that stretches. Labels and links are HTML laid over it, so that they keep
their size on a phone and can be reached by keyboard.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

from everyrun.stats import Figure, Summary

_LABEL_HEIGHT = 17
_LEAST_COVERAGE = 0.9
_MOST_DOTS = 31
_NAME_WIDTH, _NAME_HEIGHT = 36, 8


class Tick(NamedTuple):
    at: float
    label: str


class Spot(NamedTuple):
    x: float
    y: float
    has_room: bool
    """A name beside it would be clear of the other spots and their names."""


class Dot(NamedTuple):
    x: float
    y: float
    label: str
    figure: Figure


@dataclass(frozen=True, slots=True)
class Line:
    name: str
    path: str
    band: str
    dots: list[Dot]

    @property
    def crowded(self) -> bool:
        return len(self.dots) > _MOST_DOTS


@dataclass(frozen=True, slots=True)
class Chart:
    lines: list[Line]
    x_ticks: list[Tick]
    y_ticks: list[Tick]

    @property
    def label_heights(self) -> list[float]:
        """Beside the end of each line, from the top one down, and moved apart where they meet."""
        heights: list[float] = []
        for line in self.lines:
            floor = heights[-1] + _LABEL_HEIGHT if heights else 0
            heights.append(max(line.dots[-1].y, floor))
        over = max(max(heights, default=0) - 100, 0)
        return [height - over for height in heights]


def height(rate: float, floor: float = 0) -> float:
    return round(100 - 100 * (rate - floor) / (1 - floor), 2)


def across(index: float, last: float) -> float:
    return round(100 * index / last, 2) if last else 50


def spots(points: Sequence[tuple[float, float]]) -> list[Spot]:
    """For points whose coordinates go from 0 to 1, from the bottom left."""
    places = [(across(x, 1), height(y)) for x, y in points]

    def nearby(x: float, y: float) -> int:
        return sum(abs(x - a) < 2 * _NAME_WIDTH and abs(y - b) < _NAME_HEIGHT for a, b in places)

    return [Spot(x, y, nearby(x, y) == 1) for x, y in places]


def rate_ticks(floor: float = 0) -> list[Tick]:
    step = 25 if floor < 0.5 else 10
    return [Tick(height(at / 100, floor), f"{at}%") for at in range(round(floor * 100), 101, step)]


def line(name: str, points: Sequence[tuple[float, str, Figure]], floor: float = 0) -> Line:
    """An unknown figure breaks the line and the band: nothing is drawn across it."""
    path, band, dots = "", "", []
    for known, group in groupby(points, key=lambda point: point[2].value is not None):
        if not known:
            continue
        own = [Dot(x, height(f.value or 0, floor), label, f) for x, label, f in group]
        dots += own
        path += "M" + "L".join(f"{dot.x} {dot.y}" for dot in own)
        band += _band(own, floor)
    return Line(name, path, band, dots)


def _band(dots: Sequence[Dot], floor: float) -> str:
    spans = [
        (dot.x, height(dot.figure.low, floor), height(dot.figure.high, floor))
        for dot in dots
        if dot.figure.low is not None and dot.figure.high is not None
    ]
    if len(spans) == 1:
        x, low, high = spans[0]
        spans = [(x - 0.6, low, high), (x + 0.6, low, high)]
    edge = [f"{x} {high}" for x, _, high in spans] + [f"{x} {low}" for x, low, _ in spans[::-1]]
    return f"M{'L'.join(edge)}Z" if edge else ""


def curves(results: Summary) -> Chart | None:
    """pass@k and pass^k against k, or None where there is no curve to draw.

    They end where over a tenth of the tasks drop out, as a change of tasks would bend them.
    """
    least = _LEAST_COVERAGE * results.pass_hat_k.get(1, Figure()).n
    n = max((k for k, figure in results.pass_hat_k.items() if figure.n >= least), default=0)
    lines = [
        line(name, [(across(k - 1, n - 1), str(k), f) for k, f in figures.items() if k <= n])
        for name, figures in (("pass@", results.pass_at_k), ("pass^", results.pass_hat_k))
    ]
    if not (lines := [each for each in lines if len(each.dots) > 1]):
        return None
    step = 1 if n <= 8 else round_step(n / 5)
    ks = sorted({1, n} | {k for k in range(step, n, step) if n - k > step / 2})
    return Chart(lines, [Tick(across(k - 1, n - 1), str(k)) for k in ks], rate_ticks())


def round_step(least: float) -> int:
    """The first of 1, 2, 5, 10, 20 and so on that is not under `least`."""
    power: int = 10 ** max(math.floor(math.log10(least)), 0)
    return next(power * factor for factor in (1, 2, 5, 10) if power * factor >= least)
