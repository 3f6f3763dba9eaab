"""An agent during its launch: it checks its node, meets the others, and takes the node only if all can start."""

from __future__ import annotations

import functools
import math
import os
import signal
import socket
import threading
import traceback
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING, Callable, Collection, Optional

from .._job.model import Cause, Kind, Refusal
from .._keeper.loop import Loop
from .._node import processes
from .._node.records import abort, recorded_view
from .._runtimes.base import PULL_SECONDS
from .check import NodeCheck, cause_of, preview
from .claim import Claim, vacate
from .clearing import clear
from .link import Link
from .model import Decision, Invitation, Plan, Probe, Terms
from .spawn import catch_signals

if TYPE_CHECKING:
    from .resident import Resident

_KILL_SECONDS = 10
_SPARE_SECONDS = 30


@dataclass(frozen=True)
class Exchange:
    """What a worker and the master tell each other during a launch."""

    probe: Optional[Probe] = None
    result: Optional[Decision] = None
    """From a worker, of the last plan. From the master, of the launch."""
    may_check: bool = False
    plan: Optional[Plan] = None


def went_away(host: str) -> Refusal:
    return Refusal(
        "the node left during the launch", "See the job's status and that node, then launch again.", host=host
    )


def fault(host: str) -> Cause:
    """For the exception that is being handled."""
    said, remedy = traceback.format_exc(), "This is a fault in muster.train. Please report it with the lines below."
    return Cause(Kind.REFUSED, f"the launch broke off: {said.splitlines()[-1]}", host, remedy=remedy, detail=said)


class Pending(ABC):
    def __init__(self, check: NodeCheck, terms: Terms, listener: socket.socket | None, callers: Collection[str]):
        self._check, self._terms, self._host, self._loop = check, terms, check.part.host, Loop()
        self._link = Link(self._loop, listener, terms.key, self._host, Exchange, self._hear, callers)
        self._probe: Probe | None = None
        self.signals = catch_signals(self._loop)
        self.resident: Resident | None = None
        """Set where the agent stays."""

    @abstractmethod
    def meet(self) -> Invitation | None:
        """The part that the controller waits for: listen for the workers, or call the master."""

    @abstractmethod
    def _hear(self, host: str, state: Exchange) -> None: ...

    @abstractmethod
    def _decide(self) -> Decision: ...

    @property
    def leaving(self) -> bool:
        return not self.signals.isdisjoint((signal.SIGTERM, signal.SIGUSR1))

    def run(self) -> Decision:
        try:
            return self._decide()
        except Refusal as refusal:
            return Decision(problem=cause_of(refusal, self._host))

    def stay(self) -> None:
        if self.resident:
            self._link.close()
            self.resident.run()

    def _start_check(self, *, link_port_is_ours: bool = False) -> None:
        def check() -> None:
            try:
                self._probe = self._check.run(link_port_is_ours=link_port_is_ours)
            except Exception:  # noqa: BLE001 - or the others would wait for this node for ever
                self._probe = Probe(self._check.probe.view, self._check.part.settings, fault(self._host))

        def watch(checking: threading.Event) -> None:
            if not checking.wait(self._longest):
                self._probe = Probe(self._check.probe.view, self._check.part.settings, self._late(self._host, "check"))

        self._loop.aside(functools.partial(watch, self._loop.aside(check)))

    @property
    def _longest(self) -> float:
        """For a node's check, or for its start: `job_setup` may run twice, and an image may have to be pulled."""
        settings = self._check.part.settings
        setup = 2 * settings.start_timeout * bool(settings.setup)
        return _SPARE_SECONDS + self._terms.patience + setup + PULL_SECONDS * bool(settings.image)

    def _late(self, host: str, work: str) -> Cause:
        summary = f"the node's {work} did not finish in time"
        return Cause(
            Kind.REFUSED, summary, host, remedy="Look for a mount that hangs there, or raise job_start_timeout."
        )

    def _take_part(self, plan: Plan) -> Decision:
        """Do this node's part of the plan or, in check mode, say what it would run."""
        part, probe = self._check.part, self._check.probe
        takes_part = part.host in plan.launch.hosts and not plan.only_vacates
        try:
            if plan.clearing and plan.clearing.is_due:
                return Decision(set_aside=clear(self._check, plan, plan.clearing))
            if part.check_mode:
                shown = takes_part and part.is_member and preview(part, probe, plan.launch, self._check.source)
                return Decision(previews={self._host: shown} if shown else {})
            claim = Claim(part, probe, plan, self._terms.key, self._terms.secrets)
            if not takes_part:
                vacate(part, plan, probe.view)
            elif plan.waiting is None:
                claim.run()
            if not plan.only_vacates:
                self._settle(claim)
            return Decision(views=(recorded_view(part.folder, self._host),))
        except (Refusal, OSError) as error:
            return Decision(problem=cause_of(error, self._host))

    def _settle(self, claim: Claim) -> None:
        for me in (peer for peer in (*claim.plan.launch.standbys, *claim.plan.peers) if peer.host == self._host):
            from .resident import Resident, prepared  # noqa: PLC0415 - only an agent that stays pays for compiling it

            try:
                with prepared(claim, me) as parts:
                    self.resident = Resident(self._loop, self.signals, *parts)
            except (Refusal, OSError) as error:
                abort(claim.part.folder, claim.plan.launch.id, cause_of(error, self._host))
                raise

    def _wait(self, condition: Callable[[], object], seconds: float = math.inf) -> None:
        deadline = processes.uptime() + seconds
        while not condition() and processes.uptime() < deadline:
            self._link.wait(0.25)

    def _withdrawn(self) -> Refusal:
        return Refusal("a stop or another launch of this name came first", "See its status, then try again.")

    def end_children(self) -> None:
        """Such as `job_setup` or a pull, where the launch was given up in the middle of the check."""
        self._check.cut_short(lambda: processes.kill_all(lambda: processes.descendants(os.getpid()), _KILL_SECONDS))
