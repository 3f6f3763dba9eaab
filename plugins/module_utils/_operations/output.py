"""Listing and comparing the files in a job's output folder."""

from __future__ import annotations

import contextlib
import errno
import hashlib
import os
import stat
from dataclasses import dataclass
from typing import Dict, Iterator, Tuple
from urllib.parse import quote, unquote_to_bytes

from .._backends.registry import view_of
from .._job.model import Refusal
from .._job.record import NodeView
from .base import Operation, Target

MOST_FILES = 100_000


def shown(path: str) -> str:
    """A path as text, with each byte that is not UTF-8 written out."""
    return os.fsencode(path).decode(errors="backslashreplace")


@dataclass(frozen=True)
class File:
    quoted: str
    """Its name as in a URL, since a reply can hold only UTF-8."""
    size: int
    modified_ns: int
    mode: int

    @property
    def name(self) -> str:
        """Its path in the output folder."""
        return os.fsdecode(unquote_to_bytes(self.quoted))


@dataclass(frozen=True)
class Contents:
    folder: str = ""
    files: Tuple[File, ...] = ()
    left_out: Tuple[str, ...] = ()
    """What has no content of its own: pipes, and links to nothing or to a folder within or above the listed one."""
    failures: Tuple[str, ...] = ()
    """`NAME: why` for each thing whose content is not among the files."""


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
        folder = view.record.output_dir
        start = os.path.normpath(os.path.join(folder, self.path))
        if os.path.commonpath([start, folder]) != os.path.normpath(folder):
            raise Refusal(f"{self.path} is outside the job's output folder, {folder}", "Name a path inside it.")
        return Listed(view, _contents(folder, start))


def _contents(folder: str, start: str) -> Contents:
    files, left_out, failures, top = [], [], [], os.path.realpath(start)
    for count, (path, found) in enumerate(_walk(start, start)):
        name = os.path.relpath(path, folder)
        if count == MOST_FILES:
            raise Refusal(f"{start} has more than {MOST_FILES} files", "Fetch a folder inside it, or use rsync.")
        if isinstance(found, OSError):
            failures.append(f"{shown(name)}: {found.strerror}")
        elif stat.S_ISREG(found.st_mode):
            files.append(File(quote(os.fsencode(name)), found.st_size, found.st_mtime_ns, found.st_mode & 0o777))
        elif stat.S_ISDIR(found.st_mode) and not _are_nested(top, os.path.realpath(path)):
            # It may be the checkpoints, or a whole data set.
            failures.append(f"{shown(name)}: it is a link to a folder elsewhere; fetch it by this path")
        else:
            left_out.append(shown(name))
    return Contents(folder, tuple(files), tuple(left_out), tuple(failures))


def _are_nested(*folders: str) -> bool:
    return os.path.commonpath(folders) in folders


def _walk(path: str, start: str) -> Iterator[tuple[str, os.stat_result | OSError]]:
    """All but the folders that it enters. Of links to folders, it enters only `start`."""
    try:
        found = os.stat(path)
        if stat.S_ISDIR(found.st_mode) and (path == start or not os.path.islink(path)):
            for name in sorted(os.listdir(path)):
                if not name.startswith(".muster-"):
                    yield from _walk(os.path.join(path, name), start)
        else:
            yield path, found
    except OSError as error:
        if error.errno not in (errno.ENOENT, errno.ENOTDIR, errno.ELOOP):
            yield path, error
        else:
            with contextlib.suppress(OSError):  # the job has removed it since
                yield path, os.lstat(path)


@dataclass(frozen=True)
class HashOutput(Operation[Dict[str, str]]):
    """By quoted name. A file that cannot be read has no hash, and fails when it is copied."""

    folder: str
    files: Tuple[File, ...]

    def perform(self) -> Dict[str, str]:
        hashes = {}
        for each in self.files:
            digest = hashlib.sha256()
            with contextlib.suppress(OSError), open(f"{self.folder}/{each.name}", "rb") as file:
                while data := file.read(1 << 20):
                    digest.update(data)
                if _is_as_listed(each, file.fileno()):
                    hashes[each.quoted] = digest.hexdigest()
        return hashes


def _is_as_listed(file: File, descriptor: int) -> bool:
    now = os.fstat(descriptor)
    return (now.st_size, now.st_mtime_ns) == (file.size, file.modified_ns)
