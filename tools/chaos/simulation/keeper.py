"""A keeper with the product's link and gang, and a model of ranks that take every second that they are given."""

import contextlib
import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, Protocol
from unittest import mock

from ansible_collections.muster.train.plugins.module_utils._job.model import Cause, Kind, Launch, NodeStatus, State
from ansible_collections.muster.train.plugins.module_utils._job.record import FORMAT, Machine, Record
from ansible_collections.muster.train.plugins.module_utils._job.settings import Settings
from ansible_collections.muster.train.plugins.module_utils._keeper.link import follower, leader
from ansible_collections.muster.train.plugins.module_utils._keeper.protocol import (
    FENCE,
    SHORT_GRACE,
    Failure,
    Order,
    Phase,
    Report,
    Step,
    Weight,
)
from tools.chaos.simulation.network import TICK, Network, Server


class Place(Protocol):
    """The host of a keeper."""

    name: str
    network: Network
    machine: Machine

    def now(self) -> float: ...


@contextlib.contextmanager
def without_sockets() -> Iterator[None]:
    """Messages also travel as they are, since encoding them would take most of the time."""

    def dial(keeper: Keeper, address: tuple[str, int], _key: str, host: str, on_message: Any) -> Any:
        return keeper.place.network.dial(keeper, host, address, on_message)

    def serve(keeper: Keeper, port: int, _key: str, _workers: Any, greeting: Any, on_message: Any) -> Server:
        server = keeper.place.network.servers[keeper.place.name, port] = Server(keeper, greeting, on_message)
        return server

    plain = {"encode": lambda value: value, "decode": lambda _kind, value: value}
    with mock.patch.multiple(follower, dial=dial, **plain), mock.patch.multiple(leader, Server=serve, **plain):  # type: ignore[call-overload]
        yield


class Keeper:
    def __init__(self, place: Place, settings: Settings, launch: Launch, hold_until: float) -> None:
        self.place, self._settings, self.launch = place, settings, launch
        self._rank, self.now = launch.hosts.index(place.name), place.now
        loop = self  # the link uses only its clock
        self._link: Any
        if self._rank:
            self._link = follower.Follower(loop, settings, launch, "", place.name)  # type: ignore[arg-type]
        else:
            self._link = leader.Leader(loop, settings, launch, "", launch.link_port)  # type: ignore[arg-type]
        self.stop = self.is_frozen = self.has_ended = False
        self.abort: Cause | None = None
        self._begin(launch.first_attempt)
        self.record = Record(
            FORMAT, self.attempt, launch, settings, place.machine, self._node, 0, held_until=hold_until
        )

    def _begin(self, attempt: int) -> None:
        self.attempt, self._phase, self._kill_at = attempt, Phase.WAITING, math.inf
        self._failure: Failure | None = None
        self._node = NodeStatus(self.place.name, self._rank)

    @property
    def has_ranks(self) -> bool:
        return self._phase is Phase.RUNNING

    def end_ranks(self, state: State, cause: Cause | None = None) -> None:
        self._phase, self._node = Phase.DONE, replace(self._node, state=state)
        self._failure = Failure(cause, Weight.PRIMARY, self.place.now()) if cause else self._failure

    def turn(self) -> None:
        now = self.place.now()
        if self.is_frozen:  # the guardian's last moment
            self.has_ended = now + TICK > self._link.lease_end + FENCE - 0.5
            return
        if now + TICK > self._kill_at and self._phase < Phase.DONE:
            self.end_ranks(State.STOPPED)
        report = Report(self.attempt, self._phase, self._node, self._failure, stop=self.stop, abort=self.abort)
        order = self._link.exchange(report, 0, now)
        if self._phase is Phase.CLEAR and order.attempt > self.attempt:
            self._begin(order.attempt)
            launch = replace(self.launch, restarts=self.record.launch.restarts + 1)
            self.record = replace(self.record, attempt=self.attempt, launch=launch)
        elif self._phase is Phase.CLEAR and order.step is Step.END:
            state, fence, self.has_ended = order.outcome.state, self._link.fence, True
            self.record = replace(self.record, state=state, outcome=order.outcome, fence=fence, ended_uptime=now)
        self._follow(order, now)
        settled = order.settled and order.step is Step.RUN
        if (settled, self._node) != (self.record.settled, self.record.node):
            state = State.RUNNING if settled else self.record.state
            self.record = replace(self.record, settled=settled, state=state, node=self._node)

    def _follow(self, order: Order, now: float) -> None:
        step = Step.SWEEP if order.attempt > self.attempt else order.step
        if order.hurry or step is Step.END or now > self._link.lease_end:
            self._kill_at = min(self._kill_at, now + SHORT_GRACE * self.has_ranks)
            if not (self._failure or order.hurry or step is Step.END):
                self._failure = Failure(Cause(Kind.LOST, "the lease ran out", self.place.name), Weight.LATE, now)
        elif step >= Step.HALT or self.stop or self.abort:
            self._kill_at = min(self._kill_at, now + self._settings.stop_grace * self.has_ranks)
        elif self._phase is Phase.WAITING and now >= self.record.held_until:
            self._phase = Phase.READY
        elif step is Step.RUN and self._phase is Phase.READY and self._kill_at == math.inf:
            self._phase, self._node = Phase.RUNNING, replace(self._node, state=State.RUNNING)
            self.record = replace(self.record, started_at=now)
        if step >= Step.SWEEP and self._phase is Phase.DONE:
            self._phase = Phase.CLEAR
