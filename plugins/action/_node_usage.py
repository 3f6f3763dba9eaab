"""Asks a node what runs there, and who holds its GPUs."""

from typing import Any

from ansible.plugins.action import ActionBase

from ..module_utils._job.codec import encode
from ..module_utils._operations.usage import AskUsage
from ..plugin_utils._tasks.task import Task, run_task


class ActionModule(ActionBase):
    def run(self, tmp: str | None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        return run_task(self, task_vars, _ask)


def _ask(task: Task) -> dict[str, Any]:
    usage = task.remote.perform(AskUsage(task.host, task.state_dir, task.variables.read("job_gpu_ignore") or ()))
    task.tell(jobs=usage.listing.jobs, notices=usage.listing.notices, notes=encode(usage.gpus))
    return {}
