"""One level of a job's files, with the size of all that lies below each name."""

from __future__ import annotations

import os
import stat
from dataclasses import dataclass, replace
from typing import Iterator, Tuple

from .._backends.registry import view_of
from .._job.record import NodeView
from .._node.storage import shown
from . import places
from .base import Operation, Target


@dataclass(frozen=True)
class Row:
    name: str
    """In the job's tree. That of a folder ends with a slash."""
    place: str
    path: str
    is_shared: bool = False
    bytes: int = 0
    files: int = 0
    modified: float = 0
    note: str = ""


@dataclass(frozen=True)
class Level:
    view: NodeView
    rows: Tuple[Row, ...]


@dataclass(frozen=True)
class ListLevel(Operation[Level]):
    target: Target
    path: str
    is_earlier: bool = False

    def perform(self) -> Level:
        folder, host = self.target.folder, self.target.host
        view = view_of(folder, host)
        found = places.of_earlier_jobs(folder) if self.is_earlier else places.of_job(folder, host, view.record)
        return Level(view, tuple(row for place in found for row in self._rows(place)))

    def _rows(self, place: places.Place) -> Iterator[Row]:
        start, rows = place.start_for(self.path), {}
        if start is None:
            return
        top = place.name_of(start) if os.path.isabs(self.path) else os.path.normpath(self.path)
        depth = 1 if top == "." else top.count("/") + 2
        for path, found in place.walk(start):
            parts = place.name_of(path).split("/")
            name = "/".join(parts[:depth])
            if name not in rows:
                own = os.path.normpath(f"{place.folder}/{os.path.relpath(name, place.prefix or '.')}")
                own = own if len(own) >= len(place.folder) and name.startswith(place.prefix) else place.folder
                is_folder = len(parts) > depth or os.path.isdir(path)
                rows[name] = Row(shown(name) + "/" * is_folder, place.kind, shown(own), place.is_shared)
            rows[name] = _with(rows[name], path, found, is_itself=len(parts) <= depth)
        yield from rows.values()


def _with(row: Row, path: str, found: os.stat_result | OSError, *, is_itself: bool) -> Row:
    if isinstance(found, OSError):
        return replace(row, note=f"{'' if is_itself else 'incomplete: '}{found.strerror}")
    row = replace(row, modified=max(row.modified, found.st_mtime))
    if stat.S_ISREG(found.st_mode):
        return replace(row, bytes=row.bytes + found.st_size, files=row.files + 1)
    if not is_itself:
        return row
    if os.path.islink(path):
        return replace(row, note=f"link to {shown(os.readlink(path))}")
    return replace(row, note="installed software, not counted" if stat.S_ISDIR(found.st_mode) else "no plain file")
