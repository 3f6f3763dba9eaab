"""The files of a job that waits: its agent's record, and the journal of what has become of each run."""

from __future__ import annotations

import contextlib
import functools
import json
import os
from typing import Iterable, Mapping

from .._job import waiting
from .._job.codec import FormatError, decode, encode
from .._job.folder import JobFolder, open_private, write_durably
from .._job.record import Placement, Record


def _signature(path: str) -> tuple[int, ...] | None:
    try:
        status = os.stat(path)
    except (FileNotFoundError, NotADirectoryError):
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns


def queued(folder: JobFolder) -> Record | None:
    """Raises FormatError if it is damaged. Each run of a sweep asks for it, so it is read only when it has changed."""
    signature = _signature(folder.queued_path)
    return _load(folder.queued_path, signature) if signature else None


@functools.lru_cache(maxsize=4)
def _load(path: str, _signature: object) -> Record:
    with open(path, "rb") as file:
        return Record.loads(file.read())


def save(folder: JobFolder, record: Record) -> None:
    write_durably(folder.queued_path, record.dumps().encode())


def placements(folder: JobFolder) -> Mapping[str, Placement]:
    """The last word on each run."""
    signature = _signature(folder.journal_path)
    return _read(folder.journal_path, signature) if signature else {}


@functools.lru_cache(maxsize=4)
def _read(path: str, _signature: object) -> Mapping[str, Placement]:
    found: dict[str, Placement] = {}
    with open(path, "rb") as file:
        for line in file:
            with contextlib.suppress(ValueError):  # a power cut may have torn it
                entry = decode(Placement, json.loads(line))
                found[entry.run] = waiting.later(found.get(entry.run), entry)
    return found


def append(folder: JobFolder, entries: Iterable[Placement]) -> None:
    text = "".join(f"\n{json.dumps(encode(entry))}" for entry in entries)
    if text:
        with open(folder.journal_path, "ab", opener=open_private) as file:
            file.write(text.encode())
            file.flush()
            os.fsync(file.fileno())


def sweep_of(folder: JobFolder) -> tuple[JobFolder, Record, str] | None:
    """The sweep that has, or has had, this job as a run: its folder, its record and the run."""
    name = folder.name
    for dot in (at for at, letter in enumerate(name) if letter == "."):
        parent, run = folder.sibling(name[:dot]), name[dot + 1 :]
        with contextlib.suppress(FormatError, OSError):
            record = queued(parent)
            if record and record.settings.runs and (run in record.settings.runs or run in placements(parent)):
                return parent, record, run
    return None


def waiting_record(folder: JobFolder) -> Record | None:
    """That of a sweep itself, or one that stands in for a job or a run which was queued."""
    own = queued(folder)
    if own and own.settings.runs:
        return own
    parent, record, run = (folder, own, "") if own else sweep_of(folder) or (folder, None, "")
    return record and waiting.record_of(record, run, placements(parent).get(run))
