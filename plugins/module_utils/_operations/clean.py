"""Removing jobs' records, logs and snapshots from a node. What a job itself wrote stays, unless it is asked to go."""

from __future__ import annotations

import contextlib
import os
import shutil
import time
from dataclasses import dataclass, field, replace
from typing import Iterable, Optional, Tuple

from .._backends.registry import backend_for, view_of
from .._job import sweep
from .._job.folder import JobFolder, prune
from .._job.image import is_within
from .._job.model import Cause, Refusal, refusal_for
from .._job.record import Record, require_owner
from .._job.settings import Settings
from .._node import earlier, journal, launches, output_folder, snapshot, vaults
from .._node.records import latest, namesakes, record_stop
from .._node.storage import has_files
from .base import Operation, Target


@dataclass(frozen=True)
class Cleaned:
    changed: bool = False
    kept: Tuple[str, ...] = ()
    """The folders that still have files of the job."""
    deleted: Tuple[str, ...] = ()
    """The folders of the job's files that are gone, or would be."""
    problem: Optional[Cause] = None

    def __add__(self, other: Cleaned) -> Cleaned:
        kept, deleted = (*self.kept, *other.kept), (*self.deleted, *other.deleted)
        return Cleaned(self.changed or other.changed, tuple(dict.fromkeys(kept)), tuple(dict.fromkeys(deleted)))


@dataclass(frozen=True)
class Clean(Operation[Cleaned]):
    target: Target
    owner: Optional[str]
    check_mode: bool = False
    missing_members: bool = False
    """Some member cannot be reached. The stop then stays on record, so that its return cannot bring the job back."""
    with_output: bool = False
    stamp: str = field(default_factory=earlier.stamp_now)
    before: Optional[int] = None
    """The job was chosen when this was its next attempt. It stays if it has been launched again since."""

    def perform(self) -> Cleaned:
        cleaned = self._clean(is_covered=False)
        return cleaned + self._delete_earlier() if self.with_output else cleaned

    def _clean(self, *, is_covered: bool) -> Cleaned:
        """`is_covered` says that the job is a run, and that its sweep's output folder is dealt with as a whole."""
        folder = self.target.folder
        parent = journal.sweep_of(folder)
        if not (os.path.isdir(folder.root) and self._ours(folder)) and not (parent and latest(folder)[0]):
            return Cleaned()
        with contextlib.nullcontext() if self.check_mode else folder.locked(), launches.settled(folder):
            record = self._require_ended(folder)
            if record and self.missing_members and not self.check_mode:
                record_stop(folder, record)
            backend = backend_for(record, folder, self.target.host)
            cleaned = self._clean_runs(folder, record, backend.runs(record) if record else {})
            output = _output_of(folder, record) if record and not is_covered else ""
            own_output = output if output and record and _is_free(folder, record) else ""
            if own_output and self.with_output:
                cleaned += self._delete(own_output)
            else:
                cleaned += Cleaned(changed=True, kept=(output,) if output else ())
            if self.check_mode:
                return cleaned
            if own_output and not self.with_output:
                output_folder.mark(own_output)
            if self.with_output and record and record.output_dir and not output and _is_free(folder, record):
                with contextlib.suppress(OSError):  # the launch made it, and the job wrote elsewhere
                    os.rmdir(record.output_dir)
            backend.clean(record)
            cleaned += self._empty(folder, record, "" if self.with_output else own_output)
        prune(folder.root)
        return cleaned

    def _empty(self, folder: JobFolder, record: Record | None, own_output: str) -> Cleaned:
        """Our own files go first, which makes room for the note on a full disk."""
        vaults.remove(folder)
        written = [each for each in (folder, *folder.all_beside()) if snapshot.uninstall(each)]
        staying = {folder.source, *(each.root for each in written)} if not self.with_output else set()
        for path in set(self._ours(folder)) - staying:
            (shutil.rmtree if os.path.isdir(path) and not os.path.islink(path) else os.unlink)(path)
        if self.with_output or not (written or own_output):
            return Cleaned(deleted=tuple(each.source for each in written))
        entry = earlier.Entry.of(folder, record.settings if record else Settings(folder.name), self.stamp)
        for each in written:
            path = folder.source if each == folder else each.root
            entry.take(path, os.path.basename(path))
        owner = record.launch.owner if record else self.owner or ""
        entry.write(earlier.Note(owner, time.time(), own_output, is_own=True, is_in_place=True))
        return Cleaned(kept=(entry.source if folder in written else entry.path,) if written else ())

    def _clean_runs(self, folder: JobFolder, record: Record | None, known: Iterable[str]) -> Cleaned:
        """The journal names a sweep's runs also if another job has had the sweep's name since."""
        runs = [run for run, entry in journal.placements(folder).items() if run and not entry.is_cleaned]
        names = {sweep.name_of(folder.name, run) for run in (*runs, *known)}.difference(namesakes(folder, runs))
        parts = [replace(self, target=replace(self.target, name=name), before=None) for name in sorted(names)]
        records = [part._require_ended(part.target.folder) for part in parts]
        if not self.check_mode:
            with contextlib.suppress(FileNotFoundError):
                os.unlink(folder.queued_path)  # or each would leave a line in a journal that is about to go
        common = _output_of(folder, record) if record else ""
        covered = [bool(common and each and is_within(each.output_dir, common)) for each in records]
        return sum((part._clean(is_covered=is_covered) for part, is_covered in zip(parts, covered)), Cleaned())

    def _delete_earlier(self) -> Cleaned:
        folder, cleaned = self.target.folder, Cleaned()
        for entry in earlier.entries(folder):
            note, output = entry.note, entry.output
            if self.owner is not None and note.owner not in ("", self.owner):
                summary = f"the earlier files of {folder.name} belong to {note.owner}, not to {self.owner}"
                raise Refusal(summary, "Set job_force=true if you mean them.")
            if output and note.is_own and not output_folder.other_users(output, folder, Settings(folder.name)):
                cleaned += self._delete(output)
            elif output:
                cleaned += Cleaned(kept=(output,))
            cleaned += Cleaned(changed=True, deleted=(entry.source,) if os.path.isdir(entry.source) else ())
            if not self.check_mode:
                entry.remove()
        return cleaned

    def _delete(self, output: str) -> Cleaned:
        if not self.check_mode:
            output_folder.delete(output)
        return Cleaned(changed=True, deleted=(output,))

    def _ours(self, folder: JobFolder) -> list[str]:
        kept = set(map(folder.stop_marker, folder.stops() if self.missing_members else ()))
        return [entry.path for entry in os.scandir(folder.root) if entry.path not in kept]

    def _require_ended(self, folder: JobFolder) -> Record | None:
        view = view_of(folder, self.target.host, history=False)
        if view.is_kept:
            raise Refusal(f"the job {self.target.name} is still running", "Stop it first.")
        if view.record and self.before and view.record.attempt >= self.before:
            raise Refusal(f"the job {self.target.name} has just been launched again", "See its status.")
        if view.record:
            require_owner(view.record, self.owner)
        return view.record


def _output_of(folder: JobFolder, record: Record) -> str:
    """The output folder, if it has files and is not in the snapshot."""
    output = record.output_dir
    return output if output and has_files(output) and not is_within(output, folder.root) else ""


def _is_free(folder: JobFolder, record: Record) -> bool:
    """Whether nothing else needs the output folder: not the user by name, another job, or a later launch elsewhere."""
    is_superseded = any(max(each.attempts(), default=0) > record.attempt for each in folder.of_all_hosts())
    return output_folder.follows_name(record.settings) and not (
        (is_superseded and not record.waiting) or output_folder.other_users(record.output_dir, folder, record.settings)
    )


@dataclass(frozen=True)
class CleanAll(Operation[Tuple[Cleaned, ...]]):
    """A job that cannot be cleaned does not keep the others."""

    jobs: Tuple[Clean, ...]

    def perform(self) -> Tuple[Cleaned, ...]:
        return tuple(map(_attempted, self.jobs))


def _attempted(job: Clean) -> Cleaned:
    try:
        return job.perform()
    except (Refusal, OSError) as error:
        cause = (error if isinstance(error, Refusal) else refusal_for(error)).cause
        return Cleaned(problem=replace(cause, host=job.target.host))
