"""One TCP connection of the link, which never blocks."""

from __future__ import annotations

import contextlib
import socket
from typing import Any, Callable

from ..._job.codec import FormatError
from ..._node.channel import MAX_LINE, Channel
from ..._node.network import family_of
from ..loop import Loop

_SILENCE_SECONDS = 30


class Connection:
    def __init__(
        self,
        loop: Loop,
        sock: socket.socket,
        channel: Channel,
        on_message: Callable[[Connection, dict[str, Any]], None],
    ) -> None:
        self._loop, self.sock, self._channel, self._on_message = loop, sock, channel, on_message
        self._unsent = channel.opening
        self._held: list[dict[str, Any]] = []
        self.opened_at = loop.now()
        self.closed = False
        self._was_connected = False
        self.error = ""
        self.hung_up = False
        """The peer's machine closed or refused it, which silence never does."""
        self.was_closed_by_peer = False
        """In the orderly way, as a kernel does for a process that has ended. A firewall only resets or refuses."""
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        loop.watch(sock, self._read)
        self.flush()

    def send(self, message: dict[str, Any]) -> None:
        if self._channel.is_open:
            self._unsent += self._channel.frame(message)
            self.flush()
        else:
            self._held.append(message)

    def close(self) -> None:
        self.closed = True
        self._loop.close(self.sock)

    @property
    def is_accepted(self) -> bool:
        """By the peer's kernel, whether or not its process has got round to it. It stays so after its end."""
        with contextlib.suppress(OSError):
            self._was_connected = self._was_connected or bool(self.sock.getpeername())
        return self._was_connected

    @property
    def is_behind(self) -> bool:
        """The socket has not taken all that was sent. `flush` offers it the rest."""
        return bool(self._unsent) and not self.closed

    def flush(self) -> None:
        if not self.is_behind:
            return
        try:
            self._unsent = self._unsent[self.sock.send(self._unsent, socket.MSG_NOSIGNAL) :]
            self._was_connected = True
        except BlockingIOError:
            if len(self._unsent) > MAX_LINE:
                self.close()
        except OSError as error:
            self._fail(error)

    def _read(self) -> None:
        try:
            data = self.sock.recv(1 << 16)
            if not data:
                self.was_closed_by_peer = True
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
        self.error = getattr(error, "strerror", None) or str(error) or "it hung up"
        self.hung_up = isinstance(error, ConnectionError)
        self.close()


def notice_silence(sock: socket.socket) -> None:
    """Where a peer may be busy for an hour, it is the kernel that tells a slow one from a dead one."""
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    for option, value in ((socket.TCP_KEEPIDLE, 5), (socket.TCP_KEEPINTVL, 5)):
        sock.setsockopt(socket.IPPROTO_TCP, option, value)
    sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, _SILENCE_SECONDS * 1000)


def dial(
    loop: Loop, address: tuple[str, int], key: str, host: str, on_message: Callable[[Connection, dict[str, Any]], None]
) -> Connection:
    """A worker's new connection to the master, on which it has named itself."""
    sock = socket.socket(family_of(address[0]))
    sock.setblocking(False)
    sock.connect_ex(address)
    connection = Connection(loop, sock, Channel(key, is_master=False), on_message)
    connection.send({"host": host})
    return connection
