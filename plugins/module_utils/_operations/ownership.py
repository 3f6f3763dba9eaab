"""People who share an account on the nodes must not end each other's jobs by reusing a name."""

from __future__ import annotations

from .._job.model import Refusal
from .._job.record import Record


def require_owner(record: Record, owner: str | None) -> None:
    if owner is not None and record.launch.owner != owner:
        raise Refusal(
            f"the job {record.settings.name} belongs to {record.launch.owner}, not to {owner}",
            "Choose another job_name, or set job_force=true if you mean that job.",
            host=record.node.host,
        )
