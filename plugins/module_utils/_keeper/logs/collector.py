"""From the ranks' pipes to the logs, in a thread of its own: a slow disk must not hold up the keeper's decisions."""

from __future__ import annotations

import contextlib
import fcntl
import os
import queue
import select
import time
from functools import partial
from typing import Callable, NamedTuple, Sequence

from ..._job.settings import Settings
from ..._job.steps import Steps
from ..loop import Loop
from .logfile import LogFile
from .patterns import Patterns
from .recovery import LogRecovery
from .shared_buffer import Note
from .step_reader import StepReader, most_telling
from .stream import LONGEST_LINE, Carry, Destination, Stream

_PIPE_SIZE = 256 << 10
_F_SETPIPE_SZ = 1031
_BATCH_SECONDS = 0.02
_STEP_SECONDS = 0.4
_BATCHES_AHEAD = 32
"""How far the logs may run ahead of a slow pattern. Beyond that the ranks wait."""
_UNCHECKED = b"[muster] job_fatal_patterns or job_progress_pattern took too long, so some lines were not checked\n"


class _Pipe(NamedTuple):
    fd: int
    inode: int
    rank: int | None
    stream: Stream


class Logs:
    """Also watches what passes for signs of progress, for training steps and for fatal lines."""

    def __init__(
        self, loop: Loop, settings: Settings, node_log: str, secrets: Sequence[str], recovery: LogRecovery
    ) -> None:
        self._loop, self._secrets, self._node_path, self._recovery = loop, secrets, node_log, recovery
        self._node_log = LogFile(node_log)
        self.patterns = Patterns(settings)
        self._any_output_counts = not settings.progress_pattern and not settings.progress_file
        self._arrivals: queue.SimpleQueue[_Pipe] = queue.SimpleQueue()
        self._pipes: list[_Pipe] = []
        self._carries: dict[int, Carry] = {}
        self._alarm, self._bell = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        self._asked = self._answered = 0
        self._closing = False
        self.progress = 0
        self._has_steps = settings.is_gang  # each trial of a series counts its own
        self._readers: dict[int, StepReader] = {}
        self._steps: Steps | None = None
        self._steps_due = 0.0
        self.fatal: tuple[int, str] | None = None
        """The rank and the line that first matched a fatal pattern."""
        self._unchecked = False
        self._backlog: queue.Queue[Callable[[], None] | None] = queue.Queue(_BATCHES_AHEAD)
        has_patterns = settings.progress_pattern or settings.fatal_patterns
        self._matched = loop.aside(self._match) if has_patterns else None
        self.closed = loop.aside(self._pump)

    def add(self, fd: int, label: str, rank: int | None = None, path: str = "") -> Stream:
        os.set_blocking(fd, False)
        with contextlib.suppress(OSError):
            fcntl.fcntl(fd, _F_SETPIPE_SZ, _PIPE_SIZE)
        destination = Destination(label, path, self._node_path)
        self._recovery.hold(fd, destination)
        stream = Stream(destination, self._node_log, self._secrets)
        if rank is not None and self._has_steps:  # most programs print on their first rank, and Megatron on its last
            readers = {**self._readers, rank: StepReader()}
            self._readers = {each: readers[each] for each in (min(readers), max(readers))}
        self._arrivals.put(_Pipe(fd, os.fstat(fd).st_ino, rank, stream))
        self._ring()
        return stream

    def steps(self, now: float) -> Steps | None:
        """It changes about once in a beat at most, since each change is a message to the master."""
        if now >= self._steps_due or self.closed.is_set():
            found = most_telling(reader.steps for reader in self._readers.values())
            self._steps_due = self._steps_due if found == self._steps else now + _STEP_SECONDS
            self._steps = found
        return self._steps

    def catch_up(self) -> int:
        """A ticket for `has_read`: whether all that was written up to now has been looked at."""
        self._asked += 1
        self._ring()
        return self._asked

    def has_read(self, ticket: int) -> bool:
        return self._answered >= ticket or self.closed.is_set()

    def close(self) -> None:
        if not self._closing:
            self._closing = True
            os.close(self._bell)

    def _ring(self) -> None:
        if not self._closing:
            with contextlib.suppress(BlockingIOError):
                os.write(self._bell, b"\0")

    def _pump(self) -> None:
        self._node_log.write()
        passed_on = 0
        while True:
            poll = select.poll()
            for fd in (self._alarm, *(pipe.fd for pipe in self._pipes)):
                poll.register(fd, select.POLLIN)
            poll.poll(5000)
            with contextlib.suppress(BlockingIOError):
                os.read(self._alarm, 4096)
            asked, closing = self._asked, self._closing
            while not self._arrivals.empty():
                self._pipes.append(self._arrivals.get())
            most = max([self._read(pipe, closing) for pipe in list(self._pipes)], default=0)
            if closing and self._matched:
                self._backlog.put(None)
                self._matched.wait()
            if self._unchecked:
                self._unchecked = False
                self._node_log.write(_UNCHECKED)
            self._node_log.write()
            if asked != passed_on:
                passed_on = asked
                self._in_turn(partial(self._answer, asked))
            if closing:
                break
            if 0 < most < LONGEST_LINE // 2:
                time.sleep(_BATCH_SECONDS)  # so a chatty rank costs a write for each batch, not for each line
        self.patterns.close()
        for reader in self._readers.values():
            reader.finish()
        self._finish(self._node_log)
        for fd in (self._alarm, *(pipe for pipe, _destination in self._recovery.take())):
            os.close(fd)

    def _finish(self, file: LogFile) -> None:
        if not file.close():
            self._recovery.retry(file)

    def _read(self, pipe: _Pipe, closing: bool) -> int:
        stream = pipe.stream
        note = Note(pipe.inode, stream.file.position if stream.file else 0, self._node_log.position, self._carries)
        try:
            raw = self._recovery.buffer.read(pipe.fd, note)
            ended = closing or not raw
        except BlockingIOError:
            raw, ended = b"", closing
        text = stream.write(raw, ended)
        self._carries.pop(pipe.inode, None)
        if any(stream.carry):
            self._carries[pipe.inode] = stream.carry
        if text and pipe.rank is not None:
            self._in_turn(partial(self._watch, pipe.rank, text))
            if reader := self._readers.get(pipe.rank):
                reader.feed(text)
        if ended:
            self._pipes.remove(pipe)
            os.close(pipe.fd)
            if stream.file:
                self._finish(stream.file)
        return len(raw)

    def _in_turn(self, step: Callable[[], None]) -> None:
        """Patterns have a thread of their own, since lines that wait in a pipe are lost if the node dies."""
        if self._matched and not self._matched.is_set():
            self._backlog.put(step)
        else:
            step()

    def _match(self) -> None:
        for step in iter(self._backlog.get, None):
            step()

    def _answer(self, ticket: int) -> None:
        self._answered = ticket
        self._loop.wake()

    def _watch(self, rank: int, text: bytes) -> None:
        found = self.patterns.search(text)
        self.progress += self._any_output_counts or found.progress
        if not found.complete:
            self._unchecked = True
        if found.fatal is not None and self.fatal is None:
            self.fatal = (rank, found.fatal)
            self._loop.wake()
