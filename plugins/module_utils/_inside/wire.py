"""A conversation over two file descriptors: messages, and any number of byte streams in each direction.

Each message is one line of JSON, since srun passes on only whole lines, and since start-up files print lines of their
own. A stream runs only a little ahead of its reader, so one that is stuck holds up neither the others nor the messages.
"""

from __future__ import annotations

import base64
import contextlib
import json
import os
import queue
import threading

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable

CHUNK = 1 << 16
STDIN, STDOUT, STDERR = 0, 1, 2
"""The streams of a command."""
BEGINS = b"\nmuster-conversation\n"
"""A node prints this when it listens."""
CONVERSATION_FD = 3
"""Where an operation reads, since its standard input has ended with the request."""
_MARK = b"muster-wire "
_CHUNKS_AHEAD = 32


def write_all(fd: int, data: bytes) -> None:
    while data:
        data = data[os.write(fd, data) :]


def in_background(work: Callable[..., object], *arguments: object) -> threading.Thread:
    thread = threading.Thread(target=work, args=arguments, daemon=True)
    thread.start()
    return thread


class Wire:
    """Streams move only while one thread keeps calling `receive`."""

    def __init__(self, source: int, sink: int) -> None:
        self.source, self.sink = source, sink
        self._unread, self._is_over = b"", False
        self._sending, self._changed = threading.Lock(), threading.Condition()
        self._arrived: dict[int, queue.SimpleQueue[bytes]] = {}
        self._room: dict[int, int] = {}
        """How many more chunks each stream that is being fed may send."""
        self.last_words = ""
        """The last line that was no message."""

    def send(self, **message: Any) -> None:
        """If nobody reads, `receive` tells."""
        with self._sending, contextlib.suppress(OSError):
            write_all(self.sink, _MARK + json.dumps(message).encode() + b"\n")

    def receive(self) -> Any:
        """The next message, or None once the other side has gone."""
        for line in iter(self._read_line, None):
            _noise, mark, text = line.partition(_MARK)
            if not mark:
                self.last_words = line.decode(errors="replace").strip()[:300] or self.last_words
                continue
            message = json.loads(text)
            if "stream" not in message:
                return message
            self._take(message)
        self.end_streams()
        return None

    def end_streams(self) -> None:
        """Each `feed` stops, and each `drain` returns after what has arrived."""
        with self._changed:
            self._is_over = True
            for chunks in self._arrived.values():
                chunks.put(b"")
            self._changed.notify_all()

    def feed(self, stream: int, read: Callable[[], bytes]) -> None:
        """Send what `read` returns, until it ends or fails, or until the other side wants no more."""
        self._room[stream] = _CHUNKS_AHEAD
        with contextlib.suppress(OSError):
            while self._await_room(stream) and (data := read()):
                self.send(stream=stream, data=base64.b64encode(data).decode())
        with self._changed:
            self._room.pop(stream, None)
        self.send(stream=stream, data="")

    def drain(self, stream: int, write: Callable[[bytes], object]) -> None:
        """Give `write` each chunk until the stream ends. If it fails, the other side stops sending."""
        chunks = self._chunks(stream)
        try:
            for data in iter(chunks.get, b""):
                write(data)
                self.send(stream=stream, wants_more=True)
        except OSError:
            self.send(stream=stream, wants_more=False)
        else:
            with self._changed:
                del self._arrived[stream]

    def _read_line(self) -> bytes | None:
        while b"\n" not in self._unread:
            try:
                data = os.read(self.source, 2 * CHUNK)
            except OSError:
                data = b""
            if not data:
                return None
            self._unread += data
        line, _end, self._unread = self._unread.partition(b"\n")
        return line

    def _take(self, message: Any) -> None:
        stream = message["stream"]
        if "data" in message:
            self._chunks(stream).put(base64.b64decode(message["data"]))
            return
        with self._changed:
            if message["wants_more"] and stream in self._room:
                self._room[stream] += 1
            else:
                self._room.pop(stream, None)
            self._changed.notify_all()

    def _chunks(self, stream: int) -> queue.SimpleQueue[bytes]:
        with self._changed:
            chunks = self._arrived.setdefault(stream, queue.SimpleQueue())
            if self._is_over:
                chunks.put(b"")
            return chunks

    def _await_room(self, stream: int) -> bool:
        with self._changed:
            self._changed.wait_for(lambda: self._is_over or self._room.get(stream) != 0)
            if self._is_over or stream not in self._room:
                return False
            self._room[stream] -= 1
            return True
