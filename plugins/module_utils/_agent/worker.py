"""A worker's side of a launch. It tells the master what its check has found, and does what the master answers."""

from __future__ import annotations

from typing import Callable

from .._job import addressing
from .._job.model import Refusal
from .._node import network
from .check import NodeCheck
from .link import REFUSED
from .model import MEET_SECONDS, Decision, Invitation, Terms
from .pending import Exchange, Pending, went_away


class Worker(Pending):
    def __init__(self, check: NodeCheck, terms: Terms, invitation: Invitation) -> None:
        super().__init__(check, terms, None, ())
        self._invitation, self._master = invitation, invitation.master.host
        self._heard: Exchange | None = None

    def meet(self) -> None:
        """Returns once the master has answered. The master drops a handshake that stalls, so it is made again."""
        addresses = addressing.reachable_at(self._invitation.master, network.candidate(self._host, ""))
        endpoints, link, master = [(each, self._invitation.port) for each in addresses], self._link, self._master

        def is_answered() -> bool:
            if not (self._heard or REFUSED in link.errors(master)):
                link.call(master, endpoints)
                link.send(master, Exchange())
            return bool(self._heard) or REFUSED in link.errors(master)

        link.call(master, endpoints)
        self._wait(is_answered, MEET_SECONDS)
        if self._heard is None:
            why = next(filter(None, link.errors(master)), "no answer")
            raise Refusal(
                f"cannot connect to {master} at {network.endpoint(*endpoints[0])}: {why}",
                "Open job_port and job_link_port between the nodes, or choose another job_network.",
            )

    def _hear(self, host: str, state: Exchange) -> None:
        self._heard = state

    def _decide(self) -> Decision:
        if glance := self._check.glance():
            self._link.send(self._master, Exchange(glance))
        heard = self._await(lambda heard: heard.may_check or heard.plan or not glance)
        if not (heard.result or heard.plan):
            self._start_check()
            self._await(lambda _heard: self._probe)
            self._link.send(self._master, Exchange(self._probe))
        done = None
        while not (heard := self._await(lambda heard: heard.plan != done)).result and heard.plan:  # noqa: B023
            done = heard.plan
            self._link.send(self._master, Exchange(self._probe or glance, self._take_part(done)))
        if self.resident and heard.result and heard.result.problem:
            self.resident.give_up(heard.result.problem)
        return Decision()

    def _await(self, condition: Callable[[Exchange], object]) -> Exchange:
        """Until the condition holds, or the master has had its last word."""
        while not (self._heard and (self._heard.result or condition(self._heard))):
            connection = self._link.connection(self._master)
            if self.leaving or connection is None or connection.closed:
                raise self._withdrawn() if self.leaving else went_away(self._master)
            self._link.wait(0.25)
        return self._heard
