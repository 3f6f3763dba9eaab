"""Adding a node to the standbys of a job that runs."""

from __future__ import annotations

import contextlib
import time
from dataclasses import dataclass, field
from typing import Dict

from .._agent.check import NodeCheck
from .._agent.claim import Claim
from .._agent.model import Part, Plan
from .._job.model import Launch, Peer, Refusal
from .._job.record import NodeView
from .._node import network, standby_file
from .._node.earlier import stamp_now
from .._node.records import recorded_view
from .base import Operation, Target
from .source import Archive


@dataclass(frozen=True)
class ReadKey(Operation[str]):
    """From an agent's memory."""

    target: Target

    lasts = 0

    def perform(self) -> str:
        return standby_file.key(self.target.folder)


@dataclass(frozen=True)
class OfferNode(Operation[NodeView]):
    part: Part
    launch: Launch
    key: str
    secrets: Dict[str, str]
    archive: Archive = field(default_factory=Archive)

    def perform(self) -> NodeView:
        from .._agent.resident import add_spare  # noqa: PLC0415 - the controller imports this file too

        part = self.part
        with contextlib.ExitStack() as held:
            source = self.archive.staged(part.folder, part.settings.source, keep=not part.check_mode)
            check = NodeCheck(part, source, held)
            probe = check.run()
            record = probe.view.record
            if probe.problem:
                raise Refusal.of(probe.problem)
            if record and probe.view.alive and record.launch.id != self.launch.id:
                raise Refusal(f"an earlier launch of {part.settings.name} is still ending there", "Run heal again.")
            if not part.check_mode:
                check.inheritance(fresh=False).set_aside(stamp_now(), self.launch.owner)
                me = Peer(
                    part.host,
                    network.address_towards(self.launch.standbys[0].address),
                    probe.agent_port,
                    time.time_ns(),
                )
                add_spare(Claim(part, probe, Plan(self.launch, starts=True), self.key, self.secrets), me)
        return recorded_view(part.folder, part.host)
