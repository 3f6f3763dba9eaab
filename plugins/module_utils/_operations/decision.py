"""Asking the master's agent what has come of the launch."""

from __future__ import annotations

import contextlib
import json
import math
from dataclasses import dataclass
from typing import Optional

from .._agent.model import ALL_ASKED, GIVE_UP, HEARD, Decision, Plan
from .._job.codec import decode
from .._job.record import ProcessId
from .._node import processes
from .._node.records import recorded_view
from .base import Operation, Target, controller_left

END = b"\n"
_LEAVE_SECONDS = 10


@dataclass(frozen=True)
class Handle:
    """An agent, and the open file in which it will write the decision."""

    process: Optional[ProcessId]
    output: int


@dataclass(frozen=True)
class AwaitDecision(Operation[Decision]):
    target: Target
    launch: str
    handle: Handle
    give_up: bool
    has_others: bool

    def perform(self) -> Decision:
        process = self.handle.process
        if self.give_up or self.has_others:
            processes.send([process], GIVE_UP if self.give_up else ALL_ASKED)
        processes.wait_until(lambda: self._read() or not processes.is_alive(process) or controller_left(), math.inf)
        said = self._read()
        if said and process:
            decision = decode(Decision, json.loads(said))
            processes.send([process], HEARD)
            processes.wait_until(lambda: decision.stays or not processes.is_alive(process), _LEAVE_SECONDS)
            return decision
        # It was not asked in time, or a stop or a later launch has ended it. The record still tells if it got through.
        view = recorded_view(self.target.folder, self.target.host)
        launch = view.record.launch if view.record else None
        return Decision(Plan(launch, starts=True), views=(view,)) if launch and launch.id == self.launch else Decision()

    def _read(self) -> bytes:
        process = self.handle.process
        if process and processes.is_alive(process):
            with contextlib.suppress(OSError), open(f"/proc/{process.pid}/fd/{self.handle.output}", "rb") as file:
                said = file.read()
                return said if said.endswith(END) else b""
        return b""
