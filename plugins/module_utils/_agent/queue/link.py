"""The connections between the keepers of a waiting job. They carry no beats: the kernel notices a dead peer."""

from __future__ import annotations

import contextlib
import socket
from dataclasses import replace
from typing import Any, Callable, Sequence

from ..._job import waiting
from ..._job.codec import decode, encode
from ..._job.model import Cause, Kind, Outcome, State
from ..._job.record import Placement, Record, Waiting
from ..._keeper.link.connection import Connection, dial, notice_silence
from ..._keeper.link.server import Server
from ..._keeper.loop import Loop
from ..._keeper.protocol import SLACK
from . import rules
from .dispatcher import Dispatcher
from .protocol import Order, Report, Step

Journal = Callable[[Sequence[Placement]], None]
_DIAL_SECONDS = 1.0


class FirstHost:
    def __init__(self, loop: Loop, queued: Record, key: str, listener: socket.socket | None, journal: Journal) -> None:
        self._loop, self._host, self._journal = loop, queued.node.host, journal
        self._dispatcher = Dispatcher(queued.settings, queued.launch, queued.waiting or Waiting(), loop.now())
        self._order, self._placed = self._dispatcher.order, 0
        self._server = Server(loop, listener, key, queued.launch.hosts[1:], lambda: self._news(0), self._hear)

    def exchange(self, report: Report, now: float) -> Order:
        dispatcher = self._dispatcher
        dispatcher.hear(self._host, report)
        self._server.drop_strangers(now)
        for host, connection in self._server.connections.items():
            connection.flush()
            if connection.closed:
                dispatcher.miss(host, now, hung_up=connection.hung_up)
        if dispatcher.decide(now) != self._order:
            self._journal(dispatcher.placements[self._placed :])
            self._order = dispatcher.order
            self._server.broadcast(self._news(self._placed))
            self._placed = len(dispatcher.placements)
        return self._order

    def abandon(self, cause: Cause) -> None:
        self._dispatcher.abandon(cause)

    def close(self) -> None:
        self._loop.wait_until(lambda: not self._server.has_workers, SLACK)
        self._server.close()

    def _news(self, known: int) -> dict[str, Any]:
        return {"placed": encode(self._dispatcher.placements[known:]), "order": encode(self._order)}

    def _hear(self, host: str, message: dict[str, Any]) -> None:
        if "report" in message:
            self._dispatcher.hear(host, decode(Report, message["report"]))


class OtherHost:
    """Without the first host it starts nothing, and holds up no other job."""

    def __init__(self, loop: Loop, queued: Record, key: str, journal: Journal) -> None:
        self._loop, self._queued, self._key, self._journal = loop, queued, key, journal
        self._connection: Connection | None = None
        self._is_greeted = False
        self._order = Order(-1)
        self._sent: Report | None = None
        self._away_since: float | None = loop.now()
        self._refused_since: float | None = None
        self._leave_at = float("inf")
        self._outcome = Outcome(State.STOPPED, by_master=False)

    def exchange(self, report: Report, now: float) -> Order:
        connection = self._connection
        if self._order.step is Step.END:
            return self._order
        if report.stop:
            self._leave_at = min(self._leave_at, now + SLACK)
        if now >= self._leave_at:
            self._order = Order(-2, Step.END, outcome=self._outcome)
        elif connection and self._is_greeted and not connection.closed:
            connection.flush()
            if report != self._sent:
                connection.send({"report": encode(report)})
                self._sent = report
        else:
            self._call_again(now)
            if self._order.step < Step.HOLD and now - (self._away_since or now) > SLACK:
                return Order(-3, Step.ASIDE, self._order.why)
        return self._order

    def abandon(self, cause: Cause) -> None:
        if self._leave_at == float("inf"):
            self._leave_at, self._outcome = 0, replace(rules.ending(cause), by_master=False)

    def close(self) -> None:
        if self._connection:
            self._connection.close()

    def _call_again(self, now: float) -> None:
        connection, launch = self._connection, self._queued.launch
        self._away_since = self._away_since or now
        if connection and connection.hung_up:
            self._refused_since = self._refused_since or now
        is_dead = self._refused_since and now - self._refused_since > SLACK
        if is_dead or now - self._away_since > self._queued.settings.lease + SLACK:
            summary = "the job was waiting when its keeper or its node went down"
            self.abandon(Cause(Kind.LOST, summary, launch.master.host, remedy=waiting.AGAIN))
        # A first host that is busy starting a run accepts the call, and greets later.
        elif connection is None or (now - connection.opened_at > _DIAL_SECONDS and not _is_accepted(connection)):
            self.close()
            self._is_greeted = False
            with contextlib.suppress(OSError):
                address = launch.master.address, launch.link_port
                self._connection = dial(self._loop, address, self._key, self._queued.node.host, self._hear)
                notice_silence(self._connection.sock)

    def _hear(self, _connection: Connection, message: dict[str, Any]) -> None:
        if not self._is_greeted:
            self._is_greeted, self._away_since, self._refused_since, self._sent = True, None, None, None
        self._journal([decode(Placement, each) for each in message["placed"]])
        self._order = decode(Order, message["order"])


def _is_accepted(connection: Connection) -> bool:
    with contextlib.suppress(OSError):
        return bool(connection.sock.getpeername())
    return False
