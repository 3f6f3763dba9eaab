"""The standby keeper: a process on each member and spare of a job that heals itself. It holds secrets, but no GPU."""

from __future__ import annotations

import os
import signal
import socket
import time
from dataclasses import replace

from ..._job.model import NodeStatus, Outcome, Peer
from ..._job.plan import NodePlan, plan_node
from ..._job.record import FORMAT, Record, StandbyRecord
from ..._keeper.hooks import Hooks
from ..._keeper.loop import Loop
from ..._keeper.protocol import BEAT
from ..._node import network, processes, snapshot, standby_file, storage
from ..._node.records import latest, recorded_view
from ..._node.shell import prepare_site
from ..check import alone
from ..claim import Claim
from ..spawn import spawn_alone
from .link import Link
from .node import RealNode
from .protocol import Succession
from .standby import Standby


def stand_by(claim: Claim, me: Peer) -> None:
    """Start the standby. No other runs here, and a member's keeper has been started."""
    part, settings, folder = claim.part, claim.part.settings, claim.part.folder
    with folder.locked(), network.listen(me.address, me.port) as listener:
        claim.require_not_stopped()
        standby_file.require_none(folder)
        folder.lay_up_reserve()
        site = prepare_site(settings, part.host, snapshot.install(folder, settings.source))
        plan = plan_node(settings, alone(part.host), site, claim.plan.launch.first_attempt)
        spawn_alone(lambda: StandbyKeeper(claim, me, plan, listener).run, listener, folder, claim.secrets)


class StandbyKeeper:
    def __init__(self, claim: Claim, me: Peer, plan: NodePlan, listener: socket.socket) -> None:
        processes.retitle(f"muster.train standby {plan.settings.name}")
        self._claim, self._site, self._loop = claim, plan.site, Loop()
        loop, launch, key_file = self._loop, claim.plan.launch, storage.memory_file("key")
        os.write(key_file, claim.key.encode())
        record = StandbyRecord(launch, processes.this_machine(), processes.identify(os.getpid()), key_file)
        if me.host not in launch.hosts and not claim.plan.waiting:
            record = replace(record, sees_output=os.path.isdir(plan.output_dir))
        self._is_stopped = self._is_dismissed = False
        loop.on_signal(signal.SIGUSR1, lambda: setattr(self, "_is_stopped", True))
        loop.on_signal(signal.SIGTERM, lambda: setattr(self, "_is_dismissed", True))
        self._node = RealNode(loop, claim, plan.environ, record)
        first = Succession(launch, is_waiting=claim.plan.waiting is not None)
        self._standby = Standby(self._node, me, first, plan.settings, loop.now())
        self._link = Link(loop, listener, claim.key, me.host, lambda message: self._standby.hear(message, loop.now()))

    def run(self) -> None:
        loop, standby, settings = self._loop, self._standby, self._claim.part.settings
        die_at = processes.kill_timer()
        while not (standby.has_left or self._is_dismissed):
            die_at(loop.now() + settings.lease + 4 * settings.start_timeout)  # or, frozen, it would stay for ever
            for host in self._link.tend():
                standby.refused(host)
            if self._is_stopped or self._node.is_stopped:
                standby.stop(loop.now())
            for peer, message in standby.turn(loop.now()):
                self._link.send(peer, message)
            loop.wait(0 if standby.has_left else BEAT / 2)
        die_at(loop.now() + settings.lease + settings.on_event_timeout)
        self._link.close()
        if standby.last_words and settings.on_event:
            self._alert(standby.last_words)

    def _alert(self, outcome: Outcome) -> None:
        part, launch = self._claim.part, self._standby.current.launch
        record = latest(part.folder)[0]
        if record is None or record.launch.id != launch.id:  # its keeper was never started
            node = NodeStatus(part.host, launch.hosts.index(part.host))
            record = Record(
                FORMAT, launch.first_attempt, launch, part.settings, processes.this_machine(), node, time.time()
            )
        record = replace(record, state=outcome.state, outcome=replace(outcome, by_master=True), settled=False)
        plan, history = (
            plan_node(part.settings, launch, self._site, record.attempt),
            recorded_view(part.folder, part.host).history,
        )
        Hooks(part.folder, self._claim.secrets).alert(plan, "end", record, history)
