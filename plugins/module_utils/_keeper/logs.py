"""From the ranks' pipes to the logs, in a thread of its own: a slow disk must not hold up the keeper's decisions."""

from __future__ import annotations

import contextlib
import fcntl
import os
import queue
import re
import select
import time
from typing import Sequence

from .._job.folder import open_private
from .._job.settings import Settings
from .loop import Loop
from .masking import Masker
from .salvage import Destination, Salvage

_TAIL = 16 << 10
_LONGEST_LINE = 64 << 10
_PIPE_SIZE = 256 << 10
_F_SETPIPE_SZ = 1031
_BATCH_SECONDS = 0.02
_BACKLOG = 2 << 20


class LogFile:
    """Keeps in memory what a full disk refuses, and writes it once there is room."""

    def __init__(self, path: str) -> None:
        self._path = path
        self._fd: int | None = None
        self._backlog = bytearray()
        self._dropped = 0

    def write(self, data: bytes = b"") -> None:
        if len(self._backlog) > _BACKLOG:
            self._dropped += len(data)
        else:
            self._backlog += data
        with contextlib.suppress(OSError):
            if self._fd is None:
                self._fd = open_private(self._path, os.O_WRONLY | os.O_APPEND)
            if self._dropped and len(self._backlog) <= _BACKLOG:
                self._backlog += b"\n[muster] %d bytes could not be written to this log\n" % self._dropped
                self._dropped = 0
            while self._backlog:
                del self._backlog[: os.write(self._fd, self._backlog)]

    def close(self) -> bool:
        """Whether all is written. If not, it may be closed again."""
        self.write()
        self.write()  # for the note about dropped bytes
        fd, self._fd = self._fd, None
        if fd is not None:
            with contextlib.suppress(OSError):
                os.close(fd)
        return not self._backlog


class Stream:
    def __init__(self, fd: int, label: str, file: LogFile | None, rank: int | None, masker: Masker) -> None:
        self.fd, self.file, self.rank, self.masker = fd, file, rank, masker
        self.prefix = f"[{label}] ".encode()
        self.unfinished = b""
        self.recent = b""

    @property
    def tail(self) -> str:
        return self.recent.decode(errors="replace")


class Logs:
    """Each rank's output goes verbatim to its own file, and line by line, with a prefix, to the node's."""

    def __init__(
        self, loop: Loop, settings: Settings, node_log: str, secrets: Sequence[str], salvage: Salvage | None = None
    ) -> None:
        self._loop, self._secrets, self._node_path = loop, secrets, node_log
        self._salvage = salvage or Salvage()
        self._node_log = LogFile(node_log)
        self._fatal_patterns = [re.compile(pattern) for pattern in settings.fatal_patterns]
        self._progress_pattern = re.compile(settings.progress_pattern) if settings.progress_pattern else None
        self._any_output_counts = not settings.progress_pattern and not settings.progress_file
        self._arrivals: queue.SimpleQueue[Stream] = queue.SimpleQueue()
        self._streams: dict[int, Stream] = {}
        self._alarm, self._bell = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        self._asked = self._answered = 0
        self._closing = False
        self.progress = 0
        self.fatal: tuple[int, str] | None = None
        """The rank and the line that first matched a fatal pattern."""
        self.closed = loop.aside(self._pump)

    def add(self, fd: int, label: str, rank: int | None = None, path: str = "") -> Stream:
        os.set_blocking(fd, False)
        with contextlib.suppress(OSError):
            fcntl.fcntl(fd, _F_SETPIPE_SZ, _PIPE_SIZE)
        self._salvage.hold(fd, Destination(label, path, self._node_path))
        stream = Stream(fd, label, LogFile(path) if path else None, rank, Masker(self._secrets))
        self._arrivals.put(stream)
        self._ring()
        return stream

    def catch_up(self) -> int:
        """A ticket for `has_read`: whether all that was written up to now has been looked at."""
        self._asked += 1
        self._ring()
        return self._asked

    def has_read(self, ticket: int) -> bool:
        return self._answered >= ticket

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
        while True:
            poll = select.poll()
            for fd in (self._alarm, *self._streams):
                poll.register(fd, select.POLLIN)
            poll.poll(5000)
            with contextlib.suppress(BlockingIOError):
                os.read(self._alarm, 4096)
            asked, closing = self._asked, self._closing
            while not self._arrivals.empty():
                stream = self._arrivals.get()
                self._streams[stream.fd] = stream
            most = max([self._read(stream, closing) for stream in list(self._streams.values())], default=0)
            self._node_log.write()
            if asked != self._answered:
                self._answered = asked
                self._loop.wake()
            if closing:
                break
            if 0 < most < _LONGEST_LINE // 2:
                time.sleep(_BATCH_SECONDS)  # so a chatty rank costs a write for each batch, not for each line
        self._finish(self._node_log)
        for fd in (self._alarm, *(pipe for pipe, _destination in self._salvage.take())):
            os.close(fd)

    def _finish(self, file: LogFile) -> None:
        if not file.close():
            self._salvage.retry(file.close)

    def _read(self, stream: Stream, closing: bool) -> int:
        try:
            raw = os.read(stream.fd, 4 * _PIPE_SIZE)
            ended = closing or not raw
        except BlockingIOError:
            raw, ended = b"", closing
        data = stream.masker.feed(raw) + (stream.masker.finish() if ended else b"")
        if stream.file:
            stream.file.write(data)
        if data or ended:
            stream.recent = (stream.recent + data)[-_TAIL:]
            self._pass_on(stream, data, ended)
        if ended:
            os.close(self._streams.pop(stream.fd).fd)
            if stream.file:
                self._finish(stream.file)
        return len(raw)

    def _pass_on(self, stream: Stream, data: bytes, ended: bool) -> None:
        text = (stream.unfinished + data).replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        cut = text.rfind(b"\n") + 1
        if (ended and cut < len(text)) or len(text) - cut > _LONGEST_LINE:
            text, cut = text + b"\n", len(text) + 1
        stream.unfinished = text[cut:]
        if cut:
            self._node_log.write(stream.prefix + text[: cut - 1].replace(b"\n", b"\n" + stream.prefix) + b"\n")
        if stream.rank is not None and data:
            self._watch(stream.rank, text)

    def _watch(self, rank: int, text: bytes) -> None:
        wanted = self._progress_pattern
        lines = text.decode(errors="replace").splitlines() if wanted or self._fatal_patterns else []
        if self._any_output_counts or (wanted and any(map(wanted.search, lines))):
            self.progress += 1
        for pattern in self._fatal_patterns:
            line = next(filter(pattern.search, lines), None)
            if line is not None and self.fatal is None:
                self.fatal = (rank, line)
                self._loop.wake()
