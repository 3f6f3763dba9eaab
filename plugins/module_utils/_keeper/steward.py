"""A supervisor's care of checkpoints: it looks for changes, and runs the coordinator's errands, outside the loop."""

from __future__ import annotations

import contextlib
import errno
import os
import time
from typing import TYPE_CHECKING

from .._checkpoints.model import Action, Answer, Errand, Found, Shelf
from .._checkpoints.roots import roots_of
from .._job.checkpoint import Checkpoint
from .._job.plan import NodePlan
from .boot import Boot
from .logs.logfile import LogFile
from .loop import Loop, Task
from .outputs import Outputs
from .protocol import BEAT

if TYPE_CHECKING:
    from .._checkpoints.caretaker import Caretaker

_PAUSE_TO_LOOK = 50
"""The pause after a look is so many times its processor time, so that a huge folder takes 2% of a core."""


class Steward:
    def __init__(self, loop: Loop, boot: Boot, outputs: Outputs) -> None:
        self._loop, self._boot, self._outputs = loop, boot, outputs
        self._caretaker: Caretaker | None = None
        self._work: Task[None] | None = None
        self._errand: Errand | None = None
        self._begun = self._changes = self._moved = 0
        self._answer: tuple[int, Answer | None] = 0, None
        self._found: list[Found] = []
        self._next_look = 0.0

    def shelf(self, now: float) -> Shelf:
        number, answer = self._answer
        is_ready = self._outputs.prepared.is_set() and now >= self._boot.hold_until
        return Shelf(is_ready, self._changes, self._moved, number, answer if self._is_current(number) else None)

    def follow(self, errand: Errand | None, plan: NodePlan, now: float) -> None:
        if errand is None or errand.number >= self._begun:
            self._errand = errand
        if self._work and not self._work.is_set():
            return
        if errand and errand.number > self._begun:
            self._begun, self._work = errand.number, self._loop.aside(lambda: self._perform(errand, plan))
        elif self._caretaker and now >= self._next_look:
            self._work = self._loop.aside(self._look)

    def leave(self) -> Task[None]:
        self._errand, caretaker, self._caretaker = None, self._caretaker, None
        work = self._work

        def leave() -> None:
            if caretaker and (work is None or work.wait()):
                caretaker.leave()

        return self._loop.aside(leave)

    def _is_current(self, number: int) -> bool:
        return self._errand is not None and self._errand.number == number

    def _look(self) -> None:
        began, caretaker = time.thread_time(), self._caretaker
        try:
            if caretaker:
                caretaker.tend()
                self._note(caretaker.look())
        finally:
            self._next_look = self._loop.now() + max(BEAT / 2, (time.thread_time() - began) * _PAUSE_TO_LOOK)

    def _note(self, found: list[Found]) -> None:
        self._changes += found != self._found
        self._found = found

    def _perform(self, errand: Errand, plan: NodePlan) -> None:
        def on_bytes(_count: int) -> None:
            if not self._is_current(errand.number):
                raise OSError(errno.ECANCELED, "it was called off")
            self._moved = int(self._loop.now())

        answer = Answer(problem=f"a fault of muster.train, which {self._boot.folder.keeper_log} shows")
        try:
            if self._caretaker is None:
                from .._checkpoints.caretaker import Caretaker  # noqa: PLC0415 - so that the loop does not wait for it

                roots = [root for root in self._outputs.election.won if root.patterns or not plan.checkpoints]
                folder = self._boot.checkpoints or self._boot.folder.checkpoints
                self._caretaker = Caretaker(plan, roots, folder, self._boot.key)
            answer = self._caretaker.perform(errand, plan, on_bytes)
            if errand.action is Action.LAY:
                self._log(plan, errand, answer)
        finally:
            self._answer = errand.number, answer

    def _log(self, plan: NodePlan, errand: Errand, answer: Answer) -> None:
        lines, version = list(answer.notes), errand.version
        if version and not answer.problem and plan.node_rank == 0:
            step = "" if version.step is None else f" of step {version.step}"
            lines.append(f"the ranks get the checkpoint{step} in {_path(plan, version.root, version.name)}")
        with contextlib.closing(LogFile(self._boot.folder.node_log(plan.attempt))) as log:
            log.write(os.fsencode("".join(f"[muster] {line}\n" for line in lines)))


def path_for_ranks(plan: NodePlan, checkpoint: Checkpoint | None) -> str:
    return _path(plan, *checkpoint.name.split("/", 1)) if checkpoint else ""


def _path(plan: NodePlan, root: str, name: str) -> str:
    return next((f"{each.seen_at}/{name}".rstrip("/") for each in roots_of(plan) if each.key == root), "")
