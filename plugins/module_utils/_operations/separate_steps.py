"""A launch in separate steps, for playbooks that do work of their own between the check and the start."""

from __future__ import annotations

import contextlib
from dataclasses import dataclass, field

from .._agent.check import NodeCheck, preview
from .._agent.claim import Claim
from .._agent.model import Part, Preview, Probe
from .._agent.pending import take_node
from .._job.model import Launch
from .._job.record import NodeView
from .base import Operation
from .source import Archive


@dataclass(frozen=True)
class Check(Operation[Probe]):
    part: Part
    archive: Archive = field(default_factory=Archive)

    def perform(self) -> Probe:
        part = self.part
        source = self.archive.staged(part.folder, part.settings.source, keep=not part.check_mode)
        with contextlib.ExitStack() as held:
            return NodeCheck(part, source, held).run()


@dataclass(frozen=True)
class Start(Operation[NodeView]):
    claim: Claim

    def perform(self) -> NodeView:
        return take_node(self.claim)


@dataclass(frozen=True)
class MakePreview(Operation[Preview]):
    part: Part
    probe: Probe
    launch: Launch
    archive: Archive = field(default_factory=Archive)

    def perform(self) -> Preview:
        with self.archive.staged(self.part.folder, self.part.settings.source, keep=False) as source:
            return preview(self.part, self.probe, self.launch, source)
