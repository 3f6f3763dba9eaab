"""What a launch would find on a node from earlier jobs of its name, and moving that out of its way.

With `job_fresh` that is all that they wrote. Otherwise it is what they wrote before a `clean`.
"""

from __future__ import annotations

import contextlib
import os
import time
from dataclasses import dataclass
from typing import Container, Iterator, Sequence

from .._job import sweep
from .._job.folder import JobFolder
from .._job.image import is_within
from .._job.model import Refusal
from .._job.plan import NodePlan
from .._job.record import Record
from .._job.settings import Settings
from . import earlier, output_folder, snapshot, vaults
from .records import latest, runs_in
from .storage import has_files


@dataclass(frozen=True)
class _Heir:
    """A job, a sweep or one of its runs."""

    settings: Settings
    folder: JobFolder
    output: str = ""
    """The output folder, if it has to go."""
    has_snapshot: bool = False
    """Whether what was written in the job's own folder has to go."""


@dataclass(frozen=True)
class Inheritance:
    heirs: tuple[_Heir, ...] = ()
    asked_for: tuple[str, ...] = ()
    """Folders of cleaned jobs that this launch names as its output, and so takes over."""

    def __bool__(self) -> bool:
        return bool(self.heirs or self.asked_for)

    @classmethod
    def of(cls, settings: Settings, folder: JobFolder, plans: Sequence[NodePlan], *, fresh: bool) -> Inheritance:
        """`plans` are the job's one, or those of its runs. Raises Refusal for a folder that must stay."""
        outputs = [(plan.settings, plan.installed(plan.output_dir), plan) for plan in plans]
        if settings.runs:
            commons = {sweep.common_folder(output, own) for own, output, _plan in outputs}
            outputs.insert(0, (settings, commons.pop() if len(commons) == 1 else "", plans[0]))
        heirs: list[_Heir] = []
        asked_for = []
        for own, output, plan in outputs:
            part, is_marked = folder.sibling(own.name), bool(output) and output_folder.is_marked(output)
            is_covered = is_within(output, part.root) or bool(heirs and heirs[0].settings.runs and heirs[0].output)
            # A sweep's folder may have runs that this launch leaves alone.
            is_cleared = (fresh and not own.runs) or (is_marked and output_folder.follows_name(own))
            goes = bool(output) and is_cleared and not is_covered
            if goes and has_files(output):
                _require_movable(output, part, plan, fresh=fresh)
            asked_for += [output] if is_marked and not (goes or is_covered) else []
            has_snapshot = fresh or _is_left_by_clean(part)
            heirs += [_Heir(own, part, output if goes else "", has_snapshot)] if goes or has_snapshot else []
        return cls(tuple(heirs), tuple(asked_for))

    @classmethod
    def of_record(cls, folder: JobFolder, record: Record, output_dir: str, runs: Container[str]) -> Inheritance:
        """For `job_fresh` on a node that the job leaves, and may come back to. The last two are of the new launch."""
        heirs = []
        for part in (folder, *(each for run, each in runs_in(folder, record).items() if run in runs)):
            own = latest(part)[0] or record
            output = own.output_dir if record.settings.output_dir == output_dir and not own.settings.runs else ""
            is_fixed = output and (
                is_within(output, part.root) or output_folder.why_fixed(output, part, own.settings, {})
            )
            heirs.append(_Heir(own.settings, part, "" if is_fixed else output, has_snapshot=True))
        return cls(tuple(heirs))

    def preview(self, stamp: str) -> tuple[str, ...]:
        """What `set_aside` would return."""
        places = []
        for heir in self.heirs:
            places += [output_folder.new_name(heir.output, stamp)] if heir.output and has_files(heir.output) else []
            places += [earlier.Entry.of(heir.folder, heir.settings, stamp).path] if any(_own_files(heir)) else []
        return tuple(places)

    def set_aside(self, stamp: str, owner: str) -> tuple[str, ...]:
        """Returns the new places. No process of the job may be left, on any node."""
        places = []
        for heir in self.heirs:
            entry, paths = earlier.Entry.of(heir.folder, heir.settings, stamp), list(_own_files(heir))
            if heir.has_snapshot:
                vaults.retire(heir.folder, stamp)
            output = output_folder.move_aside(heir.output, stamp) if heir.output else ""
            if output or paths:
                entry.write(earlier.Note(owner, time.time(), output, output_folder.follows_name(heir.settings)))
            for path in paths:
                entry.take(path, os.path.relpath(path, heir.folder.root))
            places += [*filter(None, (output, entry.path if paths else ""))]
        for output in self.asked_for:
            with contextlib.suppress(PermissionError):
                output_folder.unmark(output)
        return tuple(places)


def _own_files(heir: _Heir) -> Iterator[str]:
    folder = heir.folder
    if heir.has_snapshot:
        yield from (f"{folder.source}/{name}" for name in snapshot.written(folder.source).own)


def _is_left_by_clean(folder: JobFolder) -> bool:
    """Releases up to 0.2.0 left the job's files in its snapshot, and so does a clean that is cut short."""
    return os.path.isdir(folder.source) and not (os.path.exists(folder.source_manifest) or latest(folder)[0])


def _require_movable(output: str, folder: JobFolder, plan: NodePlan, *, fresh: bool) -> None:
    needed = {
        plan.settings.venv_variable: plan.site.venv,
        "stage_source": plan.stage_source,
        "job_log_dir": plan.folder.log_root,
        "job_workdir": "" if plan.site.source_dir and plan.workdir == plan.output_dir else plan.workdir,
    }
    if why := output_folder.why_fixed(output, folder, plan.settings, needed):
        what = (
            f"job_fresh cannot move {output}" if fresh else f"{output} has a cleaned job's files, and cannot be moved"
        )
        raise Refusal(f"{what} aside: {why}", "Give the job a folder of its own, with job_output_dir.")
