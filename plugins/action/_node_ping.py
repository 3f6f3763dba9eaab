"""Tells whether a node can be reached."""

from typing import Any

from ansible.plugins.action import ActionBase

from ..module_utils._operations.usage import Ping
from ..plugin_utils._launch.remote import UnreachableError
from ..plugin_utils._tasks.task import Task, run_task


class ActionModule(ActionBase):
    def run(self, tmp: str | None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        return run_task(self, task_vars, _ping)


def _ping(task: Task) -> dict[str, Any]:
    try:
        return {"answers": task.remote.perform(Ping())}
    except UnreachableError:
        return {"answers": False}
