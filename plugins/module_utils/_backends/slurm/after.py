"""`job_after` as Slurm's own dependency."""

from __future__ import annotations

from typing import Sequence

from ..._job import after
from ..._job.folder import JobFolder
from ..._job.merge import merge
from ..._job.model import Refusal, State
from ..._job.result import Job
from ..._node.records import latest
from .backend import SlurmBackend
from .request import SlurmRequest
from .view import view_of


def resolve(folder: JobFolder, host: str, names: Sequence[str]) -> tuple[dict[str, str], tuple[str, ...]]:
    """Each job's origin, and the ids of the Slurm jobs to wait for. Raises Refusal unless all can still succeed."""

    def followed_by(name: str) -> Sequence[str]:
        record = latest(folder.sibling(name))[0]
        return tuple(record.launch.after) if record and not (record.verdict or record.started_at) else ()

    after.require_no_circle(folder.name, names, followed_by)
    origins, ids = {}, []
    for name in names:
        job = merge([view_of(folder.sibling(name), host)])
        if job is None or job.record.settings.backend != "slurm":
            raise after.unknown(name, "among those that were submitted here")
        if cause := after.why_never(name, job):
            raise Refusal.of(cause)
        origins[name] = job.record.launch.origin
        for part in SlurmBackend(folder.sibling(name), host).parts(job.record) if job.state.active else ():
            own, listed = merge([view_of(part, host)]), job.record.settings.runs
            is_awaited = own and (not listed or own.record.settings.run in listed or job.folds)
            if own and is_awaited and own.state is not State.SUCCEEDED:
                ids.append(_job_id(own))
    return origins, tuple(ids)


def _job_id(job: Job) -> str:
    name = job.record.settings.name
    if cause := after.why_never(name, job):
        raise Refusal.of(cause)
    if not SlurmRequest.of(job.record.settings).requeue:
        summary = f"job_after names {name}, which has sbatch_requeue false, and Slurm cannot wait for a chain of jobs"
        raise Refusal(summary, "Launch this job once that one has succeeded.")
    return str(job.record.extra["slurm"]["job_id"])
