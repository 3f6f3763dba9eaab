"""Looking at, stopping and following a Slurm job, on the login node. The operations of those names hand over here."""

from __future__ import annotations

import contextlib
import time
from dataclasses import replace
from typing import ContextManager, Sequence

from .._job.folder import JobFolder
from .._job.model import Outcome, Refusal, State
from .._job.record import NodeView, Record
from .._node.processes import uptime
from .._operations.base import controller_left
from .._operations.look import latest, view_of
from .._operations.stop import record_stop
from .._operations.watch import Cursor, Round, Watch
from . import folds, view
from .client import Entry
from .login import LOGIN

_ASK_EVERY = 30
_BATCH_SECONDS = 20
_CLEARING_SECONDS = 180


def parts_of(folder: JobFolder, record: Record) -> list[JobFolder]:
    """The folders of the Slurm jobs that a job consists of."""
    return list(folds.folders_of(folder).values()) if record.settings.engine == "folds" else [folder]


def seen_by_slurm(recorded: NodeView, record: Record, folder: JobFolder) -> NodeView:
    if record.settings.engine != "folds":
        return view.corrected(recorded, record, folder)
    views = {fold: view_of(each, recorded.host, history=False) for fold, each in folds.folders_of(folder).items()}
    return folds.summed_up(recorded, record, views)


def stop(folders: Sequence[JobFolder], host: str, locked: JobFolder | None = None) -> None:
    """Jobs that wait go first, so that none takes the nodes that a stopped one frees."""

    def lock(folder: JobFolder) -> ContextManager[None]:
        return contextlib.nullcontext() if locked and folder.root == locked.root else folder.locked()

    records = {}
    LOGIN.look_again()
    for folder in folders:
        with lock(folder):
            record = latest(folder)[0]
            if record and view_of(folder, host, history=False).alive:
                records[folder] = record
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
            _close_record(folder, stopped.launch.id)


def _close_record(folder: JobFolder, launch: str) -> None:
    """For a job that was stopped while it waited. The marker says the same, if the disk is full."""
    record = latest(folder)[0]
    if record and record.launch.id == launch and not (record.outcome and record.outcome.final):
        folder.save(record.ended(Outcome(State.STOPPED), record.ended_at or time.time()))


def watch(watching: Watch) -> Round:
    """The records are read often, and Slurm is asked seldom."""
    folder, host = watching.target.folder, watching.target.host
    began, asked_at = uptime(), watching.cursor.asked_at
    while True:
        waited = uptime() - began
        LOGIN.leave_alone()
        seen = view_of(folder, host, history=False)
        record, last = seen.record, waited >= watching.longest or controller_left()
        ended_for = time.time() - (record.ended_at or 0) if record and not seen.alive else float("inf")
        if last or not asked_at or uptime() - asked_at >= min(1 + max(ended_for, 0) / 3, _ASK_EVERY):
            LOGIN.look_again()
            seen, asked_at = view_of(folder, host), uptime()
            record = seen.record
            over = record is None or not seen.alive or (watching.until_started and record.state is State.RUNNING)
        else:
            over = False
        if over or last or (record and 0 < watching.output_after <= waited and _has_news(watching, record)):
            lines, cursor = _output(watching, record)
            return Round(seen, over, lines, replace(cursor, asked_at=asked_at))
        time.sleep(min(0.2 + waited / 20, 2))


def _progress(record: Record) -> str:
    return ", ".join(f"fold {row['fold']} {row['state']}" for row in record.extra.get("folds", ()))


def _has_news(watching: Watch, record: Record) -> bool:
    return _progress(record) != watching.cursor.log if "folds" in record.extra else watching.has_news(record)


def _output(watching: Watch, record: Record | None) -> tuple[tuple[str, ...], Cursor]:
    if record and "folds" in record.extra:
        is_new = watching.output_after and _has_news(watching, record)
        return (_progress(record),) if is_new else (), Cursor(_progress(record))
    return watching.output(record)
