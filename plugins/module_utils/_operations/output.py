"""Listing and reading the files in a job's output folder."""

from __future__ import annotations

import base64
import hashlib
import os
import stat
from dataclasses import dataclass
from typing import Dict, Iterator, Tuple

from .._job.model import Refusal
from .._job.record import NodeView
from .base import Operation, Target
from .look import view_of

MOST_FILES = 100_000


@dataclass(frozen=True)
class File:
    name: str
    """Its path in the output folder."""
    size: int
    modified_ns: int
    mode: int


@dataclass(frozen=True)
class Contents:
    folder: str = ""
    files: Tuple[File, ...] = ()
    left_out: Tuple[str, ...] = ()
    """Links to folders or to nothing, pipes and the like."""


@dataclass(frozen=True)
class Listed:
    view: NodeView
    contents: Contents


@dataclass(frozen=True)
class ListOutput(Operation[Listed]):
    target: Target
    path: str

    def perform(self) -> Listed:
        view = view_of(self.target.folder, self.target.host)
        if view.record is None:
            return Listed(view, Contents())
        if not view.record.output_dir and view.record.settings.runs:
            raise Refusal("the runs of this sweep have no output folder in common", "Fetch each run by its name.")
        if view.record.waiting and not view.record.settings.runs:
            return Listed(view, Contents())
        folder, files, left_out = view.record.output_dir, [], []
        start = os.path.normpath(os.path.join(folder, self.path))
        if os.path.commonpath([start, folder]) != os.path.normpath(folder):
            raise Refusal(f"{self.path} is outside the job's output folder, {folder}", "Name a path inside it.")
        for path in _walk(start) if os.path.isdir(start) else filter(os.path.lexists, [start]):
            name = os.path.relpath(path, folder)
            if os.path.isfile(path):
                found = os.stat(path)
                files.append(File(name, found.st_size, found.st_mtime_ns, stat.S_IMODE(found.st_mode) & 0o777))
            else:
                left_out.append(name)
            if len(files) + len(left_out) > MOST_FILES:
                raise Refusal(f"{start} has more than {MOST_FILES} files", "Fetch a folder inside it, or use rsync.")
        return Listed(view, Contents(folder, tuple(files), tuple(left_out)))


def _walk(folder: str) -> Iterator[str]:
    for entry in sorted(os.scandir(folder), key=lambda each: each.name):
        if entry.is_dir(follow_symlinks=False):
            yield from _walk(entry.path)
        elif not entry.name.startswith(".muster-"):
            yield entry.path


@dataclass(frozen=True)
class HashOutput(Operation[Dict[str, str]]):
    folder: str
    names: Tuple[str, ...]

    def perform(self) -> Dict[str, str]:
        hashes = {}
        for name in self.names:
            digest = hashlib.sha256()
            with open(f"{self.folder}/{name}", "rb") as file:
                while data := file.read(1 << 20):
                    digest.update(data)
            hashes[name] = digest.hexdigest()
        return hashes


@dataclass(frozen=True)
class Slice:
    file: File
    start: int
    size: int


@dataclass(frozen=True)
class ReadOutput(Operation[Tuple[str, ...]]):
    """Each slice in base64."""

    folder: str
    slices: Tuple[Slice, ...]

    def perform(self) -> Tuple[str, ...]:
        return tuple(map(self._read, self.slices))

    def _read(self, wanted: Slice) -> str:
        with open(f"{self.folder}/{wanted.file.name}", "rb") as file:
            file.seek(wanted.start)
            data, now = file.read(wanted.size), os.fstat(file.fileno())
        if (now.st_size, now.st_mtime_ns) != (wanted.file.size, wanted.file.modified_ns):
            raise Refusal(
                f"{wanted.file.name} changed while it was fetched",
                "Fetch again once the job has written it, or name a path that it has finished.",
            )
        return base64.b64encode(data).decode()
