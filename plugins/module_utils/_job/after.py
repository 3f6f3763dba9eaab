"""The rules of `job_after`. Pure."""

from __future__ import annotations

from typing import Callable, Sequence

from .model import Cause, Kind, Refusal, State
from .record import Record
from .result import Job

_ENDINGS = {State.STOPPED: "was stopped", State.LOST: "was lost", State.FAILED: "has failed"}


def why_never(name: str, job: Job | None) -> Cause | None:
    """Why a job that follows this one can never start, if that is so."""
    if job and job.state not in _ENDINGS:
        return None
    summary = f"it follows {name}, which {_ENDINGS[job.state] if job else 'has been cleaned'}"
    summary += f" ({job.cause.summary})" if job and job.cause else ""
    return Cause(Kind.REFUSED, summary, remedy=f"Launch {name} again, and then this job.")


def unknown(name: str, where: str) -> Refusal:
    return Refusal(
        f"job_after names {name}, and there is no such job {where}",
        "Launch it first, with the same account and job_state_dir. The status playbook lists the jobs.",
    )


def require_no_circle(name: str, after: Sequence[str], followed_by: Callable[[str], Sequence[str]]) -> None:
    """`followed_by` gives the `job_after` of a job that waits."""
    paths, seen = [[name, each] for each in after], set()
    while paths:
        path = paths.pop()
        if path[-1] == name:
            raise Refusal(f"job_after makes a circle: {' after '.join(path)}", "Take one of them out of job_after.")
        if path[-1] not in seen:
            seen.add(path[-1])
            paths += [[*path, each] for each in followed_by(path[-1])]


def output_of(record: Record, home: str) -> str:
    """For `Launch.after_outputs`."""
    return f"~{record.output_dir[len(home) :]}" if record.output_dir.startswith(f"{home}/") else record.output_dir
