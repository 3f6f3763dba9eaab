"""Waits on a node until a job has started, or until nothing of it is left there."""

from __future__ import annotations

from typing import Any

from ansible.plugins.action import ActionBase

from ..module_utils._job.model import Refusal
from ..module_utils._operations.stop import Abort
from ..plugin_utils._launch.answers import gather
from ..plugin_utils._tasks import steps
from ..plugin_utils._tasks.task import NAME, Task, run_task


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
    name = task.job_name(next((answer.name for answer in answers if answer.name), None))
    plan = next((answer.plan for answer in answers if answer.plan), None)
    problem = next((answer.problem for answer in answers if answer.problem), None)
    if plan and plan.starts and problem:  # of a launch in separate steps
        task.remote.perform(Abort(task.target_of(name), plan.launch.id, problem))
    result: dict[str, Any] = {"has_job": False, "running": False, "deadline": 0}
    try:
        if not any(answer.handle for answer in answers) or steps.hear_decision(task, answers):
            result.update(has_job=True, changed=steps.has_started(task))
            until_started, follow = task.options["until"] == "started", task.options["follow"]
            result |= steps.wait(
                task, name, answers, until_started=until_started, follow=follow, deadline=task.options["deadline"]
            )
    except Refusal as refusal:
        return {**task.fail(refusal), **result}
    return {"changed": steps.has_started(task), **result}
