"""Looking at jobs and nodes, and stopping and cleaning a job."""

from __future__ import annotations

from dataclasses import replace

from ...module_utils._job.codec import encode
from ...module_utils._job.record import NodeView
from ...module_utils._operations.clean import Clean, Cleaned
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


def clean(crew: Crew) -> Verdict:
    reached = crew.ask(look)
    verdict = crew.verdict(Expect.REMOVABLE)
    if verdict.error:
        return verdict
    is_partial, cleaning = any(node["state"] == "unreachable" for node in verdict.result["nodes"]), crew.anew()
    cleaned = cleaning.ask(lambda task: clean_here(task, keep_stop=is_partial), reached)
    error = "\n".join(str(answer.problem) for answer in cleaning.answers if answer.problem)
    text = "" if verdict.job else verdict.text
    return replace(verdict, text=text, error=error, changed=any(each.changed for each in cleaned.values()))


def clean_here(task: Task, *, keep_stop: bool) -> Cleaned:
    cleaned = task.remote.perform(Clean(task.target, task.owner, task.check_mode, keep_stop))
    if cleaned.changed and not task.check_mode:
        task.show(f"{task.host}: removed {task.target.name}, and left its job_output_dir as it is")
    if cleaned.kept:
        task.show(f"{task.host}: kept the files that the job wrote in {cleaned.kept}")
    return cleaned
