"""Removing a job's records, logs and snapshot from a node. What the job itself wrote stays."""

from __future__ import annotations

import contextlib
import os
import shutil
from dataclasses import dataclass, replace
from typing import Iterable, Optional

from .._backends.registry import backend_for, view_of
from .._job import sweep
from .._job.folder import JobFolder, prune
from .._job.model import Refusal
from .._job.record import Record, require_owner
from .._node import journal, snapshot
from .._node.records import latest, namesakes, record_stop
from .base import Operation, Target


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
            record = self._require_ended(folder)
            if record and self.missing_members:
                record_stop(folder, record)
            backend = backend_for(record, folder, self.target.host)
            self._clean_runs(folder, backend.runs(record) if record else {})
            backend.clean(record)
            kept = [each.source for each in (folder, *folder.all_beside()) if snapshot.uninstall(each)]
            for path in self._ours(folder):
                (shutil.rmtree if os.path.isdir(path) and not os.path.islink(path) else os.unlink)(path)
        prune(folder.root)
        return Cleaned(changed=True, kept=", ".join(kept))

    def _clean_runs(self, folder: JobFolder, known: Iterable[str]) -> None:
        """The journal names a sweep's runs also if another job has had the sweep's name since."""
        runs = [run for run, entry in journal.placements(folder).items() if run and not entry.is_cleaned]
        names = {sweep.name_of(folder.name, run) for run in (*runs, *known)}.difference(namesakes(folder, runs))
        parts = [replace(self, target=replace(self.target, name=name)) for name in sorted(names)]
        for part in parts:
            part._require_ended(part.target.folder)
        with contextlib.suppress(FileNotFoundError):
            os.unlink(folder.queued_path)  # or each would leave a line in a journal that is about to go
        for part in parts:
            part.perform()

    def _ours(self, folder: JobFolder) -> list[str]:
        kept = {folder.source, *map(folder.stop_marker, folder.stops() if self.missing_members else ())}
        kept.update(each.root for each in folder.all_beside() if os.path.exists(each.source))
        return [entry.path for entry in os.scandir(folder.root) if entry.path not in kept]

    def _require_ended(self, folder: JobFolder) -> Record | None:
        view = view_of(folder, self.target.host, history=False)
        if view.is_kept:
            raise Refusal(f"the job {self.target.name} is still running", "Stop it first.")
        if view.record:
            require_owner(view.record, self.owner)
        return view.record
