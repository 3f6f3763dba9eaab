"""The folders of a node in which a job has written. `ls` and `fetch` show them as one tree."""

from __future__ import annotations

import contextlib
import errno
import os
from dataclasses import dataclass
from typing import Iterator

from .._backends.registry import backend_for
from .._job.folder import JobFolder
from .._job.image import is_within
from .._job.model import Refusal
from .._job.record import Record
from .._node import earlier, snapshot, vaults
from .._node.output_folder import MOVED_ASIDE
from .._node.records import latest

OUTPUT, WORKDIR = "output", "workdir"


@dataclass(frozen=True)
class Place:
    kind: str
    """OUTPUT, or WORKDIR for a snapshot."""
    folder: str
    prefix: str = ""
    """Its path in the tree: the run of a sweep, or the time at which it was moved aside."""
    is_shared: bool = False
    """All nodes of the job, or of the run, see this same folder."""
    skipped: str = ""
    """A folder in it that is a place of its own."""
    has_runs: bool = False

    def name_of(self, path: str) -> str:
        """In the tree."""
        return os.path.normpath(os.path.join(self.prefix, os.path.relpath(path, self.folder)))

    def start_for(self, wanted: str) -> str | None:
        """The path on the node of this part of the tree, unless that lies elsewhere."""
        if os.path.isabs(wanted):
            return os.path.normpath(wanted) if is_within(wanted, self.folder) else None
        if os.path.normpath(wanted).split("/")[0] == "..":
            raise Refusal(f"{wanted} is outside the job's output folder and working folder", "Name a path inside one.")
        if is_within(f"top/{self.prefix}", f"top/{wanted}"):
            return os.path.normpath(self.folder)
        is_here = is_within(f"top/{wanted}", f"top/{self.prefix}")
        return os.path.normpath(f"{self.folder}/{os.path.relpath(wanted, self.prefix or '.')}") if is_here else None

    def walk(self, start: str) -> Iterator[tuple[str, os.stat_result | OSError]]:
        """All that the job wrote at `start` or below, but the folders that it enters. It enters no link but `start`."""
        if self.kind == OUTPUT:
            yield from self._walk(start, start)
            return
        written = snapshot.written(self.folder, is_quick=bool(self.prefix))
        for name in (*written.own, *written.installed):
            path = f"{self.folder}/{name}"
            if is_within(start, path):
                yield from self._walk(start, start)
            elif is_within(path, start) and name in written.installed:
                yield path, os.lstat(path)
            elif is_within(path, start):
                yield from self._walk(path, start)

    def _walk(self, path: str, start: str) -> Iterator[tuple[str, os.stat_result | OSError]]:
        if path == self.skipped:
            return
        try:
            found = os.stat(path)
            if os.path.isdir(path) and (path == start or not os.path.islink(path)):
                for name in sorted(os.listdir(path)):
                    if not self._is_ours(path, name):
                        yield from self._walk(os.path.join(path, name), start)
            else:
                yield path, found
        except OSError as error:
            if error.errno not in (errno.ENOENT, errno.ENOTDIR, errno.ELOOP):
                yield path, error
            else:
                with contextlib.suppress(OSError):  # the job has removed it since
                    yield path, os.lstat(path)

    def _is_ours(self, parent: str, name: str) -> bool:
        is_earlier_run = self.has_runs and parent == self.folder and bool(MOVED_ASIDE.fullmatch(name))
        is_ours = name.startswith(".muster-") or bool(vaults.NAME.fullmatch(name))
        return is_ours or is_earlier_run or (self.kind == WORKDIR and name == "__pycache__")


def of_job(folder: JobFolder, host: str, record: Record | None) -> list[Place]:
    """A sweep's runs are folders in its tree, wherever they are on the node."""
    if record is None or not record.settings.runs:
        return _of_one(folder, record, "")
    parts = backend_for(record, folder, host).runs(record)
    runs = [place for run, part in parts.items() for place in _of_one(part, latest(part)[0], run)]
    outputs = [place for place in runs if place.kind == OUTPUT]
    # It also has the runs that were cleaned and, if it is shared, those of nodes that are down.
    if outputs and all(place.folder == f"{record.output_dir}/{place.prefix}" for place in outputs):
        runs = [Place(OUTPUT, record.output_dir, has_runs=True), *(place for place in runs if place.kind != OUTPUT)]
    return [*runs, Place(WORKDIR, folder.source)] if record.is_whole else runs  # release 0.2.0 ran its folds there


def _of_one(folder: JobFolder, record: Record | None, prefix: str) -> list[Place]:
    if record is None or record.waiting or not record.output_dir:
        return []
    output = Place(OUTPUT, os.path.normpath(record.output_dir), prefix, bool(record.output_shared))
    has_snapshot = record.settings.source and not is_within(folder.source, output.folder)
    return [output, Place(WORKDIR, folder.source, prefix, skipped=output.folder)] if has_snapshot else [output]


def of_earlier_jobs(folder: JobFolder) -> list[Place]:
    found = []
    for entry in earlier.entries(folder):
        found += [Place(OUTPUT, entry.output, entry.label, has_runs=True)] if entry.output else []
        found += [Place(WORKDIR, entry.source, entry.label)] if os.path.isdir(entry.source) else []
    return found
