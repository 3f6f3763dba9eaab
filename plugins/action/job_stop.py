"""Stops a job on a node."""

from __future__ import annotations

from typing import Any

from ansible.plugins.action import ActionBase

from ..module_utils._operations.stop import Stop
from ..plugin_utils._tasks.task import NAME, Task, run_task


class ActionModule(ActionBase):
    def run(self, tmp: str | None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        return run_task(self, task_vars, _stop, name=NAME)


def _stop(task: Task) -> dict[str, Any]:
    stopped = task.remote.perform(Stop(task.target, task.owner, task.check_mode))
    task.tell(view=stopped.view)
    return {"changed": stopped.changed}
