"""The master's end of the link: it feeds the gang's state machine and passes its order on."""

from __future__ import annotations

import resource
import socket
from typing import Any

from ..._job.codec import FormatError, decode, encode
from ..._job.model import Launch, NodeStatus
from ..._job.settings import Settings
from ..._node.processes import uptime
from ..coordinator.gang import Gang
from ..loop import Loop
from ..protocol import BEAT, SLACK, Order, Report
from .channel import Channel
from .connection import Connection

_INTRODUCTION_SECONDS = 10
_SPARE_CONNECTIONS = 128
_OTHER_FILES = 256


def _allow_files(wanted: int) -> None:
    """No further than needed, since the ranks inherit it."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(wanted, hard)), hard))


class Leader:
    def __init__(self, loop: Loop, settings: Settings, launch: Launch, key: str, listener: socket.socket | None):
        self._loop, self._key, self._listener = loop, key, listener
        self._host, self._workers = launch.master.host, frozenset(launch.hosts[1:])
        self._gang = Gang(settings, launch, uptime())
        self._strangers: dict[Connection, str] = {}
        """Connections that no member has taken up yet, each with the host that it has named, if any."""
        self._hosts: dict[Connection, str] = {}
        self._connections: dict[str, Connection] = {}
        self._hung_up: dict[str, float] = {}
        self._own: Report | None = None
        self._next_decision = 0.0
        self._order = self._gang.order
        self.lease_end = uptime() + settings.lease
        self.nodes: tuple[NodeStatus, ...] = self._gang.nodes
        self.output_shared: bool | None = None
        if listener:
            _allow_files(2 * len(self._workers) + _SPARE_CONNECTIONS + _OTHER_FILES)
            loop.watch(listener, lambda: self._accept(listener))

    def exchange(self, report: Report, progress: int, now: float) -> Order:
        self._gang.beat(self._host, report.attempt, progress, now)
        if report != self._own:
            self._own, self._next_decision = report, now
            self._gang.hear(report, now, now)
        # A decision looks at every member, so the many beats that bring no news do not each get one.
        if now >= self._next_decision:
            self._next_decision = now + BEAT / 2
            self._notice_departures(now)
            order = self._gang.decide(now)
            self.lease_end, self.nodes = self._gang.lease_end, self._gang.nodes
            if self.output_shared is None:
                self.output_shared = self._gang.output_shared
            if order != self._order:
                self._order, message = order, {"order": encode(order)}
                for connection in self._connections.values():
                    connection.send(message)
        return self._order

    def abandon(self, summary: str) -> None:
        self._gang.lose(self._host, summary)

    @property
    def has_listeners(self) -> bool:
        """Some worker has yet to hang up, and so may not have the last order."""
        return any(not connection.closed for connection in self._connections.values())

    def close(self) -> None:
        for connection in (*self._strangers, *self._connections.values()):
            connection.close()
        if self._listener:
            self._loop.close(self._listener)

    def _accept(self, listener: socket.socket) -> None:
        for _waiting in range(_SPARE_CONNECTIONS):
            try:
                sock = listener.accept()[0]
            except OSError:
                return
            self._strangers[Connection(self._loop, sock, Channel(self._key, is_master=True), self._hear, uptime())] = ""
            if len(self._strangers) > len(self._workers) + _SPARE_CONNECTIONS:
                self._turn_away(next(iter(self._strangers)))

    def _turn_away(self, stranger: Connection) -> None:
        del self._strangers[stranger]
        stranger.close()

    def _hear(self, connection: Connection, message: dict[str, Any]) -> None:
        now = uptime()
        if self._strangers.get(connection):
            self._admit(connection, self._strangers.pop(connection))
        elif connection in self._strangers:
            self._greet(connection, message["host"])
        host = self._hosts.get(connection)
        if host and "clock" in message:
            self._gang.beat(host, message["attempt"], message["progress"], now)
            if "report" in message:
                self._gang.hear(decode(Report, message["report"]), message["clock"], now)
                self._next_decision = now
            connection.send({"clock": message["clock"], "lease": self.lease_end - now})

    def _greet(self, connection: Connection, host: str) -> None:
        """A worker may have several dials open. It alone picks one, or each side could close the other's choice."""
        if host not in self._workers:
            raise FormatError("not a member")
        self._strangers[connection] = host
        connection.send({"order": encode(self._order)})

    def _admit(self, connection: Connection, host: str) -> None:
        earlier = self._connections.get(host)
        if earlier:
            del self._hosts[earlier]
            earlier.close()
        self._hosts[connection], self._connections[host] = host, connection
        self._hung_up.pop(host, None)
        connection.send({"order": encode(self._order)})

    def _notice_departures(self, now: float) -> None:
        for stranger in list(self._strangers):
            if stranger.closed or now - stranger.opened_at > _INTRODUCTION_SECONDS:
                self._turn_away(stranger)
        for host, connection in self._connections.items():
            if connection.hung_up and now - self._hung_up.setdefault(host, now) > SLACK:
                self._gang.lose(host, "the keeper or its node went down")
