"""A job's output from where the controller has got to. The node keeps nothing, so a lost reply loses no line."""

from __future__ import annotations

import contextlib
import itertools
import json
import time
from dataclasses import dataclass, field, replace
from typing import Dict, Iterator, Optional, Tuple

from .._backends.base import Backend
from .._backends.registry import backend_for
from .._job.codec import FormatError, encode
from .._job.folder import JobFolder
from .._job.record import Record
from .._node import frames, standby_file, times
from .._node.processes import uptime
from .._node.records import latest
from .._node.tail import LogFile, LogQuery, start_of_last
from .base import Operation, Target, controller_left

_MOST_BYTES = 1 << 20
_BEAT = 0.1
"""Lines that come within one are sent together."""
_SLOW_POLL_SECONDS = 0.25
"""For a job that waits, and for a sweep."""


@dataclass(frozen=True)
class Position:
    since: Dict[str, int] = field(default_factory=dict)
    """The first attempt that is followed, by the folder of the job or of each run."""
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


def first_shown(backend: Backend, record: Record, query: LogQuery) -> int:
    """The latest attempt, or the one that failed before it while the restart has fewer lines than are asked for."""
    with contextlib.suppress(FormatError, OSError):
        before = backend.folder.load(record.attempt - 1)
        has_crashed = before.launch.origin == record.launch.origin and not (before.outcome and not before.outcome.cause)
        files = (file for file in backend.followed(record, query, [record.attempt], is_run=False) if file.attempt)
        if has_crashed and not (
            query.attempt or record.verdict or any(start_of_last(it.path, query.lines) for it in files)
        ):
            return before.attempt
    return record.attempt


@dataclass(frozen=True)
class Follow(Operation[Output]):
    target: Target
    query: LogQuery
    whole_launch: bool
    """Without a position, begin at the launch's first line and not at the latest attempt's last ones."""
    position: Optional[Position]
    longest: float
    """How long to wait for a line. With 0 this is the last call, which also takes a line that has no end."""
    streams: bool = False
    """Go on for all of that time, and send each `Output` with lines as a frame."""

    @property
    def lasts(self) -> float:
        return self.longest

    def perform(self) -> Output:
        end, output = uptime() + self.longest, self._next()
        while self.streams and output.pieces and uptime() < end - _BEAT:
            frames.send(frames.Frame(0, json.dumps(encode(output)).encode()))
            if not output.has_more:
                time.sleep(-time.time() % _BEAT)  # the same moment on all nodes, so that equal lines can be folded
            output = replace(self, position=output.position, longest=max(end - uptime(), _BEAT))._next()
        return output

    def _next(self) -> Output:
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
            time.sleep(_SLOW_POLL_SECONDS if record.waiting else self._backend(record, self.target.folder).pauses[0])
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
        for part in self._backend(record, self.target.folder).parts(record):
            own = latest(part)[0] or record
            position.since[part.root] = (
                own.launch.first_attempt
                if self.whole_launch
                else first_shown(self._backend(own, part), own, self.query)
            )
            if record.waiting and self.whole_launch and part != self.target.folder:  # a run of an earlier launch
                position.since[part.root] = record.waiting.attempts.get(own.settings.run, own.attempt + 1)
            for file in self._files(part, record, position):
                # Slurm's own log, which belongs to no attempt, also has the earlier launches.
                if not (self.whole_launch and file.attempt):
                    position.offsets[file.path] = start_of_last(file.path, 0 if self.whole_launch else self.query.lines)
        return position

    def _read(self, record: Record, position: Position) -> Output:
        pieces, offsets, room = [], dict(position.offsets), _MOST_BYTES
        for part in self._backend(record, self.target.folder).parts(record):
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

    def _backend(self, record: Record, folder: JobFolder) -> Backend:
        return backend_for(record, folder, self.target.host)

    def _files(self, part: JobFolder, record: Record, position: Position) -> Iterator[LogFile]:
        query, run = self.query, part.name[len(self.target.name) + 1 :]
        since = position.since.get(part.root, record.waiting.attempts.get(run, 1) if record.waiting else 1)
        attempts = [query.attempt] if query.attempt else [each for each in part.attempts() if each >= since]
        return self._backend(record, part).followed(record, query, attempts, is_run=bool(run))
