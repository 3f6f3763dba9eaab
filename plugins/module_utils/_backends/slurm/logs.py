"""The logs of a Slurm job's nodes, which the login node reads from the shared filesystem."""

from __future__ import annotations

import contextlib
import glob
import os
import re
import shutil
from typing import Iterator

from ..._job.folder import JobFolder, host_folder_name
from ..._job.record import NodeView, Record
from ..._node.tail import LogFile, LogQuery, Tail, last_lines
from .manage import parts_of
from .submission import Submission
from .view import submission_in

_PLACE = re.compile(r"([^/]+)/attempt-([0-9]+)/[^/]+\.(?:log|txt)$")


def read(wanted: LogQuery, job: JobFolder, view: NodeView, record: Record) -> Tail:
    """Of many folds, only each one's first node is shown, unless a node or a rank is asked for."""
    lines: list[str] = []
    files: list[LogFile] = []
    latest = 0
    name = "node.log" if wanted.rank is None else f"rank-{wanted.rank}.log"
    for folder in parts_of(job, record):
        submission = submission_in(folder)
        found = [file for file in files_of(submission) if _is_wanted(wanted, file, name)]
        attempt = wanted.attempt or max((file.attempt for file in found), default=folder.attempts()[-1])
        shown = [file for file in found if file.attempt == attempt and os.path.basename(file.path) == name]
        if submission.group == record.settings.name and not wanted.nodes:
            shown = shown[:1]
        if wanted.rank is None and not wanted.nodes and os.path.exists(submission.slurm_log):
            own = LogFile(attempt, submission.slurm_log, job=submission.settings.name)
            shown, found = [own, *shown], [own, *found]
        for file in shown:
            heading = f"--- {file.job}, {f'{file.host}, attempt {attempt}' if file.host else 'Slurm'}: {file.path} ---"
            lines += [heading, *last_lines(file.path, wanted.lines, timed=wanted.timed and bool(file.host))[0]]
        files, latest = files + found, max(latest, attempt)
    if not lines and view.alive and not (wanted.nodes or wanted.attempt or wanted.rank is not None):
        lines = ["Nothing has run yet."]
    return Tail(view, latest, record.settings.name if lines else "", tuple(lines), tuple(files))


def remove(folder: JobFolder) -> str:
    """Returns the folder that the logs were in."""
    submission = submission_in(folder)
    shutil.rmtree(submission.node_folder("").log_root, ignore_errors=True)
    with contextlib.suppress(FileNotFoundError):
        os.unlink(submission.slurm_log)
    return submission.folder.log_root


def files_of(submission: Submission) -> Iterator[LogFile]:
    for path in sorted(glob.glob(f"{glob.escape(submission.node_folder('').log_root)}*/attempt-*/*")):
        place = _PLACE.search(path)
        if place:
            yield LogFile(int(place.group(2)), path, job=submission.settings.name, host=place.group(1))


def _is_wanted(wanted: LogQuery, file: LogFile, name: str) -> bool:
    return (
        wanted.attempt in (None, file.attempt)
        and (not wanted.nodes or file.host in map(host_folder_name, wanted.nodes))
        and (wanted.rank is None or os.path.basename(file.path) == name)
    )
