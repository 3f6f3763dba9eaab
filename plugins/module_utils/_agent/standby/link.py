"""The standbys' connections. Each sends on connections of its own, and listens on those of the others."""

from __future__ import annotations

import contextlib
import math
import socket
from dataclasses import dataclass
from typing import Any, Callable

from ..._job.codec import decode, encode
from ..._job.model import Peer
from ..._keeper.link.connection import Connection, dial
from ..._keeper.link.server import Server
from ..._keeper.loop import Loop
from ..._keeper.protocol import BEAT
from .protocol import Message

_REDIAL_SECONDS = 4 * BEAT


@dataclass
class _Line:
    peer: Peer
    connection: Connection
    is_greeted: bool = False


class Link:
    def __init__(
        self, loop: Loop, listener: socket.socket, key: str, host: str, on_message: Callable[[Message], None]
    ) -> None:
        self._loop, self._key, self._host, self._on_message = loop, key, host, on_message
        self._server = Server(loop, listener, key, None, dict, self._hear)
        self._lines: dict[str, _Line] = {}
        self._heard: dict[str, float] = {}

    def send(self, peer: Peer, message: Message) -> None:
        line, now = self._lines.get(peer.host), self._loop.now()
        # TCP backs off for minutes in an outage, so a quiet line is replaced.
        quiet_for = now - max(line.connection.opened_at, self._heard.get(peer.host, -math.inf)) if line else 0
        with contextlib.suppress(OSError):
            if line is None or line.peer != peer or line.connection.closed or quiet_for > _REDIAL_SECONDS:
                self._hang_up(peer.host)
                connection = dial(self._loop, (peer.address, peer.port), self._key, self._host, self._note_greeting)
                line = self._lines[peer.host] = _Line(peer, connection)
            line.connection.send(encode(message))

    def tend(self) -> list[str]:
        """Returns the hosts that have refused a connection since the last call."""
        self._server.drop_strangers(self._loop.now())
        for line in self._lines.values():
            line.connection.flush()
        refused = [host for host, line in self._lines.items() if line.connection.hung_up and not line.is_greeted]
        for host in refused:
            self._hang_up(host)
        return refused

    def close(self) -> None:
        def has_sent_all() -> bool:
            self.tend()
            lines = (line for line in self._lines.values() if not line.connection.closed)
            return all(line.is_greeted and not line.connection.is_behind for line in lines)

        self._server.close()
        self._loop.wait_until(has_sent_all, BEAT)
        for host in list(self._lines):
            self._hang_up(host)

    def _hang_up(self, host: str) -> None:
        if host in self._lines:
            self._lines.pop(host).connection.close()

    def _note_greeting(self, connection: Connection, _message: dict[str, Any]) -> None:
        for line in self._lines.values():
            line.is_greeted |= line.connection is connection

    def _hear(self, host: str, data: dict[str, Any]) -> None:
        self._heard[host] = self._loop.now()
        self._on_message(decode(Message, data))
