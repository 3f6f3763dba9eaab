"""What Slurm says of a job, and the table of folds, for people."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from ...module_utils._job.result import Job
from .describe_queue import note_on_outdated
from .text import table

_OVER_A_LIMIT = re.compile(r"^Partition(Time|Node)Limit|^(QOS|Assoc)Max.*PerJob")


def describe_slurm(job: Job) -> list[str]:
    record = job.record
    slurm, folds = record.extra.get("slurm", {}), record.extra.get("folds")
    lines = [f"{record.settings.name}: {job.state.value}"]
    if folds is None:
        lines[0] += f", attempt {record.attempt}, Slurm job {_slurm_job(slurm) or 'not queued'}"
    else:
        lines[0] += f", {sum(row['state'] == 'succeeded' for row in folds)} of {len(folds)} folds done"
        lines.append(table(("FOLD", "STATE", "ATTEMPT", "SLURM JOB", "NODES", "CAUSE"), map(_fold, folds)))
        lines += note_on_outdated(name for row in folds for name in row["outdated"])
        lines += [
            f"Fold {row['fold']} passes over {','.join(row['slurm']['excluded'])}."
            for row in folds
            if row["slurm"]["excluded"]
        ]
        lines += [
            f"Fold {row['fold']} reads the shared copy on {', '.join(row['unstaged'])}."
            for row in folds
            if row["unstaged"]
        ]
    if _OVER_A_LIMIT.search(slurm.get("reason") or ""):
        lines.append(
            "The job asks for more than Slurm allows one job, so it will not start. Stop it, and ask for less."
        )
    if slurm.get("error"):
        lines.append(f"This goes by the records alone: {slurm['error']}")
    return lines


def _slurm_job(slurm: Mapping[str, Any]) -> str:
    said = ": ".join(filter(None, (slurm.get("state"), slurm.get("reason"))))
    return f"{slurm.get('job_id') or ''}{f' ({said})' if said else ''}"


def _fold(row: Mapping[str, Any]) -> tuple[object, ...]:
    cause = row["cause"] and f"{row['cause']['host'] or 'job'}: {row['cause']['summary']}"[:110]
    fold = row["fold"] + " *" * bool(row["outdated"])
    return fold, row["state"], row["attempt"], _slurm_job(row["slurm"]), row["slurm"]["node_list"], cause
