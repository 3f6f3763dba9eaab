"""The listening end of the link. It keeps one connection for each worker, and drops everybody else."""

from __future__ import annotations

import socket
from typing import Any, Callable, Collection

from ..._job.codec import FormatError
from ..._node.channel import Channel
from ..._node.limits import allow_files
from ..loop import Loop
from .connection import Connection

_INTRODUCTION_SECONDS = 10
_SPARE_CONNECTIONS = 128
_OTHER_FILES = 256


class Server:
    """A worker may have several connections open. It names itself on each and is greeted on each.

    The connection on which it then speaks again is the one that counts. If the server chose instead, each side could
    close the other's choice.
    """

    def __init__(
        self,
        loop: Loop,
        listener: socket.socket | None,
        key: str,
        workers: Collection[str] | None,
        greeting: Callable[[], dict[str, Any]],
        on_message: Callable[[str, dict[str, Any]], None],
    ) -> None:
        """Without a list of workers, any host that has the key is one."""
        self._loop, self._listener, self._key = loop, listener, key
        self._workers, self._takes_any = frozenset(workers or ()), workers is None
        self._greeting, self._on_message = greeting, on_message
        self._strangers: dict[Connection, str] = {}
        """Connections that no worker has chosen yet, each with the host that it has named, if any."""
        self._hosts: dict[Connection, str] = {}
        self.connections: dict[str, Connection] = {}
        if listener:
            allow_files(2 * len(self._workers) + _SPARE_CONNECTIONS + _OTHER_FILES)
            loop.watch(listener, lambda: self._accept(listener))

    def broadcast(self, message: dict[str, Any]) -> None:
        for connection in self.connections.values():
            connection.send(message)

    @property
    def has_workers(self) -> bool:
        return any(not connection.closed for connection in self.connections.values())

    def drop_strangers(self, now: float) -> None:
        for stranger in list(self._strangers):
            if stranger.closed or now - stranger.opened_at > _INTRODUCTION_SECONDS:
                self._turn_away(stranger)

    def stop_listening(self) -> None:
        for stranger in list(self._strangers):
            self._turn_away(stranger)
        if self._listener:
            self._loop.close(self._listener)

    def close(self) -> None:
        self.stop_listening()
        for connection in self.connections.values():
            connection.close()

    def _accept(self, listener: socket.socket) -> None:
        for _waiting in range(_SPARE_CONNECTIONS):
            try:
                sock = listener.accept()[0]
            except OSError:
                return
            self._strangers[Connection(self._loop, sock, Channel(self._key, is_master=True), self._hear)] = ""
            if len(self._strangers) > len(self._workers) + _SPARE_CONNECTIONS:
                self._turn_away(next(iter(self._strangers)))

    def _turn_away(self, stranger: Connection) -> None:
        del self._strangers[stranger]
        stranger.close()

    def _hear(self, connection: Connection, message: dict[str, Any]) -> None:
        if self._strangers.get(connection):
            self._admit(connection, self._strangers.pop(connection))
        elif connection in self._strangers:
            if not (self._takes_any or message["host"] in self._workers):
                raise FormatError("not a member")
            self._strangers[connection] = message["host"]
            connection.send(self._greeting())
        if connection in self._hosts:
            self._on_message(self._hosts[connection], message)

    def _admit(self, connection: Connection, host: str) -> None:
        earlier = self.connections.get(host)
        if earlier:
            del self._hosts[earlier]
            earlier.close()
        self._hosts[connection], self.connections[host] = host, connection
        connection.send(self._greeting())
