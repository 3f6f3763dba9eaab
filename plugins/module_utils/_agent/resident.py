"""An agent that stays after its launch, since the job waits or heals itself. It holds secrets, but has no ranks."""

from __future__ import annotations

import contextlib
import os
import signal
import socket
from dataclasses import replace
from typing import Iterator

from .._job import sweep, waiting
from .._job.model import Cause, Kind, Outcome, Peer, State
from .._job.plan import NodePlan, plan_node
from .._keeper.boot import detach
from .._keeper.loop import Loop
from .._keeper.protocol import BEAT
from .._node import network, processes, snapshot, standby_file
from .._node.logout import outlast_session
from .._node.records import STOPPED_A_RUN, latest
from .._node.shell import prepare_site
from . import recording
from .books import RealBooks
from .check import alone
from .claim import Claim
from .link import Link
from .node import RealNode
from .placement.agent import Agent
from .placement.protocol import Bulletin
from .spawn import spawn_agent


@contextlib.contextmanager
def prepared(claim: Claim, me: Peer) -> Iterator[tuple[Claim, Peer, NodePlan | None, socket.socket]]:
    """Locks the node, and yields what a `Resident` is made from. A member's keeper runs, unless the job waits."""
    part, launch = claim.part, claim.plan.launch
    settings, folder, waits = part.settings, part.folder, claim.plan.waiting and part.host in launch.hosts
    with claim.taken() if waits else folder.locked() as earlier:
        claim.require_not_stopped()
        standby_file.require_none(folder)
        folder.lay_up_reserve()
        outlast_session()
        plan, record = None, latest(folder)[0]
        if part.is_member:
            site = prepare_site(settings, part.host, snapshot.install(folder, settings.source))
            plan = plan_node(sweep.first_run(settings), alone(part.host, launch.after), site, launch.first_attempt)
            queue = bool(claim.plan.waiting and claim.plan.waiting.is_patient)
            checked = replace(plan, site=replace(site, image=claim.probe.image))
            recording.keep(settings, launch, part.host, checked, claim.secrets, queue=queue)
        held_until = record.held_until if record and record.launch.id == launch.id else 0
        hold = (claim.hold_until(earlier) if waits else held_until) - processes.uptime()
        launch, terms = claim.numbered() if waits else launch, claim.plan.waiting
        if terms and not settings.runs:
            terms = replace(terms, attempts={"": launch.first_attempt})
        claim = replace(claim, plan=replace(claim.plan, launch=launch, waiting=terms, hold=max(hold, 0)))
        yield claim, me, plan, network.listen(me.address, me.port)


def add_spare(claim: Claim, me: Peer) -> None:
    """For `heal`: start an agent for a job that runs."""
    with prepared(claim, me) as parts:
        spawn_agent(
            lambda loop, signals: Resident(loop, signals, *parts).run,
            parts[-1].fileno(),
            claim.part.folder,
            claim.secrets,
        )


class Resident:
    def __init__(
        self, loop: Loop, signals: set[int], claim: Claim, me: Peer, plan: NodePlan | None, listener: socket.socket
    ) -> None:
        """Writes the agent's records. `signals` collects those that the process gets."""
        processes.retitle(f"muster.train agent {claim.part.settings.name}")
        self._loop, self._signals, self._claim, self._listener = loop, signals, claim, listener
        self._books = RealBooks(loop, claim, plan)
        self._node = RealNode(loop, claim, me, plan.environ if plan else {})
        self._agent = Agent(self._node, self._books, me, claim.plan, claim.part.settings, loop.now())

    def give_up(self, problem: Cause) -> None:
        """For a launch that could not take all its nodes."""
        speaks = self._claim.part.is_master and self._claim.plan.waiting is not None
        self._agent.leave(Outcome(State.FAILED, problem), self._loop.now(), speaks=speaks)

    def run(self) -> None:
        loop, agent, part = self._loop, self._agent, self._claim.part
        os.chdir("/")
        detach(part.folder.keeper_log)
        self._node.is_launching = False
        link = Link(
            loop, self._listener, self._claim.key, part.host, Bulletin, lambda _, it: agent.hear(it, loop.now())
        )
        die_at, longest = processes.kill_timer(), part.settings.lease + 4 * part.settings.start_timeout
        while not agent.is_done and self._books.is_on_record():
            die_at(loop.now() + longest)  # or, frozen, it would hold up the line for ever
            self._heed_signals()
            for peer, bulletin in agent.turn(loop.now()):
                link.call(peer.host, [(peer.address, peer.port)], agent.ledger.redial)
                link.send(peer.host, bulletin)
            for host in link.wait(0 if agent.is_done else max(agent.due - loop.now(), 0)):
                agent.refused(host)
        link.server.close()
        self._node.close()
        deadline = loop.now() + BEAT
        while link.is_behind and loop.now() < deadline:
            link.wait(0.05)
        link.close()
        loop.wait_until(lambda: all(each.is_done for each in self._books.alerts), 2 * part.settings.on_event_timeout)

    def _heed_signals(self) -> None:
        signals, part, now = self._signals, self._claim.part, self._loop.now()
        if STOPPED_A_RUN in signals:
            signals.discard(STOPPED_A_RUN)
            self._books.read_stops()
        if signal.SIGUSR1 in signals or (signal.SIGTERM in signals and self._books.is_stopped()):
            self._agent.stop(now)
        elif signal.SIGTERM in signals:
            cause = Cause(Kind.LOST, "the agent was told to terminate while the job waited", part.host)
            outcome = Outcome(State.LOST, replace(cause, remedy=waiting.AGAIN), by_master=False)
            # Other agents would tell of it, and a sweep's are told to terminate whenever it is launched again.
            is_alone = len(self._agent.ledger.peers) == 1 and "" in self._agent.ledger.unplaced
            self._agent.leave(outcome, now, speaks=is_alone)
