"""One page that compares several jobs."""

from __future__ import annotations

import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from ...module_utils._job.model import name_some
from ...module_utils._job.result import Job
from ...module_utils._operations.digest import Digested
from . import attempts, chart, setup
from .page import environment_for, quantity_of
from .privacy import Redactor

MOST_JOBS = 24
_LONGEST_TEXT = 500


@dataclass(frozen=True)
class _Column:
    name: str
    job: Job
    attempts: int
    wall: float
    series: list[chart.Series]
    drawn: chart.Chart | None
    silent: str


def render(jobs: Sequence[tuple[Job, Mapping[str, Digested]]], pattern: str, secrets: Iterable[str]) -> bytes:
    """Each job comes with its hosts' digests."""
    columns = [_column(number, job, digests) for number, (job, digests) in enumerate(jobs)]
    given = [{"engine": job.record.settings.engine, **setup.variables(job.record.settings)} for job, _digests in jobs]
    rows = {name: [each.get(name) for each in given] for own in given for name in own}
    censor = Redactor(secrets, (job.record.settings for job, _digests in jobs))
    template = environment_for(censor, _LONGEST_TEXT).get_template("jobs.html.j2")
    return template.render(
        columns=columns,
        chart=chart.draw([series for column in columns for series in column.series]),
        quantity=quantity_of(pattern).replace("_", " "),
        differences={name: values for name, values in rows.items() if len(set(values)) > 1},
        now=time.time(),
    ).encode()


def _column(number: int, job: Job, digests: Mapping[str, Digested]) -> _Column:
    summaries, name = attempts.summarise(job, digests), job.record.settings.name
    run = [each for each in summaries if each.run_number == summaries[-1].run_number]
    series = [chart.Series(name, each.traced.curves, number) for each in run if each.traced]
    silent = name_some([host for host in job.holders if host not in digests])
    return _Column(name, job, len(run), attempts.wall_seconds(run), series, chart.draw(series), silent)
