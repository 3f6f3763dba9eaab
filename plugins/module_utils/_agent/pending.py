"""A keeper before it has a job: it checks its node, meets the others, and takes the node only if all can start."""

from __future__ import annotations

import os
import signal
import traceback
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Callable, Collection, Dict, Optional

from .._job.model import Cause, Kind, Refusal
from .._job.record import NodeView
from .._keeper.link.connection import Connection
from .._keeper.loop import Loop
from .._node import processes
from .._node.records import abort, recorded_view
from .check import NodeCheck, cause_of, preview
from .claim import Claim, vacate
from .model import GIVE_UP, Decision, Invitation, Plan, Probe, Request

_KILL_SECONDS = 10


@dataclass(frozen=True)
class Terms:
    """How a node takes part. It holds secrets, so it is never stored."""

    request: Request
    key: str
    secrets: Dict[str, str]
    reports: bool
    """The controller will ask this node for the decision."""
    patience: float
    """Seconds for the next node to join."""
    invitation: Optional[Invitation] = None
    """None on the master."""
    gives_up: bool = False
    """The worker comes only to tell the master that the launch is off."""


def take_node(claim: Claim) -> NodeView:
    view, host = _start_keeper(claim), claim.part.host
    for me in (peer for peer in claim.plan.launch.standbys if peer.host == host):
        from .standby.keeper import stand_by  # noqa: PLC0415 - only a job that heals itself pays for compiling it

        try:
            stand_by(claim, me)
        except (Refusal, OSError) as error:
            abort(claim.part.folder, claim.plan.launch.id, cause_of(error, host))
            raise
        return recorded_view(claim.part.folder, host)
    return view


def _start_keeper(claim: Claim) -> NodeView:
    if claim.part.host not in claim.plan.launch.hosts:
        return vacate(claim.part, claim.plan)
    if claim.plan.waiting is None:
        return claim.run()
    from .queue.keeper import enqueue  # noqa: PLC0415 - only a job that waits pays for compiling it

    return enqueue(claim)


def went_away(host: str) -> Refusal:
    return Refusal(
        "the node left during the launch", "See the job's status and that node, then launch again.", host=host
    )


def fault(host: str) -> Cause:
    """For the exception that is being handled."""
    said, remedy = traceback.format_exc(), "This is a fault in muster.train. Please report it with the lines below."
    return Cause(Kind.REFUSED, f"the launch broke off: {said.splitlines()[-1]}", host, remedy=remedy, detail=said)


class Pending(ABC):
    def __init__(self, check: NodeCheck, terms: Terms) -> None:
        self._check, self._terms, self._host, self._loop = check, terms, check.part.host, Loop()
        self._probe: Probe | None = None
        self._given_up, self.leaving = terms.gives_up, False
        self._loop.on_signal(GIVE_UP, lambda: setattr(self, "_given_up", True))
        self._loop.on_signal(signal.SIGTERM, lambda: setattr(self, "leaving", True))

    @abstractmethod
    def meet(self) -> Invitation | None:
        """The part that the controller waits for: listen for the workers, or call the master."""

    @abstractmethod
    def _decide(self) -> Decision: ...

    @abstractmethod
    def _connections(self) -> Collection[Connection]: ...

    def run(self) -> Decision:
        try:
            return self._decide()
        except Refusal as refusal:
            return Decision(problem=cause_of(refusal, self._host))

    def _start_check(self, *, link_port_is_ours: bool = False) -> None:
        def check() -> None:
            try:
                self._probe = self._check.run(link_port_is_ours=link_port_is_ours)
            except Exception:  # noqa: BLE001 - or the others would wait for this node for ever
                self._probe = Probe(self._check.probe.view, self._check.part.settings, fault(self._host))

        self._loop.aside(check)

    def _take_part(self, plan: Plan) -> Decision:
        """Start this node's keeper or, in check mode, say what it would run."""
        part, probe = self._check.part, self._check.probe
        try:
            if part.check_mode:
                source, takes_part = self._check.source, part.is_member and part.host in plan.launch.hosts
                return Decision(previews={self._host: preview(part, probe, plan.launch, source)} if takes_part else {})
            return Decision(views=(take_node(Claim(part, probe, plan, self._terms.key, self._terms.secrets)),))
        except (Refusal, OSError) as error:
            return Decision(problem=cause_of(error, self._host))

    def _wait(self, condition: Callable[[], object], seconds: float = float("inf")) -> None:
        deadline = processes.uptime() + seconds
        while not condition() and processes.uptime() < deadline:
            behind = [connection for connection in self._connections() if connection.is_behind]
            self._loop.wait(0.005 if behind else 0.25)
            for connection in behind:
                connection.flush()

    def _withdrawn(self) -> Refusal:
        return Refusal("a stop or another launch of this name came first", "See its status, then try again.")

    def end_children(self) -> None:
        """Such as `job_setup` or a pull, where the launch was given up in the middle of the check."""
        self._check.cut_short(lambda: processes.kill_all(lambda: processes.descendants(os.getpid()), _KILL_SECONDS))
