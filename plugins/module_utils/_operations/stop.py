"""Ending a job on one node."""

from __future__ import annotations

import signal
from dataclasses import dataclass
from typing import Optional

from .._job.model import Cause
from .._job.record import NodeView, require_owner
from .._keeper.remains import clear_remains
from .._launch import notes
from .._node.records import abort, end, latest, record_stop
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
    """None stops anybody's job."""
    check_mode: bool = False

    def perform(self) -> Stopped:
        folder, host = self.target.folder, self.target.host
        pending = [note for note in notes.pending(folder) if self.owner in (None, note.owner)]
        if not self.check_mode:
            notes.call_off(folder, pending)
        before = view_of(folder, host)
        if before.record:
            require_owner(before.record, self.owner)
        if before.record and before.record.scheduled and not self.check_mode:
            from .._slurm import manage  # noqa: PLC0415 - only a Slurm job pays for compiling it

            with folder.locked():
                manage.stop(manage.parts_of(folder, before.record), host, locked=folder)
        elif before.record and not self.check_mode:
            with folder.locked():
                record = latest(folder)[0] or before.record
                try:
                    record_stop(folder, record)
                except OSError:
                    end(record, signal.SIGUSR1)
                    raise
            end(record, signal.SIGUSR1)
            with folder.locked():
                clear_remains(folder)
        return Stopped(view_of(folder, host), before.alive or before.strays or bool(pending))


@dataclass(frozen=True)
class Abort(Operation[NodeView]):
    target: Target
    launch: str
    cause: Cause

    def perform(self) -> NodeView:
        abort(self.target.folder, self.launch, self.cause)
        return view_of(self.target.folder, self.target.host)
