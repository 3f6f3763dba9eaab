"""Writing one HTML page about a job, or one that compares several."""

from __future__ import annotations

import time
from collections.abc import Mapping, Sequence
from dataclasses import replace

from ...module_utils._job.model import Refusal
from ...module_utils._job.result import Job
from ...module_utils._job.source import Listing
from ...module_utils._node.launches import LaunchRecord
from ...module_utils._node.metrics import LOSS
from ...module_utils._operations.digest import Digest, Digested, SaveReport
from ...module_utils._operations.launches import ListShipped, ReadShipped
from .._launch.answers import views_of
from .._launch.settings import read_secrets
from .._output.verdict import Expect, Verdict
from .._report import jobs, page, sweep
from .._report.file import write_page
from .crew import Crew
from .recall import Found
from .task import Task


def report(crew: Crew) -> Verdict:
    if labels := crew.first.variables.read("report_compare"):
        return compare(crew, list(dict.fromkeys(labels)))
    digests, verdict = crew.ask(_digest), crew.verdict(Expect.ANY)
    if verdict.job is None or verdict.error:
        return verdict
    return _delivered(crew, verdict, verdict.job.record.settings.name, _render(crew, verdict.job, digests))


def _delivered(crew: Crew, verdict: Verdict, title: str, html: bytes) -> Verdict:
    first, job, name = crew.first, crew.job, f"{title}-report.html"
    given, places = first.variables.read("report_file"), {}
    to_node = first.variables.read("report_to_node") and job and job.record.output_dir
    if given or not to_node:
        places["path"] = str(write_page(html, given or name, name, check_mode=first.check_mode))
    if job and to_node:
        places["host"], places["host_path"] = _put_in_output(crew, job, name, html)
    shown = [places.get("path"), f"{places['host']}:{places['host_path']}" if to_node else ""]
    text = f"{'The report would go to' if first.check_mode else 'Report:'} {' and '.join(filter(None, shown))}"
    return replace(verdict, text=text, changed=True, returned=places)


def _digest(task: Task) -> Digested:
    reply = task.remote.perform(Digest(task.target, task.variables.read("report_pattern") or LOSS))
    task.tell(view=reply.view)
    return reply.digested.shifted(time.time() - reply.view.clock)


def _render(crew: Crew, job: Job, digests: Mapping[str, Digested]) -> bytes:
    variables = crew.first.variables
    pattern, secrets = variables.read("report_pattern") or LOSS, read_secrets(variables).values()
    if job.runs and not job.folds:
        return sweep.render(job, digests, pattern, secrets)
    return page.render(job, views_of(crew.answers), digests, pattern, secrets)


def _put_in_output(crew: Crew, job: Job, name: str, html: bytes) -> tuple[str, str]:
    """On the master, or else on another node that has the folder. Returns the host and the path."""
    knowing = [view for view in views_of(crew.answers) if view.record and view.record.launch.id == job.record.launch.id]
    view = min(knowing, key=lambda each: each.host != job.record.launch.master.host)
    task, path = crew.task(view.host), f"{(view.record or job.record).output_dir}/{name}"
    if not task.check_mode:
        task.remote.perform(SaveReport(path, html.decode()))
    return view.host, path


def compare(crew: Crew, labels: Sequence[str]) -> Verdict:
    """Each label is a job's name, or `NAME:N` for one of its launches."""
    if len(labels) > jobs.MOST_JOBS:
        raise Refusal(f"a report compares {jobs.MOST_JOBS} jobs at most", "Name fewer.")
    crews = {name: crew.about(name) for name in (label.partition(":")[0] for label in labels)}
    digests = {name: each.ask(_digest) for name, each in crews.items()}
    compared, holders, texts = [], [], {}
    for label in labels:
        name, _sign, digits = label.partition(":")
        asking, job = crews[name].anew(list(digests[name])), crews[name].job
        number = int(digits) if digits else job.record.launch.number if job else None
        found = Found.on(asking, number)
        if digits and asking.hosts:
            found.require(asking, number)
        elif not (job or found.records):
            return crews[name].verdict(Expect.ANY)
        holder, files = _shipped(crew, found.records)
        holders.append(holder)
        compared.append(jobs.Compared(label, job, digests[name], found.records, files))
    for holder, wanted in zip(holders, jobs.wanted_texts(compared), strict=True):
        texts.update(holder.remote.perform(ReadShipped(holder.target, tuple(wanted))) if holder and wanted else {})
    variables, shown = crew.first.variables, next((each for each in crews.values() if each.job), crew)
    html = jobs.render(compared, texts, variables.read("report_pattern") or LOSS, read_secrets(variables).values())
    return _delivered(shown, Verdict({"jobs": [it.job.as_result() for it in compared if it.job]}, ""), "jobs", html)


def _shipped(crew: Crew, records: Mapping[str, LaunchRecord]) -> tuple[Task | None, Listing]:
    """The first host that has a launch's files, and their list."""
    for host, record in records.items():
        task = crew.about(record.settings.name).task(host)
        if record.settings.source and (files := task.remote.perform(ListShipped(task.target, record.settings.source))):
            return task, files
    return None, {}
