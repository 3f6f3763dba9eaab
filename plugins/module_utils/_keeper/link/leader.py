"""The master's end of the link: it feeds the gang's state machine and passes its order on."""

from __future__ import annotations

import socket
from typing import Any

from ..._job.codec import decode, encode
from ..._job.health import Health, Watched
from ..._job.model import Launch, NodeStatus
from ..._job.record import Fence
from ..._job.settings import Settings
from ..coordinator.gang import Gang
from ..loop import Loop
from ..protocol import BEAT, FENCE, SLACK, Order, Report
from .handover import Handover
from .server import Server


class Leader:
    def __init__(self, loop: Loop, settings: Settings, launch: Launch, key: str, listener: socket.socket | None):
        self._loop, self._host = loop, launch.master.host
        self.handover = Handover(launch)
        self._heard_at: dict[str, float] = {}
        self._figures: dict[str, Any] = {}
        self._gang = Gang(settings, launch, loop.now())
        self._hung_up: dict[str, float] = {}
        self._own: Report | None = None
        self._next_decision = 0.0
        self._order = self._gang.order
        self.lease_end = loop.now() + settings.lease
        self.nodes: tuple[NodeStatus, ...] = self._gang.nodes
        self.output_shared: bool | None = None
        self._server = Server(loop, listener, key, launch.hosts[1:], self._greeting, self._hear)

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
            self.output_shared = self._gang.output_shared
            self._figures = self._latest_figures(order.attempt, now)
            if order != self._order:
                ended = self._latest_figures(self._order.attempt, now)
                self._order = order
                self._server.broadcast({"order": encode(order), **ended, **self.handover.message()})
        return self._order

    @property
    def fence(self) -> Fence:
        """No worker has been given a longer lease than the master's own."""
        closed = [host for host, connection in self._server.connections.items() if connection.was_closed_by_peer]
        return Fence(
            self.lease_end + FENCE, {host: self._hung_up.get(host, self._loop.now()) + FENCE for host in closed}
        )

    def watched(self, attempt: int) -> Watched | None:
        return self._gang.watch(attempt).watched

    def heard_at(self, host: str) -> float | None:
        return self._heard_at.get(host)

    def abandon(self, summary: str) -> None:
        self._gang.lose(self._host, summary)

    @property
    def has_listeners(self) -> bool:
        """Some worker has yet to hang up, and so may not have the last order."""
        return self._server.has_workers

    def close(self) -> None:
        self._server.close()

    def _latest_figures(self, attempt: int, now: float) -> dict[str, Any]:
        """For the workers, which keep an attempt's steps and times if this node dies."""
        latest = self._gang.watch(attempt).latest(now)
        return (
            {"figures": [attempt, encode(Watched(Health(), latest.spent, steps=latest.steps))]} if latest.spent else {}
        )

    def _greeting(self) -> dict[str, Any]:
        return {"order": encode(self._order), "now": self._loop.now(), **self.handover.message()}

    def _hear(self, host: str, message: dict[str, Any]) -> None:
        now = self._loop.now()
        self._hung_up.pop(host, None)
        self._heard_at[host] = now
        self.handover.hear(message)
        if "clock" in message:
            self._gang.beat(host, message["attempt"], message["progress"], now, min(message["seen"], now))
            if "report" in message:
                is_news = self._gang.hear(decode(Report, message["report"]), message["clock"], now)
                self._next_decision = now if is_news else self._next_decision
            answer = {"clock": message["clock"], "lease": self.lease_end - now, "now": now}
            self._server.connections[host].send({**answer, **self._figures})

    def _notice_departures(self, now: float) -> None:
        self._server.drop_strangers(now)
        for host, connection in self._server.connections.items():
            if connection.hung_up and now - self._hung_up.setdefault(host, now) > SLACK:
                self._gang.lose(host, "the keeper or its node went down")
