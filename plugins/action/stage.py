"""Mirrors a data set to a node's own disk."""

from __future__ import annotations

from typing import Any

from ansible.plugins.action import ActionBase
from ansible.utils.display import Display

from ..module_utils._job.codec import encode
from ..module_utils._job.model import Refusal
from ..module_utils._operations.stage import Stage
from ..plugin_utils._tasks.task import Task, run_task
from ..plugin_utils._variables.options import option_for


class ActionModule(ActionBase):
    def run(self, tmp: str | None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        options = {"src": "stage_source", "dir": "stage_dir", "keep_free": "stage_keep_free"}
        return run_task(self, task_vars, _stage, **{name: option_for(variable) for name, variable in options.items()})


def _stage(task: Task) -> dict[str, Any]:
    source, scratch, keep_free = map(task.variables.read, ("stage_source", "stage_dir", "stage_keep_free"))
    if not source:
        raise Refusal("stage_source is not set", "Name the data set's folder on the shared filesystem.")
    staged = task.remote.perform(Stage(source, scratch, keep_free, task.check_mode))
    if not staged.local:
        Display().warning(f"{task.host} {staged}")
    return {"changed": staged.files > 0, **encode(staged)}
