"""A job that waits, a sweep, and the jobs of other accounts, for people."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from ...module_utils._job import notices
from ...module_utils._job.model import State, name_some
from ...module_utils._job.record import Progress
from ...module_utils._job.result import Job
from .._launch.answers import Answer
from .describe_slurm import slurm_job
from .text import shown_loss, table

_RUNS_SHOWN = 40


def _waiting_in_brief(job: Job) -> str:
    """Empty for a job that has its nodes."""
    waiting = job.record.waiting
    if job.waits_for:
        return f"waits for {job.waits_for}" + (f", place {job.place} in line" if job.place else "")
    hosts = waiting.placement.hosts if waiting and waiting.placement and job.state.active else ()
    return f"starts on {name_some(hosts)}" if hosts else ""


def _runs_in_brief(job: Job) -> str:
    counts = Counter(each.state for each in (job.runs or {}).values())
    return ", ".join(f"{counts[state]} {state.value}" for state in State if counts[state])


def in_line(job: Job) -> str:
    """How a sweep's runs stand, and what the job waits for."""
    return "; ".join(filter(None, (_runs_in_brief(job), _waiting_in_brief(job))))


def describe_waiting(job: Job) -> list[str]:
    what = in_line(job)
    lines = [f"{job.record.settings.name}: {job.state.value}" + (f" ({what})" if what else "")]
    lines += [f"{host} runs {name_some(own.holders)}" for host, own in job.standings.items() if own.holders]
    return lines + job.obstacles + (_runs(job.runs, job.best_run) if job.runs else [])


def _runs(runs: Mapping[str, Job], best: str) -> list[str]:
    """Of many, those that need a look come before those that have succeeded, and those before the ones that wait."""
    order = {State.PENDING: 2, State.SUCCEEDED: 1}
    shown = set(sorted(runs, key=lambda run: (run != best, order.get(runs[run].state, 0)))[:_RUNS_SHOWN])
    listed = [job for run, job in runs.items() if run in shown]
    header, rows = ["RUN", "STATE", "ATTEMPT", "HOSTS", "STEP", "LOSS", "CAUSE"], list(map(_run, listed))
    if any(evaluated := [_eval_loss(job) for job in listed]):
        header.insert(-1, "EVAL LOSS")
        rows = [(*row[:-1], figure, row[-1]) for row, figure in zip(rows, evaluated, strict=True)]
    rows = [
        (*row[:-2], f"{row[-2]} (best)", row[-1]) if job is runs.get(best) else row
        for row, job in zip(rows, listed, strict=True)
    ]
    if any(map(slurm_job, listed)):
        header.insert(3, "SLURM JOB")
        rows = [(*row[:3], slurm_job(job), *row[3:]) for row, job in zip(rows, listed, strict=True)]
    lines = [table(header, rows)]
    if len(runs) > len(shown):
        lines.append(f"{len(runs) - len(shown)} more runs are in the result, and in the report.")
    if outdated := name_some(list(dict.fromkeys(name for job in runs.values() for name in job.outdated))):
        lines.append(f"* From an earlier launch, with another {outdated}. job_replace=true runs all anew.")
    for job in listed:
        name = job.record.settings.name
        lines += [f"{name} passes over {', '.join(job.passed_over)}."] if job.passed_over else []
        lines += [f"{name} reads the shared copy on {', '.join(job.unstaged)}."] if job.unstaged else []
    return lines


def _eval_loss(job: Job) -> str | None:
    progress = job.progress or Progress()
    if "eval_loss" in progress.non_finite:
        return "NaN"
    return None if progress.eval_loss is None else f"{progress.eval_loss:.4g}"


def _run(job: Job) -> tuple[object, ...]:
    progress, cause = job.progress, job.cause
    return (
        job.record.settings.name + " *" * bool(job.outdated),
        job.state.value,
        job.record.attempt,
        name_some([node.host for node in job.nodes], 3),
        progress and progress.step,
        progress and shown_loss(progress),
        cause and f"{cause.host or 'job'}: {cause.summary}"[:110],
    )


def foreign_jobs(answers: Sequence[Answer]) -> list[dict[str, Any]]:
    """Jobs whose records we cannot read, in the result's shape, with the little that their notices say."""
    views = [view for answer in answers for view in (answer.jobs or {}).values()]
    records = [view.record for view in views if view.record]
    records += [run.record for view in views for run in view.runs.values()]
    ours = {notices.tag_of(record.launch.id) for record in records}
    found: dict[str, dict[str, notices.Notice]] = {}
    for answer in answers:
        for notice in (each for each in answer.notices if each.tag not in ours and each.ticket != notices.FRONT):
            found.setdefault(notice.tag, {})[answer.host] = notice
    return [_foreign(by_host, answers) for by_host in found.values()]


def _foreign(by_host: Mapping[str, notices.Notice], answers: Sequence[Answer]) -> dict[str, Any]:
    running = {host: notice for host, notice in by_host.items() if notice.ticket < 0}
    first, state = next(iter(by_host.values())), State.RUNNING if running else State.PENDING
    lines = [(by_host[each.host], each.notices) for each in answers if each.host in by_host]
    place = max((len(notices.ahead_of(own, posted, own.wants)) + 1 for own, posted in lines if own.wants), default=None)
    return {
        "name": first.name,
        "engine": first.engine,
        "state": state.value,
        "attempt": None,
        "nodes": [{"host": host, "state": state.value} for host in running],
        "cause": None,
        "owner": first.owner,
        "foreign": True,
        "waiting": None
        if running
        else {"for": "GPUs" if place else "its turn", "place": place, "holders": [], "obstacles": []},
    }


def foreign_in_brief(result: Mapping[str, Any]) -> str:
    waiting = result["waiting"]
    if not waiting:
        return name_some([node["host"] for node in result["nodes"]], 4)
    return f"waits for {waiting['for']}" + (f", place {waiting['place']} in line" if waiting["place"] else "")
