"""Reading logs, in bounded memory however long they or their lines are."""

from __future__ import annotations

import os
from dataclasses import dataclass
from typing import Optional, Tuple

from .._job.codec import FormatError
from .._job.folder import JobFolder
from .._job.record import NodeView

_FIRST_BYTES, _MOST_BYTES = 128 << 10, 32 << 20
_MOST_LINES = 100000
_LONGEST_LINE = 2000


def last_lines(path: str, count: int, start: int | None = None) -> tuple[tuple[str, ...], int]:
    """The last lines, and the offset that follows them.

    A first line marks a gap: between the offset `start` and these lines, or where a limit gave fewer than `count`.
    """
    first, most, window = start or 0, min(count, _MOST_LINES), _FIRST_BYTES
    try:
        with open(path, "rb") as file:
            size = max(file.seek(0, os.SEEK_END), first)
            while True:
                begin = file.seek(max(first, size - window))
                lines = file.read(size - begin).splitlines(keepends=True)
                if begin == first or len(lines) > most or window >= _MOST_BYTES:
                    break
                window *= 2
    except FileNotFoundError:
        return (), first
    lines = (lines[1:] if begin > first and len(lines) > 1 else lines)[-most:]
    gap = size - first - sum(map(len, lines))
    is_marked = gap and (start is not None or len(lines) < count)
    marks = [f"[{gap} bytes left out here; see {path}]"] if is_marked else []
    return (*marks, *map(_shortened, lines)), size


def _shortened(line: bytes) -> str:
    line = line.rstrip(b"\r\n")
    mark = "[start of line left out] " if len(line) > _LONGEST_LINE else ""
    return mark + line[-_LONGEST_LINE:].decode(errors="replace")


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
