"""A job's checkpoints, for people. Pure."""

from __future__ import annotations

from ...module_utils._job.model import name_some
from ...module_utils._job.result import Job
from .comparison import size
from .text import duration


def describe_checkpoints(job: Job) -> list[str]:
    newest, status, lines = job.checkpoint, job.record.checkpoints, []
    if newest:
        step = "" if newest["step"] is None else f", step {newest['step']}"
        hosts = f", on {name_some(newest['hosts'])}" if newest["hosts"] else ""
        lines.append(f"Checkpoint: {newest['path']}{step}, saved {duration(newest['age'])} ago{hosts}")
    if status.kept_bytes:
        lines.append(f"Kept copies of checkpoints: {size(status.kept_bytes)}, which clean removes")
    return [*lines, *status.notes]
