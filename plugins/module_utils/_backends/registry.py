"""Which backend a job has."""

from __future__ import annotations

from .._job.folder import JobFolder
from .._job.record import NodeView, Record
from .._node.records import recorded_view
from .base import Backend
from .ssh import SshBackend


def backend_for(record: Record | None, folder: JobFolder, host: str) -> Backend:
    if record and record.settings.backend == "slurm":
        from .slurm.backend import SlurmBackend  # noqa: PLC0415 - only a Slurm job pays for compiling it

        return SlurmBackend(folder, host)
    return SshBackend(folder, host)


def view_of(folder: JobFolder, host: str, *, history: bool = True) -> NodeView:
    """All that this host knows about a job."""
    view = recorded_view(folder, host, history=history)
    return backend_for(view.record, folder, host).view(view, view.record) if view.record else view
