"""Reading logs, in bounded memory however long they or their lines are."""

from __future__ import annotations

import os
from dataclasses import dataclass
from typing import Optional, Tuple

from .._job.codec import FormatError
from .._job.folder import JobFolder
from .._job.record import NodeView

_MOST_BYTES = 128 << 10
_LONGEST_LINE = 2000


def last_lines(path: str, count: int, start: int = 0) -> tuple[tuple[str, ...], int]:
    """The last lines after the offset `start`, and the offset that follows them."""
    try:
        with open(path, "rb") as file:
            size = file.seek(0, os.SEEK_END)
            begin = file.seek(max(start, size - _MOST_BYTES))
            data = file.read(max(size - begin, 0))
    except FileNotFoundError:
        return (), start
    lines = data.splitlines()
    whole = lines[1:] if begin > start and len(lines) > 1 else lines
    return tuple(line[-_LONGEST_LINE:].decode(errors="replace") for line in whole[-count:]), begin + len(data)


def logs_of(folder: JobFolder, attempt: int) -> JobFolder:
    try:
        return folder.with_logs_of(folder.load(attempt))
    except (FormatError, OSError):
        pass
    try:
        return folder.with_logs_of(folder.load_claim())
    except (FormatError, OSError):
        return folder


@dataclass(frozen=True)
class LogFile:
    attempt: int
    path: str
    name: str = ""
    """Its path among the attempt's fetched logs, if that is not its own name."""
    job: str = ""
    host: str = ""
    """Under Slurm, the fold and the node whose log it is."""


@dataclass(frozen=True)
class Tail:
    view: NodeView
    attempt: int = 0
    path: str = ""
    """Empty where this node has no such log."""
    lines: Tuple[str, ...] = ()
    files: Tuple[LogFile, ...] = ()


@dataclass(frozen=True)
class LogQuery:
    attempt: Optional[int]
    rank: Optional[int]
    lines: int
    nodes: Tuple[str, ...] = ()
    """Under Slurm, only these compute nodes."""
