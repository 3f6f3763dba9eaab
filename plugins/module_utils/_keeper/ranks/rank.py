"""One rank as the keeper sees it: the other end of its shim."""

from __future__ import annotations

import array
import contextlib
import json
import os
import socket
import struct
from typing import Any, Callable

from ..logs.stream import Stream
from ..loop import Loop


class Rank:
    def __init__(self, loop: Loop, sock: socket.socket, on_hello: Callable[[Rank, int], None]) -> None:
        self._loop, self._sock, self._on_hello = loop, sock, on_hello
        self._buffer = self._unsent = b""
        self._pipe = -1
        self._kill_pipes: list[int] = []
        """Closing one kills the rank's process group."""
        self.shim_pid: int = struct.unpack("3i", sock.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))[0]
        self.number = self.node_rank = -1
        self.inherited: dict[str, str] = {}
        self.output: Stream | None = None
        self.released = self.started = self.gone = self.closed = False
        self.start_error = ""
        self.exit_code: int | None = None
        self.told = False
        """It ended after a signal of ours."""
        self.outside_signal = 0
        loop.watch(sock, self._read)

    def send(self, **message: Any) -> None:
        self._unsent += json.dumps(message).encode() + b"\n"
        self.flush()

    def send_with(self, sock: socket.socket, **message: Any) -> None:
        """The shim also gets that socket. Raises OSError if it has yet to read an earlier message."""
        if self._unsent:
            raise BlockingIOError
        extras = [(socket.SOL_SOCKET, socket.SCM_RIGHTS, array.array("i", [sock.fileno()]))]
        self._sock.sendmsg([b" "], extras, socket.MSG_NOSIGNAL)
        self.send(**message)

    def flush(self) -> None:
        with contextlib.suppress(OSError):
            while self._unsent:
                self._unsent = self._unsent[self._sock.send(self._unsent, socket.MSG_NOSIGNAL) :]

    def close(self) -> None:
        self.closed = self.gone = True
        self._loop.close(self._sock)
        while self._kill_pipes:
            os.close(self._kill_pipes.pop())

    def _read(self) -> None:
        try:
            data, extras, _flags, _address = self._sock.recvmsg(1 << 16, socket.CMSG_SPACE(8), socket.MSG_CMSG_CLOEXEC)
        except OSError:
            data, extras = b"", []
        for _level, _kind, payload in extras:
            self._pipe, *self._kill_pipes = array.array("i", payload)
        *lines, self._buffer = (self._buffer + data).split(b"\n")
        for line in lines:
            self._take(json.loads(line))
        if not data:
            self.close()

    def _take(self, message: dict[str, Any]) -> None:
        if "environ" in message:
            self.inherited = message["environ"]
            self._on_hello(self, self._pipe)
        elif "started" in message:
            self.start_error = message["error"]
            self.started = not self.start_error
        elif "exit" in message:
            self.exit_code, self.told, self.outside_signal = message["exit"], message["told"], message["outside_signal"]
        else:
            self.gone = True
