"""Waiting for a job to start or to end."""

from __future__ import annotations

import math
import time
from dataclasses import dataclass, replace

from ...module_utils._job.record import Awaited, NodeView
from ...module_utils._operations.watch import Cursor, Watch
from .._launch.answers import Answer, awaited_in
from .._output.verdict import Expect, Verdict
from .crew import Crew
from .manage import look
from .task import Task

_LONGEST_ROUND = 300
_SLOWEST_OUTPUT = 10


@dataclass(frozen=True)
class Wait:
    awaited: Awaited
    deadline: float
    """The time of day at which `wait_timeout` has passed, or 0."""
    until_started: bool = False

    @classmethod
    def begun(cls, task: Task, awaited: Awaited, *, until_started: bool = False) -> Wait:
        timeout = task.variables.read("wait_timeout")
        return cls(awaited, time.time() + timeout if timeout else 0, until_started)

    @property
    def seconds_left(self) -> float:
        return max(self.deadline - time.time(), 0) if self.deadline else math.inf

    def on(self, task: Task, *, only_master: bool = False, shows_output: bool = False) -> NodeView:
        """Wait on one node. With `only_master`, any other node answers at once. Only a master has output to show."""
        cursor, awaited, began = Cursor(), self.awaited, time.time()
        while True:
            # Each round starts a Python on the master, so they get rarer as the job goes on.
            pace = min(1 + (time.time() - began) / 30, _SLOWEST_OUTPUT) * (shows_output and not self.until_started)
            longest = min(self.seconds_left, _LONGEST_ROUND)
            seen = task.remote.perform(
                Watch(task.target, self.until_started, only_master, longest, pace, cursor, awaited)
            )
            task.show("\n".join(seen.lines))
            cursor, awaited = seen.cursor, seen.awaited
            if seen.over or not self.seconds_left:
                task.tell(view=seen.view, awaited=awaited)
                return seen.view


def wait(crew: Crew, begun: Wait | None = None, *, shows_output: bool = True) -> Verdict:
    """First on the master alone, so that the other nodes run nothing of ours for as long as the job lasts."""
    waiting, leading = begun or Wait.begun(crew.first, Awaited()), crew.anew()
    before = leading.ask(lambda task: waiting.on(task, only_master=True, shows_output=shows_output), waits=True)
    waiting = replace(waiting, awaited=waiting.awaited if waiting.awaited.origin else awaited_in(leading.answers))
    may_take_over = {host for host, view in before.items() if view.stands_by and shows_output}
    after = crew.ask(lambda task: waiting.on(task, shows_output=task.host in may_take_over), waits=True)
    if len(after) < len(crew.hosts):  # a node that was away may be back
        crew.answers[:] = [Answer("", awaited=waiting.awaited)]
        crew.ask(look)
    return crew.verdict(Expect.SUCCEEDED)
