"""Ending a job on one node."""

from __future__ import annotations

import contextlib
import signal
from dataclasses import dataclass, replace
from typing import Optional

from .._agent import notes
from .._backends.registry import backend_for, view_of
from .._job.model import Refusal
from .._job.record import NodeView, require_owned, require_owner
from .._node import processes, standby_file
from .._node.records import mark_stopped
from .base import Operation, Target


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
            with contextlib.suppress(OSError):
                mark_stopped(folder, before.standby.launch.origin)
            processes.send([before.standby.process] if before.stands_by else [], signal.SIGUSR1)
            before = view_of(folder, host)
        if self.check_mode:
            return Stopped(before, changed)
        unrecorded = ""
        if before.record:
            unrecorded = backend_for(before.record, folder, host).stop(before.record)
        else:
            standby_file.end(folder, signal.SIGUSR1)
        view = view_of(folder, host)
        if unrecorded and not view.stopped:
            if self.owner is not None:
                raise Refusal(unrecorded, "Repair that disk and run stop again, or heal may start the job again.")
            view = replace(view, stopped=True, damage=unrecorded)
        return Stopped(view, changed)
