"""Removing a job's records, logs and snapshot from a node. What the job itself wrote stays."""

from __future__ import annotations

import contextlib
import os
import shutil
from dataclasses import dataclass, replace
from typing import Optional

from .._job.folder import JobFolder
from .._job.model import Refusal
from .._job.record import require_owner
from .._keeper.remains import clear_remains
from .._node import snapshot
from .._node.records import latest, record_stop
from .._node.tail import logs_of
from .base import Operation, Target
from .look import view_of


@dataclass(frozen=True)
class Cleaned:
    changed: bool
    kept: str = ""
    """The snapshot, where the job wrote files of its own into it."""


@dataclass(frozen=True)
class Clean(Operation[Cleaned]):
    target: Target
    owner: Optional[str]
    check_mode: bool = False
    missing_members: bool = False
    """Some member cannot be reached. The stop then stays on record, so that its return cannot bring the job back."""

    def perform(self) -> Cleaned:
        folder = self.target.folder
        if not os.path.isdir(folder.root) or not self._ours(folder):
            return Cleaned(changed=False)
        if self.check_mode:
            self._require_ended(folder)
            return Cleaned(changed=True)
        with folder.locked():
            self._require_ended(folder)
            record = latest(folder)[0]
            if record and self.missing_members:
                record_stop(folder, record)
            scheduled = self._clean_slurm(folder)
            clear_remains(folder)
            kept = snapshot.uninstall(folder)
            for attempt in () if scheduled else folder.attempts():
                logs = logs_of(folder, attempt)
                shutil.rmtree(logs.log_dir(attempt), ignore_errors=True)
                _prune(logs.log_root)
            for path in self._ours(folder):
                (shutil.rmtree if os.path.isdir(path) and not os.path.islink(path) else os.unlink)(path)
        _prune(folder.root)
        return Cleaned(changed=True, kept=folder.source if kept else "")

    def _clean_slurm(self, folder: JobFolder) -> bool:
        """The folds, which are jobs of their own, and the compute nodes' logs. False if it is no Slurm job."""
        record = latest(folder)[0]
        if record is None or not record.scheduled:
            return False
        from .._slurm import logs, manage  # noqa: PLC0415 - only a Slurm job pays for compiling it

        for part in manage.parts_of(folder, record):
            if part == folder:
                _prune(logs.remove(folder))
            else:
                replace(self, target=replace(self.target, name=os.path.basename(os.path.dirname(part.root)))).perform()
        return True

    def _ours(self, folder: JobFolder) -> list[str]:
        kept = {folder.source, *map(folder.stop_marker, folder.stops() if self.missing_members else ())}
        return [entry.path for entry in os.scandir(folder.root) if entry.path not in kept]

    def _require_ended(self, folder: JobFolder) -> None:
        view = view_of(folder, self.target.host, history=False)
        if view.alive:
            raise Refusal(f"the job {self.target.name} is still running", "Stop it first.")
        if view.record:
            require_owner(view.record, self.owner)


def _prune(host_folder: str) -> None:
    with contextlib.suppress(OSError):
        os.rmdir(host_folder)
        os.rmdir(os.path.dirname(host_folder))
