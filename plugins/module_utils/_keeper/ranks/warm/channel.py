"""Lines of JSON over a Unix socket, between the keeper, the warm process and its parent."""

from __future__ import annotations

import json
import select
import socket

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


class Channel:
    def __init__(self, sock: socket.socket) -> None:
        self.sock, self._buffer = sock, b""

    def send(self, **message: Any) -> None:
        self.sock.sendall(json.dumps(message).encode() + b"\n", socket.MSG_NOSIGNAL)

    def receive(self, seconds: float | None = None) -> Any:
        """The next message, or None if it has not come in time. Raises OSError once the other end has gone."""
        poll = select.poll()
        poll.register(self.sock, select.POLLIN)
        while b"\n" not in self._buffer:
            if not poll.poll(None if seconds is None else seconds * 1000):
                return None
            data = self.sock.recv(1 << 16)
            if not data:
                raise ConnectionResetError
            self._buffer += data
        line, _end, self._buffer = self._buffer.partition(b"\n")
        return json.loads(line)
