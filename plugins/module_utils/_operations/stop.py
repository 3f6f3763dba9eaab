"""Ending a job on one node."""

from __future__ import annotations

import contextlib
import signal
from dataclasses import dataclass, replace
from typing import Optional

from .._agent import notes
from .._job.folder import JobFolder
from .._job.model import Outcome, Refusal, State
from .._job.record import NodeView, Placement, Record, require_owned, require_owner
from .._keeper.remains import clear_remains
from .._node import journal, processes, standby_file
from .._node.records import STOPPED_A_RUN, end, is_kept, latest, mark_stopped, record_stop, runs_in, stop_runs
from .base import Operation, Target
from .look import view_of


@dataclass(frozen=True)
class Stopped:
    view: NodeView
    changed: bool


@dataclass(frozen=True)
class Stop(Operation[Stopped]):
    target: Target
    owner: Optional[str]
    """None stops anybody's job, and accepts a stop that cannot be recorded."""
    check_mode: bool = False

    def perform(self) -> Stopped:
        folder, host = self.target.folder, self.target.host
        pending = [note for note in notes.pending(folder) if self.owner in (None, note.owner)]
        if not self.check_mode:
            notes.call_off(folder, pending)
        before = view_of(folder, host)
        if before.record:
            require_owner(before.record, self.owner)
        if before.standby and before.stands_by:
            require_owned(before.standby.launch, self.owner, self.target.name, host)
        changed = before.is_kept or before.strays or bool(pending)
        if before.standby and not self.check_mode:  # first, so that it starts no other keeper
            with contextlib.suppress(OSError), folder.locked():
                mark_stopped(folder, before.standby.launch.origin)
            processes.send([before.standby.process] if before.stands_by else [], signal.SIGUSR1)
            before = view_of(folder, host)
        if before.record and before.record.scheduled and not self.check_mode:
            from .._backends.slurm import manage  # noqa: PLC0415 - only a Slurm job pays for compiling it

            with folder.locked():
                manage.stop(manage.parts_of(folder, before.record), host, locked=folder)
        elif before.record and not self.check_mode:
            return Stopped(self._end(folder, before.record), changed)
        elif not self.check_mode:
            standby_file.end(folder, signal.SIGUSR1)
        return Stopped(view_of(folder, host), changed)

    def _end(self, folder: JobFolder, record: Record) -> NodeView:
        """The ranks are ended whatever the state of the disk."""
        unrecorded = ""
        try:
            with folder.locked():
                record = latest(folder)[0] or record
                record_stop(folder, record)
                _leave_sweep(folder, record)
        except OSError as error:
            unrecorded = f"the ranks have ended, but the stop cannot be recorded in {folder.root} ({error.strerror})"
        if not (record.waiting and record.settings.sweep):  # that keeper goes on with the other runs
            end(record, signal.SIGUSR1)
        stop_runs(runs_in(folder, record).values())
        standby_file.end(folder, signal.SIGUSR1)
        with contextlib.suppress(OSError), folder.locked():
            clear_remains(folder)
        view = view_of(folder, self.target.host)
        if unrecorded and not view.stopped and self.owner is not None:
            raise Refusal(unrecorded, "Repair that disk and run stop again, or heal may start the job again.")
        return replace(view, stopped=True, damage=unrecorded) if unrecorded and not view.stopped else view


def _leave_sweep(folder: JobFolder, record: Record) -> None:
    parent = journal.sweep_of(folder) if record.waiting and record.keeper else None
    if parent:
        sweep, queued, run = parent
        journal.append(sweep, [Placement(run, record.attempt, is_over=True, outcome=Outcome(State.STOPPED))])
        processes.send([queued.keeper] if is_kept(queued) else [], STOPPED_A_RUN)
