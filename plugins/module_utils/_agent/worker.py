"""A worker's pending keeper. It tells the master what its check has found, and does what the master answers."""

from __future__ import annotations

import contextlib
from typing import Any, Callable, Collection

from .._job import addressing
from .._job.codec import decode, encode
from .._job.model import Refusal
from .._keeper.link.connection import Connection, dial, notice_silence
from .._node import network
from .check import NodeCheck
from .model import Decision, Invitation, Plan
from .pending import Pending, Terms, went_away

_CONNECT_SECONDS = 10


class Worker(Pending):
    def __init__(self, check: NodeCheck, terms: Terms, invitation: Invitation) -> None:
        super().__init__(check, terms)
        self._invitation = invitation
        self._dials: list[Connection] = []
        self._link: Connection | None = None
        self._is_admitted = False
        self._heard: dict[str, Any] = {}

    def meet(self) -> None:
        master, port = self._invitation.master, self._invitation.port
        addresses = addressing.reachable_at(master, network.candidate(self._host, ""))
        for address in addresses:
            with contextlib.suppress(OSError):  # such as an IPv6 address, on a node without IPv6
                self._dials.append(dial(self._loop, (address, port), self._terms.key, self._host, self._hear))
        self._wait(lambda: self._link or all(each.closed for each in self._dials), _CONNECT_SECONDS)
        if self._link is None:
            why = next((each.error for each in self._dials if each.error), "no answer")
            raise Refusal(
                f"cannot connect to {master.host} at {network.endpoint(addresses[0], port)}: {why}",
                "Open job_port and job_link_port between the nodes, or choose another job_network.",
            )
        if self._host in self._terms.request.others:  # the master does not expect it, and must know before ALL_ASKED
            self._wait(lambda: self._is_admitted, _CONNECT_SECONDS)

    def _connections(self) -> Collection[Connection]:
        return self._dials

    def _hear(self, connection: Connection, message: dict[str, Any]) -> None:
        if self._link is None:
            for other in self._dials:
                if other is not connection:
                    other.close()
            self._link = connection
            notice_silence(connection.sock)
            connection.send({"reports": self._terms.reports})
        else:
            self._is_admitted = True
        self._heard.update(message)

    def _decide(self) -> Decision:
        if (glance := self._check.glance()) and not self._given_up:
            self._say(probe=encode(glance))
            self._exchange(lambda: "check" in self._heard)
        if not (self._given_up or self._terms.gives_up or "decision" in self._heard):
            self._start_check()
        self._exchange(lambda: self._probe)
        self._say(probe=encode(self._probe))
        self._exchange(lambda: "plan" in self._heard)
        if "decision" not in self._heard:
            self._say(result=encode(self._take_part(decode(Plan, self._heard["plan"]))))
        self._exchange(lambda: False)
        return decode(Decision, self._heard["decision"])

    def run(self) -> Decision:
        try:
            return super().run()
        finally:
            if self._link and self._terms.reports:  # the others hang up by ending
                self._link.close()

    def _say(self, **message: Any) -> None:
        if self._link and "decision" not in self._heard:
            self._link.send(message)

    def _exchange(self, condition: Callable[[], object]) -> None:
        """Until the condition holds, or the master has had its last word."""

        def is_over() -> bool:
            if self._given_up:
                self._given_up = False
                self._say(give_up=True)
            if "decision" in self._heard:
                return True
            if self.leaving:
                raise self._withdrawn()
            if self._link is None or self._link.closed:
                raise went_away(self._invitation.master.host)
            return bool(condition())

        self._wait(is_over)
