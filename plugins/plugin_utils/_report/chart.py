"""The curve across attempts, in a box of 100 by 100 with the origin at the top left. Pure."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise

from ...module_utils._node.curve import Curves, Point

_LOGARITHMIC_ABOVE = 100
_MOST_MARKS = 50
_TINY = 1e-100


@dataclass(frozen=True)
class Series:
    name: str
    curves: Curves
    run: int = 1


@dataclass(frozen=True)
class Line:
    series: int
    """Its place in `Chart.legend`."""
    points: str
    band: str
    """The outline of the least and greatest values, where a point stands for several."""
    start: tuple[float, float]
    end: tuple[float, float]
    is_evaluation: bool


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
    broken_gradients: int
    last: str
    last_evaluation: str
    low: str
    high: str


def number(value: float) -> str:
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e12 else f"{value:.4g}"


def draw(series: Sequence[Series]) -> Chart | None:
    """One for each attempt, oldest first. Those of one name get one colour, and the figures are the last run's."""
    series = [each for each in series if each.curves.values]
    if not series:
        return None
    by_step = all(_steps_rise(each.curves.values) for each in series)
    placed = [_at_steps(each.curves.values) for each in series] if by_step else _in_order(series)
    evaluated = [_at_steps(each.curves.evaluations) if by_step else [] for each in series]
    gradients = [point for each in series for point in each.curves.broken_gradients]
    every = [pair for own in (*placed, *evaluated) for pair in own]
    low, high = _range([point for _x, point in every]) or (0, 1)
    logarithmic = low > 0 and high / low > _LOGARITHMIC_ABOVE
    marks = [x for x, point in (*every, *(_at_steps(gradients) if by_step else ())) if point.broken]
    xs = [*(x for x, _point in every), *marks]
    across, x_ticks = _linear(min(xs), max(xs), margin=0, least_step=1)
    up, y_ticks = _logarithmic(low, high) if logarithmic else _linear(low, high, margin=0.06)

    def place(x: float, y: float) -> tuple[float, float]:
        return across(x), round(100 - up(y), 2)

    legend = list(dict.fromkeys(each.name for each in series))
    lines = [
        _line(legend.index(each.name), sound, place, is_evaluation=curves is evaluated)
        for curves in (placed, evaluated)
        for each, own in zip(series, curves, strict=True)
        if (sound := [(x, point) for x, point in own if point.count])
    ]
    broken_at = sorted(set(map(across, marks)))
    latest = [each.curves for each in series if each.run == series[-1].run]
    values, evaluations = [p for each in latest for p in each.values], [p for each in latest for p in each.evaluations]
    extremes = _range(values)
    return Chart(
        legend,
        lines,
        x_ticks,
        [(round(100 - at, 2), label) for at, label in y_ticks] if lines else [],
        broken_at[:: len(broken_at) // _MOST_MARKS + 1],
        by_step,
        logarithmic,
        count=sum(point.count + point.broken for own in placed for _x, point in own),
        broken=sum(point.broken for _x, point in every),
        broken_gradients=sum(point.broken for point in gradients),
        last=_last(values),
        last_evaluation=_last(evaluations) if evaluations else "",
        low=number(extremes[0]) if extremes else "",
        high=number(extremes[1]) if extremes else "",
    )


_Placed = list[tuple[float, Point]]


def _at_steps(points: Sequence[Point]) -> _Placed:
    return [(point.step, point) for point in points if point.step is not None]


def _in_order(series: Sequence[Series]) -> list[_Placed]:
    """Each run counts from its own start."""
    counts: Counter[int] = Counter()
    placed: list[_Placed] = []
    for each in series:
        placed.append([])
        for point in each.curves.values:
            counts[each.run] += point.count + point.broken
            placed[-1].append((counts[each.run], point))
    return placed


def _range(points: Sequence[Point]) -> tuple[float, float] | None:
    sound = [point for point in points if point.count]
    return (min(point.low for point in sound), max(point.high for point in sound)) if sound else None


def _last(points: Sequence[Point]) -> str:
    return number(points[-1].last) if points[-1].count else "not finite"


def _line(
    series: int, own: _Placed, place: Callable[[float, float], tuple[float, float]], *, is_evaluation: bool
) -> Line:
    means = [place(x, point.mean) for x, point in own]
    band = [*(place(x, point.high) for x, point in own), *(place(x, point.low) for x, point in reversed(own))]
    is_spread = any(point.count > 1 for _x, point in own)
    return Line(series, _path(means), _path(band) if is_spread else "", means[0], means[-1], is_evaluation)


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
