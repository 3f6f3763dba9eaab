"""Waits on a node until a job has started, or until nothing of it is left there."""

from __future__ import annotations

import math
import time
from typing import Any

from ansible.plugins.action import ActionBase

from ..module_utils._operations.base import Target
from ..module_utils._operations.stop import Abort
from ..module_utils._operations.watch import Cursor, Watch
from ..plugin_utils._launch.answers import gather
from ..plugin_utils._tasks.task import NAME, Task, run_task

_LONGEST_ROUND = 300
_SLOWEST_OUTPUT = 10


class ActionModule(ActionBase):
    def run(self, tmp: str | None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        return run_task(
            self,
            task_vars,
            _wait,
            name=NAME,
            until={"type": "str", "choices": ["started", "ended"], "default": "ended"},
            follow={"type": "bool", "default": False},
            deadline={"type": "float", "default": 0},
            launch={"type": "list", "elements": "str", "default": []},
        )


def _wait(task: Task) -> dict[str, Any]:
    answers = gather(task.task_vars, task.options["launch"])
    target = Target(task.job_name(next((a.name for a in answers if a.name), None)), task.host, task.state_dir)
    plan = next((answer.plan for answer in answers if answer.plan), None)
    problem = next((answer.problem for answer in answers if answer.problem), None)
    if plan and plan.starts and problem:
        task.remote.perform(Abort(target, plan.launch.id, problem))

    until_started, follow, began = task.options["until"] == "started", task.options["follow"], time.time()
    timeout = task.variables.read("wait_timeout")
    deadline = task.options["deadline"] or (began + timeout if timeout else 0)
    cursor = Cursor()
    while True:
        left = max(deadline - time.time(), 0) if deadline else math.inf
        # Each round starts a Python on the master, so they get rarer as the job goes on.
        pace = min(1 + (time.time() - began) / 30, _SLOWEST_OUTPUT) if follow and not until_started else 0
        seen = task.remote.perform(Watch(target, until_started, follow, min(left, _LONGEST_ROUND), pace, cursor))
        task.show("\n".join(seen.lines))
        cursor = seen.cursor
        if seen.over or (left <= _LONGEST_ROUND and time.time() >= deadline):
            task.tell(view=seen.view)
            return {"running": seen.view.alive, "deadline": deadline}
