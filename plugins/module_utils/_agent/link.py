"""The agents' connections. Each message is a whole state, of which only the changed fields travel."""

from __future__ import annotations

import contextlib
import errno
import math
import os
import socket
from dataclasses import dataclass, field
from typing import Any, Callable, Collection, Generic, Sequence, Tuple, TypeVar

from .._job.codec import decode, encode
from .._keeper.link.connection import Connection, dial, notice_silence
from .._keeper.link.server import Server
from .._keeper.loop import Loop
from .._keeper.protocol import BEAT

S = TypeVar("S")
Endpoints = Sequence[Tuple[str, int]]
REFUSED = os.strerror(errno.ECONNREFUSED)


@dataclass
class _Call:
    """Connections to each address of one host. The first that is greeted is used."""

    endpoints: Endpoints
    began: float
    dials: list[Connection] = field(default_factory=list)
    chosen: Connection | None = None
    is_refused: bool = False


class Link(Generic[S]):
    def __init__(
        self,
        loop: Loop,
        listener: socket.socket | None,
        key: str,
        host: str,
        kind: type[S],
        on_state: Callable[[str, S], None],
        callers: Collection[str] | None = None,
    ) -> None:
        """Without a list of callers, any host that has the key is one."""
        self._loop, self._key, self._host, self._kind, self._on_state = loop, key, host, kind, on_state
        if listener:
            notice_silence(listener)
        self.server = Server(loop, listener, key, callers, dict, self._hear)
        self._calls: dict[str, _Call] = {}
        self._unsent: dict[str, S] = {}
        self._sent: dict[str, tuple[Connection, S]] = {}
        self._heard: dict[str, tuple[float, S]] = {}
        self._encoded: dict[str, tuple[object, object]] = {}

    def call(self, host: str, endpoints: Endpoints, patience: float = math.inf) -> None:
        """Connect, unless that is done. TCP backs off for minutes in an outage, so a quiet connection is replaced."""
        call, now = self._calls.get(host), self._loop.now()
        if call and call.endpoints == endpoints:
            quiet_for = now - max(call.began, self._heard[host][0] if host in self._heard else 0)
            if now - call.began < BEAT or (quiet_for <= patience and not all(each.closed for each in call.dials)):
                return
        for connection in call.dials if call else ():
            connection.close()
        new = self._calls[host] = _Call(endpoints, now)
        for endpoint in endpoints:
            with contextlib.suppress(OSError):  # such as an IPv6 address, on a node without IPv6
                new.dials.append(dial(self._loop, endpoint, self._key, self._host, self._answer_from(host, new)))

    def send(self, host: str, state: S) -> None:
        """On the call to that host, or else on its own connection. A later state replaces an unsent one."""
        connection = self.connection(host)
        if connection is None or connection.closed:
            self._unsent[host] = state
            return
        last_on, last = self._sent.get(host, (None, state))
        before = vars(last) if last_on is connection else {}
        changed = {name: value for name, value in vars(state).items() if name not in before or before[name] != value}
        for name, value in changed.items():  # most hosts get the same
            if name not in self._encoded or self._encoded[name][0] is not value:
                self._encoded[name] = value, encode(value)
        connection.send({"state": {name: self._encoded[name][1] for name in changed}})
        self._sent[host] = connection, state
        self._unsent.pop(host, None)

    def connection(self, host: str) -> Connection | None:
        return self._calls[host].chosen if host in self._calls else self.server.connections.get(host)

    def errors(self, host: str) -> list[str]:
        """Why the latest call to that host has failed, once it has at every address."""
        call = self._calls[host]
        return [each.error for each in call.dials] if all(each.closed for each in call.dials) else []

    def wait(self, seconds: float) -> list[str]:
        """Returns the hosts that have just refused a call."""
        behind = self._behind()
        self._loop.wait(min(seconds, 0.005) if behind else seconds)
        for connection in behind:
            connection.flush()
        self.server.drop_strangers(self._loop.now())
        refused = [host for host, call in self._calls.items() if not call.is_refused and REFUSED in self.errors(host)]
        for host in refused:
            self._calls[host].is_refused = True
        return refused

    @property
    def is_behind(self) -> bool:
        return bool(self._behind()) or any(host in self._calls and not self.errors(host) for host in self._unsent)

    def close(self) -> None:
        self.server.close()
        for connection in (each for call in self._calls.values() for each in call.dials):
            connection.close()

    def _behind(self) -> list[Connection]:
        dials = (each for call in self._calls.values() for each in call.dials)
        return [each for each in (*dials, *self.server.connections.values()) if each.is_behind]

    def _answer_from(self, host: str, call: _Call) -> Callable[[Connection, dict[str, Any]], None]:
        def hear(connection: Connection, message: dict[str, Any]) -> None:
            if call.chosen is None:
                for other in (each for each in call.dials if each is not connection):
                    other.close()
                call.chosen, call.dials = connection, [connection]
                notice_silence(connection.sock)
                if host in self._unsent:
                    self.send(host, self._unsent[host])
            self._hear(host, message)

        return hear

    def _hear(self, host: str, message: dict[str, Any]) -> None:
        if "state" in message:
            before = vars(self._heard[host][1]) if host in self._heard else {}
            state = decode(self._kind, {**before, **message["state"]})
            self._heard[host] = self._loop.now(), state
            self._on_state(host, state)
