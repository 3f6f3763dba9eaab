"""Listing and comparing the files that a job has written."""

from __future__ import annotations

import contextlib
import hashlib
import itertools
import os
import stat
from dataclasses import dataclass
from typing import Dict, Iterator, Tuple
from urllib.parse import quote, unquote_to_bytes

from .._backends.registry import view_of
from .._job.model import Refusal
from .._job.record import NodeView
from .._node.storage import shown
from . import places
from .base import Operation, Target
from .places import OUTPUT, Place

MOST_FILES = 100_000


@dataclass(frozen=True)
class File:
    quoted: str
    """Its name as in a URL, since a reply can hold only UTF-8."""
    quoted_path: str
    """Where it is on the node."""
    size: int
    modified_ns: int
    mode: int

    @property
    def name(self) -> str:
        """Its path in the job's tree."""
        return os.fsdecode(unquote_to_bytes(self.quoted))


@dataclass(frozen=True)
class Contents:
    files: Tuple[File, ...] = ()
    left_out: Tuple[str, ...] = ()
    """What is no result of the job, or has no content of its own: pipes, venvs, and links to nothing or to a folder."""
    failures: Tuple[str, ...] = ()
    """`NAME: why` for each thing whose content is not among the files."""


@dataclass(frozen=True)
class Part:
    place: Place
    contents: Contents


@dataclass(frozen=True)
class Listed:
    view: NodeView
    parts: Tuple[Part, ...]


@dataclass(frozen=True)
class ListOutput(Operation[Listed]):
    target: Target
    path: str
    is_earlier: bool = False

    def perform(self) -> Listed:
        folder, host = self.target.folder, self.target.host
        view, counter = view_of(folder, host), itertools.count(1)
        found = places.of_earlier_jobs(folder) if self.is_earlier else places.of_job(folder, host, view.record)
        return Listed(view, tuple(Part(place, _contents(place, self.path, counter)) for place in found))


def _contents(place: Place, wanted: str, counter: Iterator[int]) -> Contents:
    start = place.start_for(wanted)
    if start is None:
        return Contents()
    files, left_out, failures, top = [], [], [], os.path.realpath(start)
    for path, found in place.walk(start):
        name = place.name_of(path)
        if next(counter) > MOST_FILES:
            raise Refusal(f"{start} has more than {MOST_FILES} files", "Fetch a folder inside it, or use rsync.")
        if isinstance(found, OSError):
            failures.append(f"{shown(name)}: {found.strerror}")
        elif stat.S_ISREG(found.st_mode):
            quoted_name, quoted_path = quote(os.fsencode(name)), quote(os.fsencode(path))
            files.append(File(quoted_name, quoted_path, found.st_size, found.st_mtime_ns, found.st_mode & 0o777))
        elif stat.S_ISDIR(found.st_mode) and place.kind == OUTPUT and not _are_nested(top, os.path.realpath(path)):
            # It may be the checkpoints, or a whole data set.
            failures.append(f"{shown(name)}: it is a link to a folder elsewhere; fetch it by this path")
        else:
            left_out.append(shown(name))
    return Contents(tuple(files), tuple(left_out), tuple(failures))


def _are_nested(*folders: str) -> bool:
    return os.path.commonpath(folders) in folders


@dataclass(frozen=True)
class HashOutput(Operation[Dict[str, str]]):
    """By quoted name. A file that cannot be read has no hash, and fails when it is copied."""

    files: Tuple[File, ...]

    def perform(self) -> Dict[str, str]:
        hashes = {}
        for each in self.files:
            digest = hashlib.sha256()
            with contextlib.suppress(OSError), open(unquote_to_bytes(each.quoted_path), "rb") as file:
                while data := file.read(1 << 20):
                    digest.update(data)
                if _is_as_listed(each, file.fileno()):
                    hashes[each.quoted] = digest.hexdigest()
        return hashes


def _is_as_listed(file: File, descriptor: int) -> bool:
    now = os.fstat(descriptor)
    return (now.st_size, now.st_mtime_ns) == (file.size, file.modified_ns)
