"""The curve across attempts, in a box of 100 by 100 with the origin at the top left. Pure."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise

from ...module_utils._node.curve import Point

_LOGARITHMIC_ABOVE = 100
_MOST_MARKS = 50
_TINY = 1e-100


@dataclass(frozen=True)
class Line:
    series: int
    """Its place in `Chart.legend`."""
    points: str
    band: str
    """The outline of the least and greatest values, where a point stands for several."""
    start: tuple[float, float]
    end: tuple[float, float]


@dataclass(frozen=True)
class Chart:
    legend: list[str]
    lines: list[Line]
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]
    broken_at: list[float]
    by_step: bool
    logarithmic: bool
    count: int
    broken: int
    last: str
    low: str
    high: str


def number(value: float) -> str:
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e12 else f"{value:.4g}"


def draw(curves: Sequence[tuple[str, Sequence[Point]]]) -> Chart | None:
    """`curves` has each attempt's points, oldest first. Those of one name get one colour."""
    every = [point for _name, points in curves for point in points]
    if not every:
        return None
    by_step = all(_steps_rise(points) for _name, points in curves)
    counts = list(accumulate(point.count + point.broken for point in every))
    xs = [point.step or 0 for point in every] if by_step else [float(count) for count in counts]
    sound = [point for point in every if point.count]
    low, high = min((point.low for point in sound), default=0), max((point.high for point in sound), default=1)
    logarithmic = low > 0 and high / low > _LOGARITHMIC_ABOVE
    across, x_ticks = _linear(min(xs), max(xs), margin=0, least_step=1)
    up, y_ticks = _logarithmic(low, high) if logarithmic else _linear(low, high, margin=0.06)

    def place(x: float, y: float) -> tuple[float, float]:
        return across(x), round(100 - up(y), 2)

    legend, lines, remaining = list(dict.fromkeys(name for name, _points in curves)), [], iter(xs)
    for name, points in curves:
        own = [(x, point) for point, x in zip(points, remaining, strict=False) if point.count]
        if own:
            means = [place(x, point.mean) for x, point in own]
            band = [*(place(x, p.high) for x, p in own), *(place(x, p.low) for x, p in reversed(own))]
            is_spread = any(point.count > 1 for _x, point in own)
            lines.append(Line(legend.index(name), _path(means), _path(band) if is_spread else "", means[0], means[-1]))
    broken_at = sorted({across(x) for x, point in zip(xs, every, strict=True) if point.broken})
    return Chart(
        legend,
        lines,
        x_ticks,
        [(round(100 - at, 2), label) for at, label in y_ticks] if sound else [],
        broken_at[:: len(broken_at) // _MOST_MARKS + 1],
        by_step,
        logarithmic,
        count=counts[-1],
        broken=sum(point.broken for point in every),
        last=number(every[-1].last) if every[-1].count else "not finite",
        low=number(low) if sound else "",
        high=number(high) if sound else "",
    )


def _steps_rise(points: Sequence[Point]) -> bool:
    """Steps that start again with each epoch would fold the curve over."""
    steps = [point.step for point in points if point.step is not None]
    return len(steps) == len(points) and all(earlier <= later for earlier, later in pairwise(steps))


def _path(places: Sequence[tuple[float, float]]) -> str:
    return " ".join(f"{x:g},{y:g}" for x, y in places)


_Scale = tuple[Callable[[float], float], list[tuple[float, str]]]


def _linear(low: float, high: float, *, margin: float, least_step: float = 0) -> _Scale:
    pad = (high - low) * margin
    if high - low <= max(abs(high) * 1e-9, _TINY):
        pad = max(abs(high) / 10, least_step) if abs(high) > _TINY else 1
    low, high = low - pad, high + pad

    def scale(value: float) -> float:
        return round(100 * (value - low) / (high - low), 2)

    unit = 10.0 ** math.floor(math.log10((high - low) / 6))
    step = max(next(unit * factor for factor in (1, 2, 5, 10, 20) if (high - low) / (unit * factor) <= 6), least_step)
    ticks = [index * step for index in range(math.ceil(low / step), math.floor(high / step) + 1)]
    return scale, [(scale(tick), f"{tick:,.10g}") for tick in ticks]


def _logarithmic(low: float, high: float) -> _Scale:
    bottom, top = math.log10(low), math.log10(high)
    scale = _linear(bottom, top, margin=0.04)[0]
    powers = range(math.ceil(bottom), math.floor(top) + 1, int(top - bottom) // 6 + 1)
    return lambda value: scale(math.log10(max(value, low))), [(scale(power), f"{10.0**power:g}") for power in powers]
