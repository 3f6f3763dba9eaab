"""Waits on a node until a job has started, or until nothing of it is left there."""

from __future__ import annotations

import math
import time
from typing import Any

from ansible.plugins.action import ActionBase

from ..module_utils._operations.base import Target
from ..module_utils._operations.stop import Abort
from ..module_utils._operations.watch import Cursor, Watch
from ..plugin_utils import _convert as convert
from ..plugin_utils._answers import gather
from ..plugin_utils._step import NAME, Step, run_step

_LONGEST_ROUND = 300
_SLOWEST_OUTPUT = 10


class ActionModule(ActionBase):
    def run(self, tmp: str | None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        return run_step(
            self,
            task_vars,
            _wait,
            name=NAME,
            until={"type": "str", "choices": ["started", "ended"], "default": "ended"},
            follow={"type": "bool", "default": False},
            deadline={"type": "float", "default": 0},
            launch={"type": "list", "elements": "str", "default": []},
        )


def _wait(step: Step) -> dict[str, Any]:
    answers = gather(step.task_vars, step.options["launch"])
    target = Target(step.job_name(next((a.name for a in answers if a.name), None)), step.host, step.state_dir)
    plan = next((answer.plan for answer in answers if answer.plan), None)
    problem = next((answer.problem for answer in answers if answer.problem), None)
    if plan and plan.starts and problem:
        step.remote.perform(Abort(target, plan.launch.id, problem))

    until_started, follow, began = step.options["until"] == "started", step.options["follow"], time.time()
    timeout = step.variables.get("wait_timeout", convert.seconds(), 0)
    deadline = step.options["deadline"] or (began + timeout if timeout else 0)
    cursor = Cursor()
    while True:
        left = max(deadline - time.time(), 0) if deadline else math.inf
        # Each round starts a Python on the master, so they get rarer as the job goes on.
        pace = min(1 + (time.time() - began) / 30, _SLOWEST_OUTPUT) if follow and not until_started else 0
        seen = step.remote.perform(Watch(target, until_started, follow, min(left, _LONGEST_ROUND), pace, cursor))
        step.show("\n".join(seen.lines))
        cursor = seen.cursor
        if seen.over or (left <= _LONGEST_ROUND and time.time() >= deadline):
            step.tell(view=seen.view)
            return {"running": seen.view.alive, "deadline": deadline}
