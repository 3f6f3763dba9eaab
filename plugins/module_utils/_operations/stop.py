"""Ending a job on one node."""

from __future__ import annotations

import contextlib
import json
import signal
from dataclasses import dataclass
from typing import Optional

from .._job.codec import encode
from .._job.folder import write_durably
from .._job.model import Cause
from .._job.record import NodeView, require_owner
from .._keeper.remains import clear_remains
from .._node.records import end, is_kept, latest, record_stop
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
        return Stopped(view_of(folder, host), before.alive or before.strays)


@dataclass(frozen=True)
class Abort(Operation[NodeView]):
    """Give up a launch that could not start on every node. Unlike a stop, it leaves the job failed."""

    target: Target
    launch: str
    cause: Cause

    def perform(self) -> NodeView:
        folder = self.target.folder
        record = latest(folder)[0]
        if record and record.launch.id == self.launch and is_kept(record):
            with contextlib.suppress(OSError):  # without the note it ends as stopped
                write_durably(folder.abort_note(self.launch), json.dumps(encode(self.cause)).encode())
            end(record, signal.SIGUSR1)
        return view_of(folder, self.target.host)
