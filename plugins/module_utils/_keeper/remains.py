"""What is left of a job whose keeper and guardian were both killed."""

from __future__ import annotations

from .._job.folder import JobFolder
from .._node import processes
from .._node.records import is_kept, latest

_KILL_SECONDS = 30


def clear_remains(folder: JobFolder) -> None:
    """Do the guardian's work where it could not. The caller holds the folder's lock."""
    record = latest(folder)[0]
    if record is None or record.is_whole or record.waiting or is_kept(record):
        return
    if record.verdict and record.node.host not in record.verdict.unconfirmed:
        return
    from .._launchers.registry import release  # noqa: PLC0415 - seldom needed, and slow to compile for every stop

    processes.kill_all(lambda: processes.tagged(folder.root), _KILL_SECONDS)
    release(record.settings, folder)
