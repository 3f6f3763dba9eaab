"""Reading logs, in bounded memory however long they or their lines are."""

from __future__ import annotations

import json
import os
from dataclasses import dataclass
from typing import Optional, Tuple

from .._job.codec import FormatError
from .._job.folder import JobFolder, host_folder_name
from .._job.record import NodeView
from .base import Operation, Target
from .look import view_of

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
class ReadLogs(Operation[Tail]):
    target: Target
    attempt: Optional[int]
    rank: Optional[int]
    lines: int
    nodes: Tuple[str, ...] = ()
    """Under Slurm, only these compute nodes."""

    def perform(self) -> Tail:
        folder = self.target.folder
        view = view_of(folder, self.target.host)
        if view.record and view.record.scheduled:
            from .._slurm.logs import read  # noqa: PLC0415 - only a Slurm job pays for compiling it

            return read(self, view, view.record)
        attempt = self.attempt or view.attempt
        path = self._path(logs_of(folder, attempt), attempt)
        files = [file for each in folder.attempts() if self.attempt in (None, each) for file in self._files(each)]
        if not os.path.exists(path):
            return Tail(view, files=tuple(files))
        return Tail(view, attempt, path, last_lines(path, self.lines)[0], tuple(files))

    def _path(self, folder: JobFolder, attempt: int) -> str:
        return folder.node_log(attempt) if self.rank is None else folder.rank_log(attempt, self.rank)

    def _files(self, attempt: int) -> list[LogFile]:
        folder = logs_of(self.target.folder, attempt)
        directory = folder.log_dir(attempt)
        names = sorted(os.listdir(directory)) if os.path.isdir(directory) else []
        paths = [f"{directory}/{name}" for name in names if name.endswith((".log", ".txt"))]
        files = [LogFile(attempt, path) for path in paths if self.rank is None or path == self._path(folder, attempt)]
        return files + (_trial_logs(folder, attempt) if self.rank is None else [])


def _trial_logs(folder: JobFolder, attempt: int) -> list[LogFile]:
    """Laid out as `mlperf-logging` reads a submission."""
    try:
        with open(folder.results(attempt), "rb") as file:
            series = json.load(file)
        place = f"results/{host_folder_name(series['system'])}/{host_folder_name(series['benchmark'])}"
        logs = [trial["log"] or "" for trial in series["trials"]]
    except (OSError, ValueError, KeyError, TypeError):
        return []
    return [LogFile(attempt, log, f"{place}/result_{n}.txt") for n, log in enumerate(logs, 1) if os.path.isfile(log)]
