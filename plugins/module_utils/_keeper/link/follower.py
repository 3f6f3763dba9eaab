"""A worker's end of the link. Without a master it decides one thing alone: to end."""

from __future__ import annotations

import contextlib
import math
from dataclasses import replace
from typing import Any

from ..._job.codec import decode, encode
from ..._job.health import Watched
from ..._job.model import Cause, Kind, Launch, NodeStatus, Outcome, State
from ..._job.record import Fence
from ..._job.result import HEAL_REMEDY
from ..._job.settings import Settings
from ..loop import Loop
from ..protocol import BEAT, FENCE, SLACK, Order, Phase, Report, Step, patience
from .connection import Connection, dial
from .handover import Handover

_DIALS_AT_ONCE = 8
_WENT_DOWN = "the keeper or its node went down"


class Follower:
    nodes: tuple[NodeStatus, ...] = ()
    output_shared: bool | None = None
    has_listeners = False

    def __init__(self, loop: Loop, settings: Settings, launch: Launch, key: str, host: str) -> None:
        self._loop, self._settings, self._launch, self._key, self._host = loop, settings, launch, key, host
        self._connection: Connection | None = None
        self._dials: list[Connection] = []
        self._replaced: list[Connection] = []
        """Open until the master has taken their successor, or it could take their end for this keeper's."""
        self._order = Order(launch.first_attempt, Step.GATHER)
        self.handover = Handover(launch)
        self._figures: dict[int, Any] = {}
        self._sent: Report | None = None
        self._stop = False
        self._abort: Cause | None = None
        self._heard = loop.now()
        self._next_beat, self._dialled = 0.0, -math.inf
        self._hung_up: float | None = None
        self._masters_clock = 0.0
        """At `_heard`."""
        self.lease_end = loop.now() + max(settings.lease + SLACK, settings.start_timeout)

    def exchange(self, report: Report, progress: int, now: float) -> Order:
        self._stop, self._abort = report.stop, report.abort
        if self._order.step is not Step.END:
            self._keep_connected(now)
            self._speak(report, progress, now)
            self._judge_master(report, now)
        return self._order

    @property
    def fence(self) -> Fence:
        """The master counts every lease from what each worker has last heard of it, so each knows the latest end."""
        if self._connection is None:  # no rank starts without this node
            return Fence()
        is_gone = self._connection.was_closed_by_peer
        sooner = {self._launch.master.host: (self._hung_up or self._loop.now()) + FENCE} if is_gone else {}
        return Fence(self._heard + BEAT + self._settings.lease + SLACK + FENCE, sooner)

    def watched(self, attempt: int) -> Watched | None:
        """The steps and times that the master has last sent."""
        return decode(Watched, self._figures[attempt]) if attempt in self._figures else None

    def heard_at(self, host: str) -> float | None:
        return self._heard if self._connection and host == self._launch.master.host else None

    def abandon(self, summary: str) -> None:
        """A heal may get here before we have given up a master that hung up. That loss still came first."""
        host, summary = (self._launch.master.host, _WENT_DOWN) if self._hung_up else (self._host, summary)
        self._end(Cause(Kind.LOST, summary, host=host, remedy=HEAL_REMEDY))

    def close(self) -> None:
        for connection in filter(None, (self._connection, *self._dials, *self._replaced)):
            connection.close()

    def _keep_connected(self, now: float) -> None:
        """TCP backs off for minutes in an outage, so fresh connections race the quiet one.

        A master that accepts them is only busy, even if it drops a slow handshake. More would make it busier still.
        """
        connected = self._connection and not self._connection.closed
        if self._dials and self._dials[-1].is_accepted:
            self._hung_up = None
        elif not connected and any(each.hung_up for each in filter(None, (self._connection, *self._dials))):
            self._hung_up = self._hung_up or now
        is_queued = any(each.is_accepted and not each.closed for each in self._dials)
        wait = patience(3 * BEAT, self._settings.lease)
        if (connected and now - self._heard < wait) or now - self._dialled < (wait if is_queued else BEAT):
            return
        self._dialled = now
        if len(self._dials) >= _DIALS_AT_ONCE:
            self._dials.pop(0).close()
        address = self._launch.master.address, self._launch.link_port
        with contextlib.suppress(OSError):
            self._dials.append(dial(self._loop, address, self._key, self._host, self._hear))

    def _speak(self, report: Report, progress: int, now: float) -> None:
        if self._connection and (report != self._sent or now >= self._next_beat):
            news = {"report": encode(report)} if report != self._sent else {}
            news.update(self.handover.message() if self._sent is None else {})
            clocks = {"clock": now, "seen": self._masters_clock + min(now - self._heard, BEAT)}
            self._connection.send({**clocks, "attempt": report.attempt, "progress": progress, **news})
            self._sent, self._next_beat = report, now + BEAT * 0.9

    def _hear(self, connection: Connection, message: dict[str, Any]) -> None:
        if self._order.step is Step.END or connection in self._replaced:
            return
        if connection is self._connection:
            while self._replaced:
                self._replaced.pop().close()
        else:
            self._dials.remove(connection)
            for other in self._dials:
                other.close()
            self._replaced += filter(None, [self._connection])
            self._connection, self._dials, self._sent, self._hung_up = connection, [], None, None
        if "now" in message:
            self._heard, self._masters_clock = self._loop.now(), message["now"]
        self.handover.hear(message)
        if "figures" in message:
            attempt, figures = message["figures"]
            self._figures = {
                **{each: it for each, it in self._figures.items() if each >= attempt - 1},
                attempt: figures,
            }
        if "lease" in message:
            # Counted from when we sent the beat, so a late answer never lengthens the lease.
            self.lease_end = message["clock"] + message["lease"]
        order = decode(Order, message["order"]) if "order" in message else None
        # The greeting on a new connection may have been overtaken on the old one.
        if order and (order.attempt, order.step) >= (self._order.attempt, self._order.step):
            self._order, self.nodes, self.output_shared = order, order.nodes, order.output_shared

    def _judge_master(self, report: Report, now: float) -> None:
        leaving = (report.stop or report.abort) and report.phase >= Phase.DONE
        if not self._settings.is_gang and report.phase is Phase.RUNNING and self._order.step is Step.RUN:
            self.lease_end = now + self._settings.lease  # its own work does not need the master
            return
        if self._hung_up and now - self._hung_up > SLACK:
            summary = _WENT_DOWN
        elif (leaving or now > self.lease_end) and now - self._heard > SLACK:
            summary = f"{self._host} heard nothing from it for longer than job_lease ({self._settings.lease:g} s)"
        else:
            return
        self._end(Cause(Kind.LOST, summary, host=self._launch.master.host, remedy=HEAL_REMEDY))

    def _end(self, cause: Cause) -> None:
        if self._order.step is Step.END:
            return
        ending = Outcome(State.FAILED, self._abort) if self._abort else Outcome(State.LOST, cause)
        others = tuple(host for host in self._launch.hosts if host != self._host)
        outcome = replace(Outcome(State.STOPPED) if self._stop else ending, unconfirmed=others, by_master=False)
        self._order = replace(self._order, step=Step.END, hurry=True, outcome=outcome)
        self.close()
