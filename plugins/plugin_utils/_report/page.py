"""The report as one HTML page with no script, no outside reference and a bounded size."""

from __future__ import annotations

import re
import time
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import jinja2
from markupsafe import Markup

from ...module_utils._job.record import NodeView
from ...module_utils._job.result import Job
from ...module_utils._node.curve import value_group
from ...module_utils._operations.digest import MOST_ENDINGS, Digested, NodeAttempt
from .._output.checkpoints import describe_checkpoints
from .._output.health import describe_losses
from .._output.text import duration, span
from .._variables.definitions import COLLECTION
from . import attempts, chart, gpus, scores, setup, timeline
from .privacy import Redactor

LARGEST = 1_900_000
_LONGEST_TEXT = 8000
_MOST_ROWS = 256
_MOST_LANES = 32
_MOST_GPUS = 64


def render(
    job: Job, views: Sequence[NodeView], digests: Mapping[str, Digested], pattern: str, secrets: Iterable[str]
) -> bytes:
    summaries, members = attempts.summarise(job, digests), job.record.launch.hosts
    known = {view.host: view.record for view in views if view.record and view.record.launch.id == job.record.launch.id}
    records = [known[host] for host in members if host in known] or [job.record]
    traced = [(each.traced, each) for each in summaries if each.traced]
    has_runs = any(each.run_number > 1 for each in summaries)
    result = job.as_result()
    facts = {
        "job": job,
        "result": result,
        "summaries": summaries,
        "left_out": any(each.left_out for each in digests.values()),
        "failures": [summary for summary in summaries if summary.failed],
        "wall": attempts.wall_seconds(summaries),
        "share": attempts.running_share(summaries),
        "losses": describe_losses(job.time_spent) if job.time_spent else "",
        "checkpoint": describe_checkpoints(job),
        "silent": [view.host for view in views if view.unreachable and view.host in members],
        "damage": [f"{view.host}: {view.damage}" for view in views if view.damage],
        "quantity": quantity_of(pattern),
        "ranks": sorted({run.rank for run, _summary in traced if run.rank is not None}),
        "scores": scores.of(result),
        "versions": setup.versions(records),
        "commands": setup.commands(records),
        "scripts": [each.batch_script for each in digests.values() if each.batch_script],
        "failed_trials": [ending for each in digests.values() for ending in each.failed_trials],
        "chart": chart.draw([_series(run, each, has_runs=has_runs) for run, each in traced]),
        "variables": setup.variables(job.record.settings),
        "most_endings": MOST_ENDINGS,
        "now": time.time(),
    }
    censor = Redactor(secrets, (record.settings for record in records))
    # Escaping makes hostile text several times longer, so the only sure measure is the page itself.
    for squeeze in (1, 2, 4, 16, 64):
        lanes = timeline.draw(summaries, [node.host for node in job.nodes], _MOST_LANES // squeeze + 1)
        template = environment_for(censor, _LONGEST_TEXT // squeeze).get_template("report.html.j2")
        drawn = gpus.draw(summaries, _MOST_GPUS // squeeze)
        page = template.render(**facts, timeline=lanes, gpus=drawn, rows=_MOST_ROWS // squeeze).encode()
        if len(page) <= LARGEST:
            break
    return page


def quantity_of(pattern: str) -> str:
    compiled = re.compile(pattern)
    return next((name for name, at in compiled.groupindex.items() if at == value_group(compiled)), "value")


def _series(run: NodeAttempt, summary: attempts.AttemptSummary, *, has_runs: bool) -> chart.Series:
    name = summary.part or summary.title.lower()
    return chart.Series(f"run {summary.run_number}, {name}" if has_runs else name, run.curves, summary.run_number)


def environment_for(censor: Redactor, longest: int) -> jinja2.Environment:
    def finalize(value: Any) -> Any:
        """Every value that the template prints passes here, and is escaped afterwards."""
        if isinstance(value, Markup) or not isinstance(value, str):
            return "\N{EN DASH}" if value is None else value
        text = censor(value)
        return text if len(text) <= longest else f"{text[:longest]} … ({len(text) - longest:,} more characters)"

    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(COLLECTION / "roles/job/templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=finalize,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(duration=duration, span=span, moment=_moment)
    return environment


def _moment(seconds: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S %Z", time.localtime(seconds))
