"""Looking at jobs and nodes, and stopping a job."""

from __future__ import annotations

from dataclasses import replace

from ...module_utils._job.codec import encode
from ...module_utils._job.record import NodeView
from ...module_utils._operations.look import ListJobs, Look
from ...module_utils._operations.stacks import AskStacks
from ...module_utils._operations.stop import Stop
from ...module_utils._operations.usage import AskUsage
from .._output.verdict import Expect, Verdict
from .crew import Crew
from .task import Task


def status(crew: Crew) -> Verdict:
    """Of the job that is named, or else of all."""
    crew.ask(look if crew.first.job_name(default="") else list_jobs)
    return crew.verdict(Expect.ANY)


def look(task: Task) -> NodeView:
    view = task.remote.perform(Look(task.target))
    task.tell(view=view)
    return view


def list_jobs(task: Task) -> list[str]:
    listing = task.remote.perform(ListJobs(task.host, task.state_dir, task.variables.read("status_limit")))
    task.tell(jobs=listing.jobs, notices=listing.notices)
    return sorted(listing.jobs)


def nodes(crew: Crew) -> Verdict:
    crew.ask(_ask_usage)
    return crew.verdict(Expect.NODES)


def _ask_usage(task: Task) -> None:
    usage = task.remote.perform(AskUsage(task.host, task.state_dir, task.variables.read("job_gpu_ignore") or ()))
    task.tell(jobs=usage.listing.jobs, notices=usage.listing.notices, notes=encode(usage.gpus))


def diagnose(crew: Crew) -> Verdict:
    crew.ask(_ask_stacks)
    return crew.verdict(Expect.DIAGNOSIS)


def _ask_stacks(task: Task) -> None:
    reply = task.remote.perform(AskStacks(task.target))
    task.tell(view=reply.view, notes={"stacks": encode(reply.stacks)})


def stop(crew: Crew) -> Verdict:
    crew.on_stage("Waiting for the ranks to end")
    changed = crew.ask(stop_here, waits=True)
    return replace(crew.verdict(Expect.ENDED), changed=any(changed.values()))


def stop_here(task: Task) -> bool:
    """The job's record says how long its stop may take."""
    record = look(task).record
    stopped = task.remote.perform(
        Stop(task.target, task.owner, task.check_mode), record.settings.stop_seconds if record else 0
    )
    task.tell(view=stopped.view)
    return stopped.changed
