"""Removes an ended job from a node."""

from __future__ import annotations

from typing import Any

from ansible.plugins.action import ActionBase

from ..module_utils._operations.clean import Clean
from ..plugin_utils._tasks.task import NAME, Task, run_task


class ActionModule(ActionBase):
    def run(self, tmp: str | None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        return run_task(self, task_vars, _clean, name=NAME, keep_stop={"type": "bool", "default": False})


def _clean(task: Task) -> dict[str, Any]:
    cleaned = task.remote.perform(Clean(task.target, task.owner, task.check_mode, task.options["keep_stop"]))
    if cleaned.changed and not task.check_mode:
        task.show(f"{task.host}: removed {task.target.name}, and left its job_output_dir as it is")
    if cleaned.kept:
        task.show(f"{task.host}: kept the files that the job wrote in {cleaned.kept}")
    return {"changed": cleaned.changed, "kept": cleaned.kept}
