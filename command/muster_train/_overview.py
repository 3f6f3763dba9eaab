"""`ps`, `nodes` and `top`."""

from __future__ import annotations

import sys
import time
from collections.abc import Mapping, Sequence
from typing import Any

from ansible_collections.muster.train.plugins.module_utils._job.health import Condition, Health
from ansible_collections.muster.train.plugins.module_utils._job.model import name_some
from ansible_collections.muster.train.plugins.module_utils._job.result import Job
from ansible_collections.muster.train.plugins.plugin_utils._flows import manage
from ansible_collections.muster.train.plugins.plugin_utils._flows.crew import Crew
from ansible_collections.muster.train.plugins.plugin_utils._output import usage
from ansible_collections.muster.train.plugins.plugin_utils._output.describe_queue import (
    foreign_in_brief,
    foreign_jobs,
    in_line,
)
from ansible_collections.muster.train.plugins.plugin_utils._output.text import duration, moment, shown_loss, spans
from ansible_collections.muster.train.plugins.plugin_utils._output.verdict import (
    Expect,
    Verdict,
    gaps_in_listing,
    listed_jobs,
)

from . import _console
from ._keys import QuitKey
from ._play import Play
from ._questions import DISPLAYS

_HEADER = ("JOB", "STATE", "HEALTH", "STARTED", "RAN", "STEP", "LOSS", "OWNER", "ATTEMPT", "RANKS", "HOSTS")


def names(play: Play, patience: float) -> list[str]:
    return sorted({name for own in play.crew(patience).ask(manage.list_jobs).values() for name in own})


def ps(play: Play, patience: float, *, everything: bool) -> Verdict:
    crew = play.on(job_name="").crew(patience)
    crew.ask(manage.list_jobs)
    answers = crew.answers
    if all(answer.jobs is None for answer in answers):
        return crew.verdict(Expect.ANY)
    jobs = {name: job for name, job in listed_jobs(answers).items() if everything or job.state.active}
    foreign = foreign_jobs(answers)
    if jobs or foreign:
        _console.show_table(_HEADER, _rows(jobs, foreign))
    else:
        _console.say("No jobs." if everything else "No job runs or waits. --all shows those that have ended.")
    for gap in gaps_in_listing(answers):
        _console.note(gap, "yellow")
    return Verdict({"jobs": [*(job.as_result() for job in jobs.values()), *foreign]}, "")


def nodes(play: Play, patience: float) -> Verdict:
    result = manage.nodes(play.crew(patience)).result
    _console.show_table(usage.HEADER, usage.rows(result["nodes"]))
    return Verdict(result, "")


def top(play: Play, patience: float, interval: float | None) -> Verdict:
    """Until q or Ctrl-C. Without an interval, and in a pipe, there is one view."""
    crew = play.crew(patience)
    if interval is None or not _console.is_terminal(sys.stdout):
        jobs, foreign, found = _look(crew.anew())
        _console.show_table(_HEADER, _rows(jobs, foreign))
        _console.show_table(usage.HEADER, usage.rows(found))
        return Verdict({"jobs": [*(job.as_result() for job in jobs.values()), *foreign], "nodes": found}, "")
    from rich.console import Group  # noqa: PLC0415 - a script does not pay for it
    from rich.live import Live  # noqa: PLC0415

    live = Live("Asking the nodes", screen=True, auto_refresh=False)
    try:
        with DISPLAYS.shown(live), DISPLAYS.shown(QuitKey()):
            while True:
                live.refresh()
                began = time.monotonic()
                jobs, foreign, found = _look(crew.anew())
                listed = _console.fitted(_HEADER, _rows(jobs, foreign))
                tables = listed, "", _console.fitted(usage.HEADER, usage.rows(found))
                live.update(Group(f"{time.strftime('%X')}  q leaves", "", *tables), refresh=True)
                time.sleep(max(began + interval - time.monotonic(), 0))
    except KeyboardInterrupt:
        return Verdict({}, "")


def _look(crew: Crew) -> tuple[dict[str, Job], list[dict[str, Any]], list[dict[str, Any]]]:
    manage.nodes(crew)
    answers = crew.answers
    active = {name: job for name, job in listed_jobs(answers).items() if job.state.active}
    return active, foreign_jobs(answers), usage.nodes_of(answers)


def _rows(jobs: Mapping[str, Job], foreign: Sequence[Mapping[str, Any]]) -> list[Sequence[object]]:
    newest_last = sorted(jobs.values(), key=lambda job: (job.state.active, job.record.created_at))
    theirs = [(it["name"], it["state"], *[None] * 5, it["owner"], None, None, foreign_in_brief(it)) for it in foreign]
    return [*map(_row, newest_last), *theirs]


def _health(health: Health) -> str | None:
    ranks = spans(each.rank for each in health.suspects)
    return None if health.verdict is Condition.UNKNOWN else health.verdict.value + (ranks and f" (rank {ranks})")


def _when(seconds: float) -> str:
    return moment(seconds).rpartition(":")[0]


def _row(job: Job) -> Sequence[object]:
    record, progress, last = job.record, job.progress, job.history[-1]
    end = last.ended_at or (job.clock if job.state.active else None)
    hosts = [node.host + " (unreachable)" * (node.state.value == "unreachable") for node in job.nodes]
    return (
        record.settings.name,
        job.state.value,
        _health(job.health),
        _when(last.started_at or record.created_at),
        duration(end - last.started_at) if last.started_at and end else None,
        progress and progress.step,
        progress and shown_loss(progress),
        record.launch.owner,
        record.attempt,
        sum(len(node.ranks) for node in job.nodes) or None,
        in_line(job) or name_some(hosts, 4),
    )
