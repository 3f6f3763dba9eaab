"""Ending a job on one node."""

from __future__ import annotations

import contextlib
import json
import os
import signal
from dataclasses import dataclass
from typing import Optional

from .._job.codec import encode
from .._job.folder import JobFolder, open_private, write_durably
from .._job.model import Cause
from .._job.record import NodeView, Record
from .._node import processes
from .base import Operation, Target
from .look import is_kept, latest, view_of
from .ownership import require_owner

_KEEPER_SECONDS = 20
_KILL_SECONDS = 30


def record_stop(folder: JobFolder, record: Record) -> None:
    """An empty file, so that a full disk takes it too."""
    marker = open_private(folder.stop_marker(record.launch.origin), os.O_WRONLY)
    with contextlib.suppress(OSError):
        os.fsync(marker)
    os.close(marker)


def end(record: Record, number: int) -> None:
    """Signal the keeper and wait for its end. One that overstays is killed, and then its guardian clears up."""
    if not is_kept(record):
        return
    processes.send([record.keeper], number, signal.SIGCONT)
    processes.send([record.guardian], signal.SIGCONT)
    settings = record.settings
    patience = settings.stop_grace + _KEEPER_SECONDS + (settings.on_event_timeout if settings.on_event else 0)
    for seconds, process in ((patience, record.keeper), (_KILL_SECONDS, record.guardian)):
        if processes.wait_until(lambda: not is_kept(record), seconds):
            return
        processes.send([process], signal.SIGKILL)


def clear_remains(folder: JobFolder) -> None:
    """Do the guardian's work where it could not. The caller holds the folder's lock."""
    record = latest(folder)[0]
    if record is None or record.scheduled or is_kept(record):
        return
    if record.outcome and record.node.host not in record.outcome.unconfirmed:
        return
    from .._engines.registry import release  # noqa: PLC0415 - seldom needed, and slow to compile for every stop

    processes.kill_all(lambda: processes.tagged(folder.root), _KILL_SECONDS)
    release(record.settings, folder)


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
