"""Removing a job's records, logs and snapshot from a node. What the job itself wrote stays."""

from __future__ import annotations

import contextlib
import os
import shutil
from dataclasses import dataclass, replace
from typing import Optional

from .._job import sweep
from .._job.folder import JobFolder
from .._job.model import Refusal
from .._job.record import Placement, Record, require_owner
from .._keeper.remains import clear_remains
from .._node import journal, snapshot
from .._node.records import latest, namesakes, record_stop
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
        parent = journal.sweep_of(folder)
        if not (os.path.isdir(folder.root) and self._ours(folder)) and not (parent and latest(folder)[0]):
            return Cleaned(changed=False)
        if self.check_mode:
            self._require_ended(folder)
            return Cleaned(changed=True)
        with folder.locked():
            self._require_ended(folder)
            record = latest(folder)[0]
            if record and self.missing_members:
                record_stop(folder, record)
            if record and record.settings.sweep:
                self._tell_sweep(folder, record)
            self._clean_runs(folder)
            scheduled = self._clean_slurm(folder)
            clear_remains(folder)
            kept = [each.source for each in (folder, *folder.all_beside()) if snapshot.uninstall(each)]
            for attempt in () if scheduled else folder.attempts():
                logs = logs_of(folder, attempt)
                shutil.rmtree(logs.log_dir(attempt), ignore_errors=True)
                _prune(logs.log_root)
            for path in self._ours(folder):
                (shutil.rmtree if os.path.isdir(path) and not os.path.islink(path) else os.unlink)(path)
        _prune(folder.root)
        return Cleaned(changed=True, kept=", ".join(kept))

    def _tell_sweep(self, folder: JobFolder, record: Record) -> None:
        """Its journal keeps how the run has ended, so that a clean never changes the sweep's state."""
        parent, run = folder.sibling(record.settings.sweep), record.settings.run
        seen = view_of(folder, self.target.host, history=False).record or record
        verdict = seen.verdict if seen.verdict and seen.verdict.by_master else None
        attempt = record.attempt
        if record.scheduled:  # a cleaned run's attempts begin at 1 again there
            attempt = journal.placements(parent).get(run, Placement(run, 0)).attempt + 1
        if (record.scheduled and os.path.isdir(parent.root)) or journal.sweep_of(folder):
            journal.append(parent, [Placement(run, attempt, outcome=verdict, is_cleaned=True)])

    def _clean_runs(self, folder: JobFolder) -> None:
        """Those of a sweep over SSH, also if another job has had the sweep's name since."""
        runs = [run for run, entry in journal.placements(folder).items() if run and not entry.is_cleaned]
        names = {sweep.name_of(folder.name, run) for run in runs}.difference(namesakes(folder, runs))
        parts = [replace(self, target=replace(self.target, name=name)) for name in sorted(names)]
        for part in parts:
            part._require_ended(part.target.folder)
        with contextlib.suppress(FileNotFoundError):
            os.unlink(folder.queued_path)  # or each would leave a line in a journal that is about to go
        for part in parts:
            part.perform()

    def _clean_slurm(self, folder: JobFolder) -> bool:
        """The runs or folds, which are jobs of their own, and the compute nodes' logs. False if it is no Slurm job."""
        record = latest(folder)[0]
        if record is None or not record.scheduled:
            return False
        from .._backends.slurm import logs, manage  # noqa: PLC0415 - only a Slurm job pays for compiling it

        for part in manage.parts_of(folder, record):
            if part == folder:
                _prune(logs.remove(folder))
            else:
                replace(self, target=replace(self.target, name=part.name)).perform()
        return True

    def _ours(self, folder: JobFolder) -> list[str]:
        kept = {folder.source, *map(folder.stop_marker, folder.stops() if self.missing_members else ())}
        kept.update(each.root for each in folder.all_beside() if os.path.exists(each.source))
        return [entry.path for entry in os.scandir(folder.root) if entry.path not in kept]

    def _require_ended(self, folder: JobFolder) -> None:
        view = view_of(folder, self.target.host, history=False)
        if view.is_kept:
            raise Refusal(f"the job {self.target.name} is still running", "Stop it first.")
        if view.record:
            require_owner(view.record, self.owner)


def _prune(host_folder: str) -> None:
    with contextlib.suppress(OSError):
        os.rmdir(host_folder)
        os.rmdir(os.path.dirname(host_folder))
