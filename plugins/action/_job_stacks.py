"""Asks a node about a job, and where its ranks are."""

from typing import Any

from ansible.plugins.action import ActionBase

from ..module_utils._job.codec import encode
from ..module_utils._operations.stacks import AskStacks
from ..plugin_utils._tasks.task import Task, run_task


class ActionModule(ActionBase):
    def run(self, tmp: str | None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        return run_task(self, task_vars, _ask)


def _ask(task: Task) -> dict[str, Any]:
    reply = task.remote.perform(AskStacks(task.target))
    task.tell(view=reply.view, notes={"stacks": encode(reply.stacks)})
    return {}
