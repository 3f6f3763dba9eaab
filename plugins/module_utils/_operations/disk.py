"""How much space each job takes on a node, and how much is left there."""

from __future__ import annotations

import contextlib
import os
import stat
import sys
from dataclasses import dataclass
from typing import Dict, Iterator, Tuple

from .._backends.registry import backend_for
from .._job.folder import JobFolder, jobs_dir
from .._job.record import NodeView
from .._node import earlier, snapshot, vaults
from .._node.storage import shown
from . import places
from .base import Operation, Target
from .look import ListJobs

KINDS = (places.OUTPUT, places.WORKDIR, "checkpoints", "state", "earlier")
"""`checkpoints` are our copies. `state` is the shipped source, the logs and the records."""


@dataclass(frozen=True)
class Use:
    job: str
    kind: str
    identity: str
    """The same on nodes that share the folder."""
    disk: str
    bytes: int


@dataclass(frozen=True)
class Disk:
    size: int
    free: int


@dataclass(frozen=True)
class DiskUse:
    jobs: Dict[str, NodeView]
    uses: Tuple[Use, ...]
    disks: Dict[str, Disk]
    """By mount point."""


@dataclass(frozen=True)
class AskDiskUse(Operation[DiskUse]):
    host: str
    state_dir: str
    names: Tuple[str, ...] = ()
    """Empty for all jobs, and for what else the state folder holds."""

    def perform(self) -> DiskUse:
        state = os.path.dirname(jobs_dir(self.state_dir))
        listed = ListJobs(self.host, self.state_dir, sys.maxsize).perform().jobs
        jobs = {name: view for name, view in listed.items() if name in self.names or not self.names}
        runs = {name for name, view in jobs.items() if view.record and view.record.settings.sweep in jobs}
        uses = []
        for name in sorted({*jobs, *(self.names or _names_in(f"{state}/earlier"))} - runs):
            uses += self._uses(name, jobs.get(name, NodeView(self.host)))
        for name in () if self.names else {*_names_in(state)} - {"jobs", "earlier"}:
            uses.append(_use("", "state", f"{state}/{name}", set()))
        disks = {path: os.statvfs(path) for path in {_mount_point(state), *(use.disk for use in uses)}}
        return DiskUse(
            {name: view for name, view in jobs.items() if name not in runs},
            tuple(uses),
            {path: Disk(it.f_blocks * it.f_frsize, it.f_bavail * it.f_frsize) for path, it in disks.items()},
        )

    def _uses(self, name: str, view: NodeView) -> list[Use]:
        """A file counts once, for the first kind that has it."""
        folder, seen = Target(name, self.host, self.state_dir).folder, set()  # type: ignore[var-annotated]
        found = [(kind, path, key) for kind, path, key in self._paths(folder, view) if os.path.exists(path)]
        found.sort(key=lambda each: KINDS.index(each[0]) if each[0] != "earlier" else -1)
        return [_use(name, kind, path, seen, key) for kind, path, key in found]

    def _paths(self, folder: JobFolder, view: NodeView) -> Iterator[tuple[str, str, str]]:
        """Each with its kind, and with its identity if that is known."""
        record = view.record
        for place in places.of_job(folder, self.host, record):
            if place.kind == places.OUTPUT:
                yield place.kind, os.path.realpath(place.folder), place.folder if place.is_shared else ""
            else:
                written = snapshot.written(place.folder, is_quick=True)
                yield from ((place.kind, f"{place.folder}/{name}", "") for name in (*written.own, *written.installed))
        for part in (folder, *(backend_for(record, folder, self.host).runs(record).values() if record else ())):
            logs = JobFolder.locate(part.name, self.host, self.state_dir, record.settings.log_dir if record else "")
            yield from (("checkpoints", path, "") for path in (*vaults.of_job(part), part.checkpoints))
            yield from (("state", part.root, ""), ("state", logs.log_root, ""))
        for entry in earlier.entries(folder):
            yield from (("earlier", os.path.realpath(path), "") for path in (entry.output, entry.path) if path)


def _names_in(folder: str) -> list[str]:
    return os.listdir(folder) if os.path.isdir(folder) else []


def _use(job: str, kind: str, path: str, seen: set[tuple[int, int]], identity: str = "") -> Use:
    with contextlib.suppress(OSError):
        found = os.lstat(path)
        identity = identity or f"{path} {found.st_ino} {found.st_ctime_ns}"
    return Use(job, kind, shown(identity), _mount_point(path), _size(path, seen))


def _size(top: str, seen: set[tuple[int, int]]) -> int:
    """In blocks that are taken, as du counts them."""
    total, waiting = 0, [top]
    while waiting:
        path = waiting.pop()
        with contextlib.suppress(OSError):
            found = os.lstat(path)
            is_folder, key = stat.S_ISDIR(found.st_mode), (found.st_dev, found.st_ino)
            if key not in seen:
                seen.update([key] if is_folder or found.st_nlink > 1 or path == top else [])
                total += found.st_blocks * 512
                waiting += [f"{path}/{name}" for name in os.listdir(path)] if is_folder else []
    return total


def _mount_point(path: str) -> str:
    path = os.path.realpath(path)
    while not os.path.ismount(path):
        path = os.path.dirname(path)
    return path
