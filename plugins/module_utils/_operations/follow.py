"""A job's output from where the controller has got to. The node keeps nothing, so a lost reply loses no line."""

from __future__ import annotations

import contextlib
import itertools
import os
import time
from dataclasses import dataclass, field
from typing import Dict, Iterator, Optional, Tuple

from .._job.codec import FormatError
from .._job.folder import JobFolder, host_folder_name
from .._job.record import Record
from .._node import standby_file, times
from .._node.processes import uptime
from .._node.records import latest, runs_in
from .._node.tail import LogFile, LogQuery, logs_of, start_of_last
from .base import Operation, Target, controller_left

_MOST_BYTES = 1 << 20
_POLL_SECONDS = 0.04
_SLOW_POLL_SECONDS = 0.25
"""On a login node, for a job that waits, and for a sweep."""


@dataclass(frozen=True)
class Position:
    since: Dict[str, int] = field(default_factory=dict)
    """The first attempt that is followed, by the folder of the job or of each fold."""
    offsets: Dict[str, int] = field(default_factory=dict)


@dataclass(frozen=True)
class Piece:
    file: LogFile
    heading: str
    text: str
    """Whole lines, with a line feed between them."""
    times: Tuple[str, ...] = ()


@dataclass(frozen=True)
class Output:
    pieces: Tuple[Piece, ...]
    position: Position
    has_more: bool


def heading_of(folder: JobFolder, attempt: int) -> str:
    """It names the cause of a restart, since the lines before one are often only an echo of that."""
    with contextlib.suppress(FormatError, OSError):
        outcome = folder.load(attempt - 1).outcome
        if outcome and outcome.cause:
            return f"--- attempt {attempt}, after {outcome.cause.host or 'the job'}: {outcome.cause.summary} ---"
    return f"--- attempt {attempt} ---"


@dataclass(frozen=True)
class Follow(Operation[Output]):
    target: Target
    query: LogQuery
    whole_launch: bool
    """Without a position, begin at the launch's first line and not at the latest attempt's last ones."""
    position: Optional[Position]
    longest: float
    """How long to wait for a line. With 0 this is the last call, which also takes a line that has no end."""

    @property
    def lasts(self) -> float:
        return self.longest

    def perform(self) -> Output:
        record, began = latest(self.target.folder)[0], uptime()
        standby = standby_file.read(self.target.folder)
        if standby and standby.alive and not (record and record.launch.origin == standby.launch.origin):
            return self._await_first_attempt(record)
        if record is None:
            return Output((), self.position or Position(), has_more=False)
        position = self.position or self._start(record)
        while True:
            output = self._read(record, position)
            if output.pieces or uptime() - began >= self.longest or controller_left():
                return output
            time.sleep(_SLOW_POLL_SECONDS if record.scheduled or record.waiting else _POLL_SECONDS)
            record = (record.waiting and latest(self.target.folder)[0]) or record

    def _await_first_attempt(self, earlier: Record | None) -> Output:
        """On a spare, whose logs so far are those of other launches."""
        folder, began = self.target.folder, uptime()
        first = earlier.attempt + 1 if earlier else 1
        while max(folder.attempts(), default=0) < first and uptime() - began < self.longest and not controller_left():
            time.sleep(_SLOW_POLL_SECONDS)
        return Output((), self.position or Position({folder.root: first}), has_more=False)

    def _start(self, record: Record) -> Position:
        position = Position()
        for part in self._parts(record):
            own = latest(part)[0] or record
            position.since[part.root] = own.launch.first_attempt if self.whole_launch else own.attempt
            if record.waiting and self.whole_launch and part != self.target.folder:  # a run of an earlier launch
                position.since[part.root] = record.waiting.attempts.get(own.settings.run, own.attempt + 1)
            for file in self._files(part, record, position):
                # Slurm's own log, which belongs to no attempt, also has the earlier launches.
                if not (self.whole_launch and file.attempt):
                    position.offsets[file.path] = start_of_last(file.path, 0 if self.whole_launch else self.query.lines)
        return position

    def _read(self, record: Record, position: Position) -> Output:
        pieces, offsets, room = [], dict(position.offsets), _MOST_BYTES
        for part in self._parts(record):
            for file in self._files(part, record, position):
                start = offsets.get(file.path, 0)
                lines, is_full = self._lines(file.path, start)
                if lines:
                    ends = [start + size - 1 for size in itertools.accumulate(map(len, lines))]
                    text = b"\n".join(line.rstrip(b"\r\n") for line in lines).decode(errors="replace")
                    moments = tuple(times.at(file.path, ends)) if self.query.timed else ()
                    pieces.append(Piece(file, heading_of(part, file.attempt), text, moments))
                    offsets[file.path], room = ends[-1] + 1, room - len(text)
                if is_full or room <= 0:
                    return Output(tuple(pieces), Position(position.since, offsets), has_more=True)
        return Output(tuple(pieces), Position(position.since, offsets), has_more=False)

    def _lines(self, path: str, start: int) -> tuple[list[bytes], bool]:
        try:
            with open(path, "rb") as file:
                file.seek(start)
                data = file.read(_MOST_BYTES)
        except FileNotFoundError:
            return [], False
        lines, is_full = data.splitlines(keepends=True), len(data) == _MOST_BYTES
        may_go_on = len(lines) > 1 if is_full else self.longest
        return lines[:-1] if may_go_on and not data.endswith(b"\n") else lines, is_full

    def _parts(self, record: Record) -> list[JobFolder]:
        if not record.scheduled:
            folder = self.target.folder
            return list(runs_in(folder, record).values()) if record.settings.runs else [folder]
        from .._backends.slurm.manage import parts_of  # noqa: PLC0415 - only a Slurm job pays for compiling it

        return parts_of(self.target.folder, record)

    def _files(self, part: JobFolder, record: Record, position: Position) -> Iterator[LogFile]:
        query = self.query
        name = "node.log" if query.rank is None else f"rank-{query.rank}.log"
        run = part.name[len(self.target.name) + 1 :]
        since = position.since.get(part.root, record.waiting.attempts.get(run, 1) if record.waiting else 1)
        attempts = [query.attempt] if query.attempt else [each for each in part.attempts() if each >= since]
        if not record.scheduled:
            folder = part.with_logs_of(record)
            for attempt in attempts:
                own = folder if attempt >= record.launch.first_attempt and not run else logs_of(part, attempt)
                yield LogFile(attempt, f"{own.log_dir(attempt)}/{name}", job=part.name if run else "")
            return
        from .._backends.slurm.logs import files_of  # noqa: PLC0415 - as above
        from .._backends.slurm.view import submission_in  # noqa: PLC0415 - as above

        submission, nodes = submission_in(part), list(map(host_folder_name, query.nodes))
        if query.rank is None and not nodes:
            yield LogFile(0, submission.slurm_log, job=submission.settings.name)
        for file in sorted(files_of(submission), key=lambda each: each.attempt):
            if file.attempt in attempts and os.path.basename(file.path) == name and file.host in (nodes or [file.host]):
                yield file
