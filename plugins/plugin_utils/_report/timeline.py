"""Attempts by node, as bars whose places are percentages of the wall time. Pure."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ...module_utils._job.model import State
from .._output.text import duration
from .attempts import AttemptSummary, wall_seconds

_STEPS = (1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10800, 21600, 43200, 86400)
_Part = tuple[float, float, str, str]
"""From, until, how it looks, and what it means."""


@dataclass(frozen=True)
class Bar:
    left: float
    width: float
    attempt: int
    look: str
    title: str


@dataclass(frozen=True)
class Timeline:
    lanes: dict[str, list[Bar]]
    ticks: list[tuple[float, str]]
    hidden: int
    """Nodes that there is no room for."""


def draw(summaries: Sequence[AttemptSummary], members: Sequence[str], most_lanes: int) -> Timeline:
    start, wall = min((each.created_at for each in summaries), default=0), max(wall_seconds(summaries), 1e-3)
    parts: dict[str, list[tuple[AttemptSummary, _Part]]] = {host: [] for host in members}
    blamed: Counter[str] = Counter()
    for summary in summaries:
        culprit = summary.cause.host if summary.cause else None
        blamed[summary.part or culprit or ""] += summary.failed
        for lane, part in _of_run(summary) if summary.part else _of_nodes(summary, culprit):
            parts.setdefault(lane, []).append((summary, part))

    def bar_of(summary: AttemptSummary, part: _Part) -> Bar:
        begin, end, look, words = part
        left, width = 100 * (begin - start) / wall, 100 * max(end - begin, 0) / wall
        title = f"{summary.title}: {words}, {duration(end - begin)}"
        return Bar(round(left, 2), round(width, 2), summary.attempt, look, title)

    kept = set(sorted(parts, key=lambda lane: -blamed[lane])[:most_lanes])
    lanes = {lane: [bar_of(*each) for each in own] for lane, own in parts.items() if lane in kept}
    step = next((step for step in _STEPS if wall / step < 8), 86400 * int(wall / 86400 / 8 + 1))
    ticks = [(round(100 * at / wall, 2), duration(at) if at else "0") for at in range(0, int(wall) + 1, step)]
    return Timeline(lanes, ticks, len(parts) - len(lanes))


def _of_run(summary: AttemptSummary) -> Iterator[tuple[str, _Part]]:
    look = "failed" if summary.state is State.LOST else summary.state.value
    for part in _split(summary.created_at, summary.started_at, summary.ended_at, look, summary.state.value):
        yield summary.part, part


def _of_nodes(summary: AttemptSummary, culprit: str | None) -> Iterator[tuple[str, _Part]]:
    lost_at = summary.lost_at if culprit else None
    if culprit and lost_at:
        # Its own record, if there is one, ends with its last line of output.
        started = summary.started_at if summary.started_at and summary.started_at < lost_at else None
        for part in _split(summary.created_at, started, lost_at, "running", "running until it was lost"):
            yield culprit, part
        yield culprit, (lost_at, summary.ended_at, "failed", "lost, until the other nodes had ended")
    elif culprit and culprit not in summary.runs:
        yield culprit, (summary.created_at, summary.ended_at, "failed", "at fault, and its record is missing")
    for host, run in summary.runs.items():
        if lost_at and host == culprit:
            continue
        state, code = run.node.state, run.node.exit_code
        look = "failed" if host == culprit or state in (State.LOST, State.UNREACHABLE) else state.value
        words = state.value + ("" if code is None else f" with exit code {code}")
        for part in _split(run.created_at, run.past.started_at, run.last_seen, look, words):
            yield host, part
    for run in summary.runs.values():
        for spell in run.spells:
            start, look = run.past.started_at or run.created_at, spell.verdict.value
            for host in spell.hosts or summary.runs:
                yield host, (start + spell.began, start + spell.ended, look, f"{look}: {spell.summary}")


def _split(created: float, started: float | None, ended: float, look: str, words: str) -> list[_Part]:
    if started is None:
        return [(created, ended, look if look == "failed" else "pending", "not started")]
    return [(created, started, "pending", "waiting to start"), (started, ended, look, words)]
