"""What Slurm says of a job, for people. It is empty for a job that has no key `slurm` in its result."""

from __future__ import annotations

import re

from ...module_utils._job.result import Job

_OVER_A_LIMIT = re.compile(r"^Partition(Time|Node)Limit|^(QOS|Assoc)Max.*PerJob")


def slurm_job(job: Job) -> str:
    """Such as `4714 (PENDING: Dependency)`."""
    slurm = job.record.extra.get("slurm")
    if slurm is None:
        return ""
    said = ": ".join(filter(None, (slurm.get("state"), slurm.get("reason"))))
    return f"{slurm.get('job_id') or 'not queued'}{f' ({said})' if said else ''}"


def slurm_notes(job: Job) -> list[str]:
    own = [each.record.extra.get("slurm", {}) for each in (job, *(job.runs or {}).values())]
    lines = []
    if any(_OVER_A_LIMIT.search(slurm.get("reason") or "") for slurm in own):
        lines.append(
            "The job asks for more than Slurm allows one job, so it will not start. Stop it, and ask for less."
        )
    if own[0].get("error"):
        lines.append(f"This goes by the records alone: {own[0]['error']}")
    return lines
