"""Stopping a Slurm job, on the login node."""

from __future__ import annotations

import contextlib
import time
from typing import ContextManager, Sequence

from ..._job.folder import JobFolder
from ..._job.model import Outcome, Refusal, State
from ..._node.processes import uptime
from ..._node.records import latest, record_stop
from .client import Entry
from .login import LOGIN
from .submission import Submission
from .view import view_of

_BATCH_SECONDS = 20
_CLEARING_SECONDS = 180


def stop(folders: Sequence[JobFolder], host: str, locked: JobFolder | None = None) -> None:
    """Jobs that wait go first, so that none takes the nodes that a stopped one frees."""

    def lock(folder: JobFolder) -> ContextManager[None]:
        return contextlib.nullcontext() if locked and folder.root == locked.root else folder.locked()

    records = {}
    LOGIN.look_again()
    for folder in folders:
        with lock(folder):
            record = latest(folder)[0]
            if record and view_of(folder, host).alive:
                records[folder] = record
                with contextlib.suppress(OSError):  # Slurm can cancel a job whose disk is read-only
                    record_stop(folder, record)
    if not records:
        return
    launches = {record.launch.id for record in records.values()}

    def active() -> list[Entry]:
        LOGIN.look_again()
        return [entry for entry in LOGIN.queue().entries if entry.active and entry.launch in launches]

    def running(entries: Sequence[Entry]) -> list[str]:
        return [entry.job_id for entry in entries if entry.state == "RUNNING"]

    left = active()
    LOGIN.slurm.cancel([entry.job_id for entry in left if entry.state != "RUNNING"])
    # Through the batch script, the ranks get all of job_stop_grace. A plain scancel gives them only KillWait.
    with contextlib.suppress(Refusal):
        LOGIN.slurm.cancel(running(left), "--batch", "--signal=INT")
    began = uptime()
    patience = _BATCH_SECONDS + max(
        each.settings.stop_grace + bool(each.settings.on_event) * each.settings.on_event_timeout
        for each in records.values()
    )
    while left:
        waited = uptime() - began
        if waited > patience + _CLEARING_SECONDS:
            summary = f"Slurm still shows job {left[0].job_id} as {left[0].state}"
            raise Refusal(summary, "The stop is on record, so it will not run again. Run stop again later.")
        time.sleep(min(0.3 + waited / 3, 10))
        left = active()
        late = [each for each in left if each.state != "COMPLETING" and (each.state != "RUNNING" or waited > patience)]
        LOGIN.slurm.cancel([entry.job_id for entry in late])
    for folder, stopped in records.items():
        with contextlib.suppress(OSError), lock(folder):
            _forget_secrets(folder, stopped.launch.id)
            _close_record(folder, stopped.launch.id)


def _forget_secrets(folder: JobFolder, launch: str) -> None:
    """A job that was stopped while it waited has no batch script to do it, and the next launch may follow at once."""
    with contextlib.suppress(OSError, ValueError):
        submission = Submission.load(folder.root)
        if submission.launch.id == launch:
            submission.forget_secrets()


def _close_record(folder: JobFolder, launch: str) -> None:
    """For a job that was stopped while it waited. The marker says the same, if the disk is full."""
    record = latest(folder)[0]
    if record and record.launch.id == launch and not record.verdict:
        folder.save(record.ended(Outcome(State.STOPPED), record.ended_at or time.time()))
