"""One TCP connection of the link, which never blocks."""

from __future__ import annotations

import socket
from typing import Any, Callable

from ..._job.codec import FormatError
from ..loop import Loop
from .channel import Channel

_MAX_UNSENT = 1 << 20


class Connection:
    def __init__(
        self,
        loop: Loop,
        sock: socket.socket,
        channel: Channel,
        on_message: Callable[[Connection, dict[str, Any]], None],
        now: float,
    ) -> None:
        self._loop, self._sock, self._channel, self._on_message = loop, sock, channel, on_message
        self._unsent = channel.opening
        self._held: list[dict[str, Any]] = []
        self.opened_at = now
        self.closed = False
        self.hung_up = False
        """The peer's machine closed or refused it, which silence never does."""
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        loop.watch(sock, self._read)
        self._flush()

    def send(self, message: dict[str, Any]) -> None:
        if self._channel.is_open:
            self._unsent += self._channel.frame(message)
            self._flush()
        else:
            self._held.append(message)

    def close(self) -> None:
        self.closed = True
        self._loop.close(self._sock)

    def _flush(self) -> None:
        if self.closed:
            return
        try:
            self._unsent = self._unsent[self._sock.send(self._unsent, socket.MSG_NOSIGNAL) :]
        except BlockingIOError:
            if len(self._unsent) > _MAX_UNSENT:
                self.close()
        except OSError as error:
            self._fail(error)

    def _read(self) -> None:
        try:
            data = self._sock.recv(1 << 16)
            if not data:
                raise ConnectionResetError
            for message in self._channel.feed(data):
                self._on_message(self, message)
        except BlockingIOError:
            return
        except (OSError, FormatError) as error:
            self._fail(error)
        while self._held and self._channel.is_open:
            self.send(self._held.pop(0))

    def _fail(self, error: Exception) -> None:
        self.hung_up = isinstance(error, ConnectionError)
        self.close()
