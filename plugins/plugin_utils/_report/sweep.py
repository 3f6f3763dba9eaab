"""One page that compares the runs of a sweep."""

from __future__ import annotations

import contextlib
import math
import re
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from ...module_utils._job.model import name_some
from ...module_utils._job.result import Job
from ...module_utils._operations.digest import Digested, NodeAttempt
from .._output.text import duration
from . import chart
from .page import environment_for, quantity_of
from .privacy import Redactor

MOST_CURVES = 48
_LONGEST_TEXT = 200


@dataclass(frozen=True)
class _Row:
    run: str
    job: Job
    cells: list[str]
    series: list[chart.Series]
    last: float


def render(job: Job, digests: Mapping[str, Digested], pattern: str, secrets: Iterable[str]) -> bytes:
    runs, quantity = job.runs or {}, quantity_of(pattern).replace("_", " ")
    names = list(dict.fromkeys(name for each in runs.values() for name in each.record.settings.values))
    attempts: dict[str, list[NodeAttempt]] = {}
    for each in (each for digest in digests.values() for each in digest.runs):
        attempts.setdefault(each.part, []).append(each)
    is_mixed = any(each.outdated for each in runs.values())
    rows = [
        _row(number, run, own, names, attempts.get(run, ()), is_mixed=is_mixed)
        for number, (run, own) in enumerate(runs.items())
    ]
    drawn = {row.run for row in sorted((row for row in rows if row.series), key=lambda row: row.last)[:MOST_CURVES]}
    template = environment_for(Redactor(secrets, [job.record.settings]), _LONGEST_TEXT).get_template("sweep.html.j2")
    header = ["Run", "State", *names, f"Last {quantity}", "Lowest", "Last eval loss", "Attempts", "Ran", "Cause"]
    header += ["Differs from the latest launch in"] * is_mixed
    return template.render(
        job=job,
        best=job.best_run,
        header=header,
        rows=rows,
        ranks=list(zip(*(_ranks([row.cells[at] for row in rows]) for at in range(len(header))), strict=True)),
        chart=chart.draw([series for row in rows if row.run in drawn for series in row.series]),
        left_out=sum(bool(row.series) for row in rows) - len(drawn),
        quantity=quantity,
        silent=name_some([host for host in job.holders if host not in digests]),
        now=time.time(),
    ).encode()


def _row(
    number: int, run: str, job: Job, names: Sequence[str], parts: Sequence[NodeAttempt], *, is_mixed: bool
) -> _Row:
    """Only the run's latest launch counts: an earlier one may have had another source."""
    own = [each for each in parts if each.past.origin == job.record.launch.origin]
    traced = {
        each.past.attempt: each for each in sorted(own, key=lambda it: -(it.rank or 0)) if each.curves.values
    }  # the lowest rank of each attempt
    series = [chart.Series(run, traced[attempt].curves, number) for attempt in sorted(traced)]
    drawn, starts = chart.draw(series), [each.past.started_at for each in own if each.past.started_at]
    ran = duration(max(each.last_seen for each in own) - min(starts)) if starts else ""
    figures = (drawn.last, drawn.low, drawn.last_evaluation) if drawn else ("", "", "")
    tries = 0 if job.record.waiting else job.record.attempt - job.record.launch.first_attempt + 1
    values = (job.record.settings.values.get(name, "") for name in names)
    cells = [run, job.state.value, *values, *figures, str(tries), ran, job.cause.summary if job.cause else ""]
    cells += [", ".join(job.outdated)] * is_mixed
    return _Row(run, job, cells, series, _key(figures[0])[0])


def _key(text: str) -> tuple[float, int, str]:
    """Numbers by their value, then other text, then nothing."""
    with contextlib.suppress(ValueError):
        if math.isfinite(number := float(text.replace(",", ""))):
            return number, 0, text
    return math.inf, not text, _seconds(text)


def _seconds(text: str) -> str:
    """So that `2m05s` comes before `1h00m`."""
    parts = re.fullmatch(r"(?:([0-9]+)h)?(?:([0-9]+)m)?(?:([0-9]+)s)?", text)
    return "".join(f"{part:0>9}" for part in parts.groups("")) if parts else text


def _ranks(cells: Sequence[str]) -> list[int]:
    places = {text: place for place, text in enumerate(sorted(set(cells), key=_key))}
    return [places[text] for text in cells]
