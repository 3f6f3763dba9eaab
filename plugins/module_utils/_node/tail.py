"""Reading logs, in bounded memory however long they or their lines are."""

from __future__ import annotations

import itertools
import os
import re
from dataclasses import dataclass
from typing import Iterator, Optional, Sequence, Tuple

from .._job.codec import FormatError
from .._job.folder import JobFolder
from .._job.record import NodeView
from . import times

_FIRST_BYTES, _MOST_BYTES = 128 << 10, 32 << 20
_MOST_LINES = 100000
_LONGEST_LINE = 2000
_PREFIX = rb"(\[[^\]\n]{1,40}\] )?(?:\x1b\[A)*"
_BAR = re.compile(
    _PREFIX + rb"([^|]{0,200}?)(?: *(?:[0-9]+%)?\|[^|]{0,999}\| *([^/ ]+)/(\S+)|(?<![0-9])[0-9]+it) \[[0-9:]+[<,]"
)
"""A redraw of a tqdm bar: the prefix, its title, and how many are done of how many."""
_BLANK = re.compile(_PREFIX + rb"\s*")


def last_lines(path: str, count: int, start: int | None = None, *, timed: bool = False) -> tuple[tuple[str, ...], int]:
    """The last lines, and the offset that follows them. Of a progress bar, only the last redraw counts.

    A first line marks a gap: between the offset `start` and these lines, or where a limit gave fewer than `count`.
    """
    shown, gap, size = _last(path, count, start or 0)
    marks = [f"[{gap} bytes left out here; see {path}]"] if gap and (start is not None or len(shown) < count) else []
    texts = [_shortened(line) for _offset, line in shown]
    if timed:
        ends = [offset + len(line) - 1 for offset, line in shown]
        texts = [f"{moment} {text}" for moment, text in zip(times.at(path, ends), texts)]
    return (*marks, *texts), size


def _last(path: str, count: int, first: int) -> tuple[list[tuple[int, bytes]], int, int]:
    """The lines with their offsets, the bytes between `first` and them, and the file's size."""
    most, window = min(count, _MOST_LINES), _FIRST_BYTES
    try:
        with open(path, "rb") as file:
            size = max(file.seek(0, os.SEEK_END), first)
            while True:
                begin = file.seek(max(first, size - window))
                lines = file.read(size - begin).splitlines(keepends=True)
                whole = lines[1:] if begin > first and len(lines) > 1 else lines
                found = list(itertools.islice(_newest_first(whole, begin + sum(map(len, lines))), most + 1))
                if begin == first or len(found) > most or window >= _MOST_BYTES:
                    break
                window *= 2
    except FileNotFoundError:
        return [], 0, first
    shown = found[:most][::-1]
    return shown, shown[0][0] - first if shown and (begin > first or len(found) > most) else 0, size


def start_of_last(path: str, count: int) -> int:
    """The offset of the first line that `last_lines` would give."""
    shown, _gap, size = _last(path, count, 0)
    return shown[0][0] if shown else size


def bar_in(line: bytes) -> tuple[bytes, bool] | None:
    """For a redraw of a progress bar: what tells it from the writer's other bars, and whether it is full."""
    drawing = _BAR.match(line)
    if drawing is None:
        return None
    _writer, title, done, total = drawing.groups(b"")
    return title + b"/" + total, bool(total) and done == total


def _newest_first(lines: Sequence[bytes], end: int) -> Iterator[tuple[int, bytes]]:
    """Each with its offset. tqdm clears a bar with blank lines, so those go too where a writer has drawn one."""
    drawn: set[tuple[bytes, ...]] = set()
    drawers: set[bytes] = set()
    for line in reversed(lines):
        end -= len(line)
        drawing = _BAR.match(line)
        if drawing:
            writer, title, done, total = drawing.groups(b"")
            # A bar that is reset for the next epoch is first drawn under its old title.
            if (writer, title, total) in drawn or (done == b"0" and writer in drawers):
                continue
            drawn.add((writer, title, total))
            drawers.add(writer)
        elif drawers and (blank := _BLANK.fullmatch(line)) and (blank[1] or b"") in drawers:
            continue
        yield end, line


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
    """The run of a sweep and, under Slurm, the node whose log it is."""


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
    timed: bool = False

    @property
    def file_name(self) -> str:
        """Of the log that is shown."""
        return "node.log" if self.rank is None else f"rank-{self.rank}.log"

    def includes(self, file_name: str) -> bool:
        """Whether this file of an attempt is among those to list."""
        return file_name.endswith((".log", ".txt")) if self.rank is None else file_name == self.file_name
