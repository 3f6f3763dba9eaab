"""Writing one HTML page about a job, or one that compares several."""

from __future__ import annotations

import time
from collections.abc import Mapping, Sequence
from dataclasses import replace

from ...module_utils._job.model import Refusal
from ...module_utils._job.result import Job
from ...module_utils._node.metrics import LOSS
from ...module_utils._operations.digest import Digest, Digested, SaveReport
from .._launch.answers import views_of
from .._launch.settings import read_secrets
from .._output.verdict import Expect, Verdict
from .._report import jobs, page, sweep
from .._report.file import write_page
from .crew import Crew
from .task import Task


def report(crew: Crew) -> Verdict:
    digests = crew.ask(_digest)
    verdict, first = crew.verdict(Expect.ANY), crew.first
    if verdict.job is None or verdict.error:
        return verdict
    job, name = verdict.job, f"{verdict.job.record.settings.name}-report.html"
    html, given, places = _render(crew, job, digests), first.variables.read("report_file"), {}
    to_node = first.variables.read("report_to_node") and job.record.output_dir
    if given or not to_node:
        places["path"] = str(write_page(html, given or name, name, check_mode=first.check_mode))
    if to_node:
        places["host"], places["host_path"] = _put_in_output(crew, job, name, html)
    shown = [places.get("path"), to_node and f"{places['host']}:{places['host_path']}"]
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


def compare(crews: Sequence[Crew]) -> Verdict:
    """Each crew is for one job."""
    if len(crews) > jobs.MOST_JOBS:
        raise Refusal(f"a report compares {jobs.MOST_JOBS} jobs at most", "Name fewer.")
    found = []
    for crew in crews:
        digests, verdict = crew.ask(_digest), crew.verdict(Expect.ANY)
        if verdict.error or verdict.job is None:
            return verdict
        found.append((verdict.job, digests))
    variables, name = crews[0].first.variables, "jobs-report.html"
    html = jobs.render(found, variables.read("report_pattern") or LOSS, read_secrets(variables).values())
    path = write_page(html, variables.read("report_file") or name, name, check_mode=False)
    return Verdict({"jobs": [job.as_result() for job, _digests in found]}, f"Report: {path}")
