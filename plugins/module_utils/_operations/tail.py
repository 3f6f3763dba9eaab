"""The end of a node's log, and the list of its log files."""

from __future__ import annotations

import json
import os
from dataclasses import dataclass, replace

from .._job import sweep
from .._job.folder import JobFolder, host_folder_name
from .._job.record import NodeView
from .._node.tail import LogFile, LogQuery, Tail, last_lines, logs_of
from .base import Operation, Target
from .look import view_of


@dataclass(frozen=True)
class ReadLogs(Operation[Tail]):
    target: Target
    query: LogQuery

    lasts = 60

    def perform(self) -> Tail:
        folder = self.target.folder
        view = view_of(folder, self.target.host)
        if view.record and view.record.scheduled:
            from .._backends.slurm.logs import read  # noqa: PLC0415 - only a Slurm job pays for compiling it

            return read(self.query, folder, view, view.record)
        if view.record and view.record.settings.runs:
            return self._of_runs(view)
        attempt = self.query.attempt or view.attempt
        path = self._path(logs_of(folder, attempt), attempt)
        files = [file for each in folder.attempts() if self.query.attempt in (None, each) for file in self._files(each)]
        if not os.path.exists(path):
            return Tail(view, files=tuple(files))
        return Tail(view, attempt, path, last_lines(path, self.query.lines, timed=self.query.timed)[0], tuple(files))

    def _of_runs(self, view: NodeView) -> Tail:
        lines: list[str] = []
        files: list[LogFile] = []
        for name in (view.runs[run].record.settings.name for run in sorted(view.runs, key=sweep.natural)):
            own = replace(self, target=replace(self.target, name=name)).perform()
            lines += [f"--- {name}, attempt {own.attempt}: {own.path} ---", *own.lines] if own.path else []
            files += [replace(file, job=name) for file in own.files]
        return Tail(view, view.attempt, self.target.name if lines else "", tuple(lines), tuple(files))

    def _path(self, folder: JobFolder, attempt: int) -> str:
        return folder.node_log(attempt) if self.query.rank is None else folder.rank_log(attempt, self.query.rank)

    def _files(self, attempt: int) -> list[LogFile]:
        folder = logs_of(self.target.folder, attempt)
        directory = folder.log_dir(attempt)
        names = sorted(os.listdir(directory)) if os.path.isdir(directory) else []
        paths = [f"{directory}/{name}" for name in names if name.endswith((".log", ".txt"))]
        files = [
            LogFile(attempt, path) for path in paths if self.query.rank is None or path == self._path(folder, attempt)
        ]
        return files + (_trial_logs(folder, attempt) if self.query.rank is None else [])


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
