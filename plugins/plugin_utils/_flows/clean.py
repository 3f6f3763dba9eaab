"""Cleaning one job by its name, or many by their state and age."""

from __future__ import annotations

import sys
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace

from ...module_utils._job.model import Cause, name_some
from ...module_utils._job.record import NodeView
from ...module_utils._job.result import Job
from ...module_utils._node.earlier import stamp_now
from ...module_utils._operations.base import Target
from ...module_utils._operations.clean import Clean, CleanAll, Cleaned
from ...module_utils._operations.look import ListJobs
from .._launch.answers import Answer, views_of
from .._output.verdict import Expect, Verdict, gaps_in_listing, judge, listed_jobs
from .crew import Crew
from .manage import look
from .task import Task

SELECTORS = ("clean_state", "clean_older_than")


def clean(crew: Crew) -> Verdict:
    if crew.first.variables.given(SELECTORS):
        return _clean_chosen(crew)
    reached = crew.ask(look)
    verdict = crew.verdict(Expect.REMOVABLE)
    if verdict.error:
        return verdict
    name = crew.first.job_name()
    done = _clean_all(crew, list(reached), {name: verdict})
    text = done.text if verdict.job or done.changed else verdict.text
    files = {key: [path for job in done.result["jobs"] for path in job[key]] for key in ("kept", "deleted")}
    return replace(verdict, result={**verdict.result, **files}, text=text, error=done.error, changed=done.changed)


def _clean_chosen(crew: Crew) -> Verdict:
    reached, first = crew.ask(_list_all), crew.first
    if not reached:
        return crew.verdict(Expect.ANY)
    jobs, verdicts = listed_jobs(crew.answers), {}
    for name in _chosen(jobs, reached, first):
        answers = [Answer(view.host, name, view=view) for view in views_of(crew.answers)]
        answers += [Answer(host, name, view=own.get(name, NodeView(host))) for host, own in reached.items()]
        verdicts[name] = judge(answers, Expect.REMOVABLE, force=first.variables.force, check_mode=first.check_mode)
    removable = {name: verdict for name, verdict in verdicts.items() if not verdict.error}
    done = _clean_all(crew, list(reached), removable, is_chosen=True)
    error = "\n".join(filter(None, (*(verdict.error for verdict in verdicts.values()), done.error)))
    text = done.text if verdicts else "No job of yours has ended in that state, and that long ago."
    return replace(done, text=text, error=error, warnings=gaps_in_listing(crew.answers))


def _list_all(task: Task) -> Mapping[str, NodeView]:
    listing = task.remote.perform(ListJobs(task.host, task.state_dir, sys.maxsize))
    task.tell(jobs=listing.jobs)
    return listing.jobs


def _chosen(jobs: Mapping[str, Job], listings: Mapping[str, Mapping[str, NodeView]], task: Task) -> list[str]:
    """A sweep goes as a whole or not at all. A job stays while another waits for it."""
    states, age = (task.variables.read(name) for name in SELECTORS)
    named = task.job_name(default="")
    followed = {name for job in jobs.values() if job.state.active for name in job.record.launch.after}

    def is_chosen(name: str, job: Job) -> bool:
        record = job.record
        return (
            (name == named if named else not record.settings.sweep)
            and not (job.state.active or name in followed)
            and task.owner in (None, record.launch.owner)
            and job.state.value in (states or [job.state.value])
            and _age(job, [own[name] for own in listings.values() if name in own]) >= (age or 0)
        )

    return [name for name, job in jobs.items() if is_chosen(name, job)]


def _age(job: Job, views: Sequence[NodeView]) -> float:
    """Since its end. A lost job may have none on record, so its last output counts."""
    record, now = job.record, job.clock or time.time()
    silences = [view.progress.silent_for for view in views if view.progress and view.progress.silent_for is not None]
    return min([now - (record.ended_at or record.started_at or record.created_at), *silences])


def _clean_all(
    crew: Crew, hosts: Sequence[str], verdicts: Mapping[str, Verdict], *, is_chosen: bool = False
) -> Verdict:
    """In one round trip to each host."""
    cleaning, stamp, check_mode = crew.anew(), stamp_now(), crew.first.check_mode

    def clean_on(task: Task) -> tuple[Cleaned, ...]:
        operations = []
        for name, verdict in verdicts.items():
            is_partial = any(node["state"] == "unreachable" for node in verdict.result["nodes"])
            before = verdict.result["attempt"] + 1 if is_chosen else None
            operations.append(replace(operation_for(task, name, stamp, keep_stop=is_partial), before=before))
        return task.remote.perform(CleanAll(tuple(operations)))

    replies = cleaning.ask(clean_on, hosts if verdicts else ())
    problems: list[Cause] = [answer.problem for answer in cleaning.answers if answer.problem]
    lines, results = [], []
    for at, (name, verdict) in enumerate(verdicts.items()):
        by_host = {host: reply[at] for host, reply in replies.items()}
        problems += [each.problem for each in by_host.values() if each.problem]
        lines += describe(name, by_host, check_mode=check_mode)
        whole = sum(by_host.values(), Cleaned())
        results += (
            [{**verdict.result, "kept": list(whole.kept), "deleted": list(whole.deleted)}] if whole.changed else []
        )
    return Verdict({"jobs": results}, "\n".join(lines), "\n".join(map(str, problems)), changed=bool(results))


def operation_for(task: Task, name: str, stamp: str, *, keep_stop: bool) -> Clean:
    target, with_output = Target(name, task.host, task.state_dir), task.variables.read("clean_output")
    return Clean(target, task.owner, task.check_mode, keep_stop, with_output, stamp)


def describe(name: str, by_host: Mapping[str, Cleaned], *, check_mode: bool) -> list[str]:
    """As many lines for 64 nodes as for two."""
    hosts, whole = [host for host, each in by_host.items() if each.changed], sum(by_host.values(), Cleaned())
    removed, deleted, kept = ("would remove", "delete", "keep") if check_mode else ("removed", "deleted", "kept")
    lines = [f"{name_some(hosts)}: {removed} {name}"] if hosts else []
    lines += [f"    and {deleted} its files in {name_some(whole.deleted, 4)}"] if whole.deleted else []
    return lines + ([f"    and {kept} its files in {name_some(whole.kept, 4)}"] if whole.kept else [])
