"""The GPUs' samples as one row of small curves for each GPU, and their events. Pure."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from ...module_utils._job.health import GpuSeries
from .attempts import AttemptSummary

_QUANTITIES = {"busy_percent": "{:.0f}%", "used_mib": "{:,.0f} MiB", "celsius": "{:.0f} °C", "watts": "{:.0f} W"}


@dataclass(frozen=True)
class Curve:
    points: str
    """In a box of 100 by 20."""
    figure: str


@dataclass(frozen=True)
class Row:
    host: str
    index: str
    curves: list[Curve]
    throttled: float
    has_events: bool


@dataclass(frozen=True)
class Gpus:
    rows: list[Row]
    hidden: int
    events: list[tuple[str, str, float, str]]
    """Attempt, host, seconds into the attempt, and what happened."""


def draw(summaries: Sequence[AttemptSummary], most_rows: int) -> Gpus | None:
    """All curves of a quantity share one scale. Where there is no room for all, the troubled GPUs are kept."""
    sampled = [(each, host, run.gpus) for each in summaries for host, run in each.runs.items() if run.gpus]
    events = [(each.title, host, event.at, str(event)) for each, host, own in sampled for event in own.events]
    troubled = {(host, event.index) for _each, host, own in sampled for event in own.events}
    latest = [(host, series) for each, host, own in sampled if each is summaries[-1] for series in own.series]
    tops = {name: max([1, *(x for _host, own in latest for x in getattr(own, name) if x)]) for name in _QUANTITIES}
    rows = [
        Row(host, own.index, _curves(own, tops), _mean(own.throttled) or 0, (host, own.index) in troubled)
        for host, own in latest
    ]
    kept = sorted(range(len(rows)), key=lambda at: (not rows[at].has_events, -rows[at].throttled))[:most_rows]
    return Gpus([rows[at] for at in sorted(kept)], len(rows) - len(kept), events) if rows or events else None


def _curves(series: GpuSeries, tops: dict[str, float]) -> list[Curve]:
    curves = []
    for name, form in _QUANTITIES.items():
        values = getattr(series, name)
        values = values * 2 if len(values) == 1 else values
        known = [(at, value) for at, value in enumerate(values) if value is not None]
        points = " ".join(f"{100 * at / (len(values) - 1):.1f},{20 - 20 * x / tops[name]:.1f}" for at, x in known)
        figure = _mean(values) if name in ("busy_percent", "watts") else max((x for _at, x in known), default=None)
        curves.append(Curve(points, "" if figure is None else form.format(figure)))
    return curves


def _mean(values: Sequence[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return sum(known) / len(known) if known else None
