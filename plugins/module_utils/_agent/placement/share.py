"""A node's share in one launch: starting its keeper, watching it, and undoing the start. Pure."""

from __future__ import annotations

from dataclasses import replace
from typing import Protocol

from ..._job.model import Cause, Launch, Outcome, State
from ..._job.record import Fence, Record
from ..._job.self_healing import goes_to_standbys
from ..._keeper.protocol import BEAT, FENCE, SLACK
from .protocol import Cue, KeeperState, Stage


class KeeperHandle(Protocol):
    """None of these waits for what it begins."""

    def start(self, launch: Launch, hold_until: float) -> None: ...

    def look(self) -> KeeperState: ...

    def end(self, cause: Cause | None) -> None:
        """Let the GPUs go, cut the start short, or end the keeper. Without a cause it is a stop."""


class Share:
    def __init__(self, keeper: KeeperHandle, launch: Launch, stage: Stage) -> None:
        self._keeper, self.launch, self.state = keeper, launch, KeeperState(stage)
        self._cause: Cause | None = None
        self.is_ending = False

    def start(self, cue: Cue | None, hold_until: float) -> None:
        self._keeper.start(replace(self.launch, **vars(cue)) if cue else self.launch, hold_until)
        self.state = KeeperState(Stage.STARTING)

    def look(self) -> Stage | None:
        """Returns the stage if it is new."""
        before = self.state
        if before.stage in (Stage.NONE, Stage.ENDED):
            return None
        seen = self._keeper.look()
        self.state = replace(seen, settled=True) if before.settled and not seen.settled else seen
        if self.is_ending and before.stage < seen.stage < Stage.ENDED:  # the start was quicker than its end
            self._keeper.end(self._cause)
        return None if seen.stage is before.stage else seen.stage

    def end(self, cause: Cause | None) -> None:
        """A stop outranks a cause."""
        if self.state.stage is Stage.ENDED or (self.is_ending and (cause or not self._cause)):
            return
        self.is_ending, self._cause = True, cause
        self._keeper.end(cause)
        if self.state.stage is Stage.NONE:  # no rank starts without this node, so there is nothing to fence
            self.state = KeeperState(Stage.ENDED, outcome=_failure(cause))


def _failure(cause: Cause | None) -> Outcome | None:
    return Outcome(State.FAILED, cause, by_master=False) if cause else None


def running(record: Record) -> KeeperState:
    return KeeperState(Stage.RUNNING, Cue(record.launch.first_attempt, record.launch.public_key), record.settled)


def ended(record: Record | None, problem: Cause | None, lease: float, now: float) -> KeeperState:
    """From the last record of a keeper that is gone, or from why none was started."""
    unknown = Fence(now + BEAT + lease + SLACK + FENCE)
    if record is None:
        return KeeperState(Stage.ENDED, outcome=_failure(problem), fence=unknown)
    verdict = record.verdict
    return replace(
        running(record),
        stage=Stage.ENDED,
        attempt=record.attempt,
        restarts=record.launch.restarts,
        ran=record.launch.ran,
        outcome=verdict,
        is_final=verdict is not None and not goes_to_standbys(record, verdict.state, verdict.cause),
        has_succeeded=record.node.state is State.SUCCEEDED,
        fence=record.fence or unknown,
    )
